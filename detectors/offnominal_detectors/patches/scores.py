"""The arithmetic on frames' scores that fitting and scoring share."""

import numpy as np

from offnominal_detectors.contract import Array, Floats

TOWARDS_FAULTS = 0.5
"""Once taught, a patch scores its distance to normal less this share of its distance to a known defect."""
_LEAST_SPREAD = 0.01
"""As a share of the typical score. Frames that are nearly all the same have none."""


def combined(scores: Array, weights: Floats, offsets: Floats) -> Floats:
    """From (frames, views, 1 or 2). The higher of the two counts, so a new kind of defect still shows."""
    highest: Floats = ((scores * weights).sum(1) + offsets).max(1)
    return highest


def spread(scores: Floats, typical: Floats | float) -> Floats:
    low, high = np.quantile(scores, [0.1, 0.9], axis=0)
    width: Floats = np.maximum(high - low, _LEAST_SPREAD * typical)
    return width
