"""Dropping transforms that the classifier cannot tell apart (after Reyes and Estévez, 2020).

A symmetric part looks the same flipped, and a texture the same shifted. Such twins cost time, and the
classifier's choice between them is noise.
"""

import numpy as np

from offnominal_detectors.contract import Array

_CHANCE_LEVEL = 0.6
# The scores compare transforms, so with fewer than this they would say next to nothing.
_FEWEST_KEPT = 4


def distinct_transforms(logits: Array) -> list[int]:
    """The first of each set of twins, by the logits (frames, applied, named) of unseen normal frames."""
    right = logits.diagonal(0, 1, 2)[:, :, None]
    wins = (right > logits).mean(0)
    accuracy = (wins + wins.T) / 2
    kept: list[int] = []
    for transform in range(len(accuracy)):
        if np.all(accuracy[transform, kept] > _CHANCE_LEVEL):
            kept.append(transform)
    return kept if len(kept) >= _FEWEST_KEPT else list(range(len(accuracy)))
