"""Evens out the scores of distinct looks, such as two products in one history.

One look's good frames may score higher than another's defects. It would then set the limits for both.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from offnominal_detectors.contract import Array, Floats
from offnominal_detectors.patches.scores import spread

_MOST_LOOKS = 12
_FEWEST_FRAMES = 12
_LEAST_SILHOUETTE = 0.5


@dataclass(frozen=True, slots=True)
class Looks:
    """One row of each for each look. A frame's descriptor is the mean of its patches."""

    descriptors: Array
    typical: Floats
    gain: Floats

    @classmethod
    def of(cls, descriptors: Array, scores: Floats) -> Self | None:
        """From unseen normal frames. None unless they fall into clear groups that score differently."""
        centres = _centres(descriptors)
        if len(centres) < 2:
            return None
        nearest = _nearest(centres, descriptors)
        groups = [scores[nearest == look] for look in range(len(centres))]
        if min(map(len, groups)) < _FEWEST_FRAMES:
            return None
        typical = np.array([np.median(group) for group in groups])
        # The spread of a few frames is often too small.
        spreads = np.array([spread(group, 1) * (1 + 1 / len(group) ** 0.5) for group in groups])
        if np.ptp(typical) < spreads.min() and spreads.max() < 2 * spreads.min():
            return None
        return cls(centres, typical, spreads.min() / spreads)

    def evened(self, descriptors: Array, scores: Floats) -> Floats:
        look = _nearest(self.descriptors, descriptors)
        even: Floats = 1 + (scores - self.typical[look]) * self.gain[look]
        return even

    def note(self) -> str:
        return (
            f"The frames show {len(self.descriptors)} distinct looks, each judged by its own usual scores."
            " If they are products, set `mode`, so that a part of the wrong product is flagged too."
        )


def _centres(descriptors: Array) -> Array:
    """Of the clearest grouping, less its small groups."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from sklearn.metrics import silhouette_score

    counts = range(2, min(_MOST_LOOKS, len(descriptors) // _FEWEST_FRAMES) + 1)
    if not counts:
        return descriptors[:0]
    tree = linkage(descriptors, "ward")
    groupings = [groups for count in counts if (groups := fcluster(tree, count, "maxclust")).max() > 1]
    clarity = [silhouette_score(descriptors, groups) for groups in groupings]
    if max(clarity, default=0) < _LEAST_SILHOUETTE:
        return descriptors[:0]
    groups = groupings[int(np.argmax(clarity))]
    large = np.flatnonzero(np.bincount(groups) >= _FEWEST_FRAMES)
    return np.array([descriptors[groups == group].mean(0) for group in large])


def _nearest(centres: Array, descriptors: Array) -> Array:
    nearest: Array = ((descriptors[:, None] - centres) ** 2).sum(2).argmin(1)
    return nearest
