"""How far each feature of the views may stray in normal running."""

import numpy as np

from offnominal_detectors.contract import Floats

DRIFT = 25.0
"""The most room that a residual gets for drift, as a multiple of its variance: five standard deviations."""
STILL = 4.0
"""Views with no memory take the whole of a drift, and so get this many times the room."""
CHANGE = 0.04
"""A change within one window takes little of a drift, and gets this share of the room."""
RECURRENCES = 6
"""A peak that comes this often is the channel's habit."""
CONSTANT_UNIT = 1e-3
"""The unit of a channel that never moved, as a share of its value (or of 1, if that is more)."""


def units(readings: Floats) -> tuple[Floats, Floats]:
    """Each channel's standard deviation, and the variance that it lacks: 1 if it never moved, else 0."""
    size = np.abs(readings).max(axis=0)
    constant = np.ptp(readings, axis=0) <= 1e-13 * size
    unit = np.where(constant, CONSTANT_UNIT * np.maximum(size, 1), readings.std(axis=0))
    return unit, constant.astype(float)


def resolution(readings: Floats) -> Floats:
    """The smallest change that each channel has shown, or 0. It is large for an on/off channel."""
    gaps = np.diff(np.sort(readings, axis=0), axis=0)
    smallest = gaps.min(axis=0, where=gaps > 0, initial=np.inf)
    return np.where(np.isfinite(smallest), smallest, 0)


def drift(series: Floats) -> Floats:
    """The room that each column needs for drift, as a multiple of its variance.

    A series whose variance lies in its three slowest cosines, such as a warm-up, has not yet shown its range.
    One that has crossed its range many times gets almost no room. The room is finite: a ramp is caught later.
    """
    phases = np.pi * (np.arange(len(series)) + 0.5) / len(series)
    cosines = np.cos(np.arange(1, 4)[:, None] * phases)
    slow = 2 * ((cosines @ series / len(series)) ** 2).sum(axis=0)
    room: Floats = DRIFT * (slow / np.maximum(series.var(axis=0), 1e-12)) ** 4
    return room


def spread(deviations: Floats, steps: int) -> Floats:
    """The standard deviation along the last axis, widened to cover peaks that keep coming back.

    A spiky channel thereby dulls only its own feature, where otherwise it would lift the monitor's limits.
    """
    count = deviations.shape[-1]
    peaks = np.maximum.reduceat(np.abs(deviations), np.arange(0, count, steps), axis=-1)
    rank = min(RECURRENCES, (peaks.shape[-1] + 1) // 2)
    recurring = np.partition(peaks, -rank, axis=-1)[..., -rank]
    gaussian_peak = max(3.0, np.sqrt(2 * np.log(count / rank)))
    widened: Floats = np.maximum(deviations.std(axis=-1), recurring / gaussian_peak)
    return widened
