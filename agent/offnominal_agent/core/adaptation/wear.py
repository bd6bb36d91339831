"""Tells wear from a step, a daily cycle and a season.

Wear rises through four spans in a row to a new high, which a step does not, and does so smoothly, which
weather does not. Spans of hours find a bearing that is running to failure, and spans of days a slow creep.
A season moves many channels, so the more that move along, the smoother it must be. A creep that ends in a
leap is wear too.

Departures are in least changes: see `DriftModel.least_change`.
"""

from typing import NamedTuple

import numpy as np

from offnominal_agent.core.adaptation.hours import median
from offnominal_detectors.contract import Array, Floats

_LEAST_RISE, _LEAST_LAST_RISE = 0.125, 0.2
"""Shares of the whole growth: from any span to the next, and into the last."""
_LEAP_HOURS = 4
_NEW_HIGH = 1.2
_FASTER_THAN_BEFORE = 5.0
"""Times any trend that the reference period had."""
_SMOOTH, _SMOOTH_IN_HOURS, _SMOOTH_IN_COMPANY = 5.0, 6.0, 12.0
"""Growth, in standard deviations about its own curve."""
_ABOVE_A_CYCLE = 2.5
"""Growth within a day, as a multiple of the swing in the day before."""


class GrowthSpan(NamedTuple):
    hours: int

    @property
    def patience(self) -> int:
        """The hours with no new high after which it has stopped growing."""
        return max(72, 5 * self.hours // 2)

    def least_growth(self, level: Floats) -> Floats:
        """Within hours a load moves much, so growth must be larger, and have doubled the departure."""
        return (
            np.maximum(6 if self.hours < 24 else 4, level / 2)
            if self.hours <= 24
            else np.maximum(2.75, level / 3)
        )

    def cut(self, hourly: Floats, daily: Floats) -> tuple[Floats, int]:
        """The series that it is measured on, and its length there."""
        return (hourly, self.hours) if self.hours < 24 else (daily, self.hours // 24)


SPANS = tuple(map(GrowthSpan, (3, 6, 12, *(24 * days for days in (1, 2, 3, 4, 6, 9, 16, 24, 32)))))


def growing_over(hourly: Floats, daily: Floats, trends: Floats, channels: int) -> dict[int, GrowthSpan]:
    """The columns that grow as wear does, each with the shortest span over which it does.

    `trends` are the reference period's, in a day. `channels` is how many the monitor watches.
    """
    found: dict[int, GrowthSpan] = {}
    for span in SPANS:
        series, length = span.cut(hourly, daily)
        if len(series) < 4 * length:
            continue
        levels = median(series[-4 * length :].reshape(4, length, -1).swapaxes(0, 1))
        way = np.sign(levels[-1])
        levels = levels * way
        rises, growth = np.diff(levels, axis=0), levels[-1] - levels[0]
        least = np.maximum(span.least_growth(levels[-1]), _FASTER_THAN_BEFORE * trends * way * span.hours / 8)
        is_steady = (rises.min(axis=0) > _LEAST_RISE * growth) & (rises[-1] > _LEAST_LAST_RISE * growth)
        for column in np.flatnonzero(is_steady & (growth + np.minimum(levels[0], 0) > least)).tolist():
            earlier, latest = np.split(series[:, column] * way[column], [-4 * length])
            highest = max(
                earlier.max(initial=0), (daily[: -span.hours // 6 - 3, column] * way[column]).max(initial=0)
            )
            if span.hours < 24:
                smooth = (
                    _SMOOTH_IN_HOURS
                    if span.hours > 6 or _outgrows_a_cycle(growth[column], earlier)
                    else np.inf
                )
            else:
                smooth = _smoothness_asked(np.abs(growth) > 1, channels, span)
            if (
                levels[-1, column] > _NEW_HIGH * highest
                and growth[column] / smooth > _about(latest, min(length, 2)).std()
            ):
                found.setdefault(column, span)
    return dict.fromkeys(_leaping(hourly, daily), SPANS[0]) | found


def _leaping(hourly: Floats, daily: Floats) -> list[int]:
    """The columns that crept up for weeks, and have now stood at twice that height for some hours."""
    length = min(len(daily) // 4, 6)
    if length < 2:
        return []
    way = np.sign(hourly[-1])
    creep = median(daily[-4 * length :].reshape(4, length, -1).swapaxes(0, 1)) * way
    (least, middle, _), growth = np.sort(np.diff(creep, axis=0), axis=0), creep[-1] - creep[0].clip(0)
    # An earlier step rose once, and a creep more often.
    has_crept = (growth > 1) & (middle > _LEAST_RISE * growth) & (least > -_LEAST_RISE * growth)
    now = (hourly[-_LEAP_HOURS:] * way).min(axis=0)
    before = np.vstack([hourly[: -3 * _LEAP_HOURS], daily[:-1]]) * way
    has_leapt = (now - creep[-1] > SPANS[0].least_growth(now)) & (now > _NEW_HIGH * before.max(axis=0))
    return np.flatnonzero(has_crept & has_leapt).tolist()


def _outgrows_a_cycle(growth: float, earlier: Floats) -> bool:
    return len(earlier) >= 12 and growth > _ABOVE_A_CYCLE * float(np.ptp(_about(earlier, 1)))


def _smoothness_asked(is_moving: Array, channels: int, span: GrowthSpan) -> float:
    """`is_moving` has an entry for each channel that has changed."""
    if len(is_moving) <= max(channels / 4, 1):
        return _SMOOTH
    is_season = 2 * len(is_moving) > channels and is_moving.sum() > 1
    return np.inf if is_season or span.hours == 24 else _SMOOTH_IN_COMPANY


def _about(series: Floats, degree: int) -> Floats:
    """What is left about a line or a curve."""
    position = np.linspace(-1, 1, len(series))
    left: Floats = series - np.polyval(np.polyfit(position, series, degree), position)
    return left
