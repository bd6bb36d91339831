"""Degrees that wrap, as numbers that a detector can take."""

import numpy as np

from offnominal_agent.core.channel_names import is_angle, is_compass
from offnominal_detectors.contract import Array, Floats

_WIDEST_ARC = 240
_NEAR = 30
"""Degrees from the wrap."""
_FEWEST_WRAPS = 5
_FEWEST_LEVELS = 8
"""A direction with fewer values is a code, such as forward and reverse."""


def about(degrees: Floats, middle: Array | float) -> Floats:
    """The same directions, within half a turn of `middle`."""
    with np.errstate(invalid="ignore"):
        turns = np.floor((degrees - middle + 180) / 360)
    return np.where(np.isfinite(degrees), degrees - 360 * np.nan_to_num(turns, posinf=0), degrees)


def arc_of(degrees: Floats) -> tuple[float, bool]:
    """The middle of the arc that the readings keep to, and whether they go all round instead."""
    known = degrees[np.isfinite(degrees)]
    mean = float(np.degrees(np.angle(np.exp(1j * np.radians(known)).sum())))
    middle = float(about(np.array(mean), float(np.median(known))))
    return middle, bool((np.abs(about(known, middle) - middle) > _WIDEST_ARC / 2).mean() > 0.005)


def is_wrapping_angle(name: str, readings: Floats) -> bool:
    """Whether it is named as an angle, and its readings come near to where degrees wrap."""
    if not is_angle(name) or (start := _turn_start(known := readings[np.isfinite(readings)])) is None:
        return False
    # A blade or a valve rests at 0 and never passes it, and radians never get far from it.
    may_pass_start = start < 0 or (is_compass(name) and known.max() > 2 * np.pi)
    return bool(known.max() >= start + 360 - _NEAR or (may_pass_start and known.min() <= start + _NEAR))


def jumps_a_turn(readings: Floats) -> bool:
    """Whether they fill a turn, and cross between its ends in both directions."""
    known = readings[np.isfinite(readings)]
    if not len(known) or not 358 <= np.ptp(known) <= 360 or _turn_start(known) is None:
        return False
    jumps = np.diff(known)
    return bool(min(np.sum(jumps > 360 - _NEAR), np.sum(jumps < _NEAR - 360)) >= _FEWEST_WRAPS)


def _turn_start(readings: Floats) -> int | None:
    """0 or -180, if the readings lie within one turn from there."""
    if len(np.unique(readings)) < _FEWEST_LEVELS:
        return None
    fits = (start for start in (0, -180) if start <= readings.min() and readings.max() <= start + 360)
    return next(fits, None)
