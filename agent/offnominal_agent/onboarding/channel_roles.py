"""Finds the channels that may be conditions, and those that are angles."""

from collections.abc import Iterator, Sequence

import numpy as np

from offnominal_agent.core import channel_names
from offnominal_agent.onboarding.draft import Setting
from offnominal_detectors.contract import Floats

_MOST_SETPOINTS = 4
_NEAR = 30
"""Degrees from the wrap."""
_FEWEST_WRAPS = 5
_FEWEST_LEVELS = 8
"""A direction with fewer values is a code, such as forward and reverse."""


def conditions(channels: Sequence[str]) -> Iterator[Setting]:
    """One channel for each role. It is only ever a suggestion, since it would hide that channel's faults."""
    by_role: dict[str, list[str]] = {}
    for name in channels:
        if role := channel_names.condition_role(name):
            by_role.setdefault(role, []).append(name)
    setpoints = by_role.pop("setpoint", [])[:_MOST_SETPOINTS]
    chosen = {channel_names.plainest(names): role for role, names in by_role.items()}
    chosen |= dict.fromkeys(setpoints, "setpoint")
    if 0 < len(chosen) < len(channels):
        why = (
            f"By name, these may explain the other channels: {', '.join(dict.fromkeys(chosen.values()))}."
            " A condition is never blamed, so keep only those that a fault of the machine would not move:"
        )
        yield Setting("conditions", list(chosen), why, active=False)


def angles(channels: Sequence[str], values: Floats) -> Iterator[Setting]:
    """Set where the name and the readings agree, and suggested where only the readings show it."""
    named, unnamed = [], []
    for name, column in zip(channels, values.T, strict=True):
        known = column[np.isfinite(column)]
        if channel_names.is_angle(name):
            named += [name] if _nears_wrap(known, channel_names.is_compass(name)) else []
        elif _wraps(known):
            unnamed.append(name)
    if named:
        also = f" These jump a whole turn too, and may belong here: {', '.join(unnamed)}." if unnamed else ""
        yield Setting("angles", named, f"Degrees that wrap, so that 359 lies next to 0.{also}")
    elif unnamed:
        why = "These jump by about 360 at times. If they are degrees that wrap:"
        yield Setting("angles", unnamed, why, active=False)


def angles_by_name(channels: Sequence[str]) -> Iterator[Setting]:
    if named := list(filter(channel_names.is_compass, channels)):
        yield Setting("angles", named, "If these are degrees that wrap:", active=False)


def _turn_start(readings: Floats) -> int | None:
    """0 or -180, if the readings lie within one turn from there."""
    if len(np.unique(readings)) < _FEWEST_LEVELS:
        return None
    fits = (start for start in (0, -180) if start <= readings.min() and readings.max() <= start + 360)
    return next(fits, None)


def _nears_wrap(readings: Floats, is_compass: bool) -> bool:
    start = _turn_start(readings)
    if start is None:
        return False
    # A blade or a valve rests at 0 and never passes it, and radians never get far from it.
    may_pass_start = start < 0 or (is_compass and readings.max() > 2 * np.pi)
    return bool(readings.max() >= start + 360 - _NEAR or (may_pass_start and readings.min() <= start + _NEAR))


def _wraps(readings: Floats) -> bool:
    """Whether they fill a turn, and cross between its ends in both directions."""
    if _turn_start(readings) is None or np.ptp(readings) < 358:
        return False
    jumps = np.diff(readings)
    return bool(min(np.sum(jumps > 360 - _NEAR), np.sum(jumps < _NEAR - 360)) >= _FEWEST_WRAPS)
