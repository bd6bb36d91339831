"""Finds the few channels whose zero has moved between a reference period and a later one.

The later period's mean differs from the reference's for two reasons: a sensor reads otherwise, or the machine
was run otherwise that day. So each channel is regressed on the others over the reference, and only the mean
of its residual counts. That mean must stand out from those of equally long stretches of the reference itself.

One moved channel also upsets the residuals of all that lean on it, but its own the most. So the worst is set
aside, and the rest are judged again without it.
"""

import numpy as np

from offnominal_detectors.contract import Array, Floats
from offnominal_training.data.segments import Segment

MOST_CHANNELS = 4
"""And no more than half of them: the others must vouch that the machine itself is as it was."""
LEAST_OFFSET = 0.25
"""In standard deviations of a residual."""
STANDS_OUT = 4
"""Times the root mean square of the reference's own stretches."""
LEAST_STRETCHES = 8
_RIDGE = 1e-4


def find_offsets(reference: Segment, later: Segment, movable: Array) -> dict[int, float] | None:
    """By column, in the channels' own units. None unless a few `movable` ones explain the change."""
    rows = _centred(reference, later, len(movable))
    if rows is None:
        return None
    old, new = rows
    difference = new.mean(axis=0)
    covariance = old.T @ old / len(old)
    scale = np.sqrt(np.diag(covariance))
    # A channel that never varied in the reference is measured by its new readings.
    scale = np.where(scale > 1e-12, scale, 1e-3 * np.abs(new).mean(axis=0) + 1e-9)
    correlation = covariance / np.outer(scale, scale) + _RIDGE * np.eye(len(scale))
    stretches = np.array_split(old, min(max(len(old) // len(new), LEAST_STRETCHES), len(old)))
    usual = np.array([stretch.mean(axis=0) for stretch in stretches]) / scale
    shift = difference / scale

    moved = np.zeros(len(movable), bool)
    most = max(min(len(movable) // 2, MOST_CHANNELS), 1)
    while (worst := _most_moved(correlation, shift, usual, np.flatnonzero(~moved))) is not None:
        if not movable[worst] or moved.sum() == most:
            return None
        moved[worst] = True

    weights = np.linalg.solve(correlation[~moved][:, ~moved], correlation[~moved][:, moved])
    offsets = (shift[moved] - shift[~moved] @ weights) * scale[moved]
    return dict(zip(np.flatnonzero(moved).tolist(), offsets.tolist(), strict=True))


def _centred(reference: Segment, later: Segment, width: int) -> tuple[Floats, Floats] | None:
    """The whole rows of both, less the reference's mean in their mode. None if `later` has another mode."""
    reference, later = _whole(reference, width), _whole(later, width)
    modes = np.unique(reference.modes)
    if not len(later) or not np.isin(later.modes, modes).all():
        return None
    means = np.array([reference.values[reference.modes == mode, :width].mean(axis=0) for mode in modes])
    old, new = (each.values[:, :width] - means[modes.searchsorted(each.modes)] for each in (reference, later))
    return old, new


def _whole(segment: Segment, width: int) -> Segment:
    return segment.where(np.isfinite(segment.values[:, :width].sum(axis=1)))


def _most_moved(correlation: Floats, shift: Floats, usual: Floats, among: Array) -> int | None:
    precision = np.linalg.inv(correlation[among][:, among])
    to_residuals = precision / np.sqrt(np.diag(precision))
    residuals = np.abs(shift[among] @ to_residuals)
    spread = np.sqrt(np.mean((usual[:, among] @ to_residuals) ** 2, axis=0))
    stands_out = residuals > np.maximum(STANDS_OUT * spread, LEAST_OFFSET)
    return int(among[(residuals * stands_out).argmax()]) if stands_out.any() else None
