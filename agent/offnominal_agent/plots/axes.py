"""Where a value or a time falls on a plot, and which round ones are marked."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

import numpy as np

from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.timestamps import moment
from offnominal_detectors.contract import Array

_DAY = 86_400
_TIME_STEPS = (
    *(0.001, 0.005, 0.02, 0.1, 0.5, 1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)),
    *(_DAY * days for days in (1, 2, 7, 14, 30, 90, 365)),
)


@dataclass(frozen=True)
class ValueAxis:
    low: float
    high: float
    knee: float | None = None
    """Where given, the axis is linear up to about this size and logarithmic beyond."""

    @classmethod
    def over(cls, values: Array, limits: list[float]) -> "ValueAxis":
        known = np.concatenate([values[np.isfinite(values)], limits]).clip(-1e300, 1e300)
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
        if high - low <= max(1e-9 * abs(high), 1e-300):
            room = 0.01 * abs(high) + 1e-9 if high else 1
            low, high = low - room, high + room
        size = max(map(abs, limits), default=0)
        # A score far beyond its limits would otherwise press both of them flat against the axis.
        far = size > 0 and high - low > 8 * size
        return cls(low, high, max(size / 4, 1e-30 * (high - low)) if far else None)

    def shares(self, values: Array) -> Array:
        """0 at the bottom and 1 at the top, with a little room at both."""
        low, high = self._bent(np.array([self.low, self.high]))
        return np.asarray(0.05 + 0.9 * (self._bent(values.clip(self.low, self.high)) - low) / (high - low))

    def ticks(self, most: int) -> list[tuple[float, str]]:
        if self.knee:
            powers = range(math.ceil(math.log10(self.knee)), int(math.log10(max(self.high, -self.low))) + 1)
            sizes = [10.0**power for power in powers[:: max(math.ceil(len(powers) / most), 1)]]
            marks = [0.0, *sizes, *(-size for size in sizes)]
            return [(mark, f"{mark:g}") for mark in marks if self.low <= mark <= self.high]
        least = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(count * step, f"{count * step:.8g}") for count in counts]

    def _bent(self, values: Array) -> Array:
        return np.arcsinh(values / self.knee) if self.knee else values


def time_ticks(first: int, last: int, most: int, zone: tzinfo | None) -> list[tuple[int, str]]:
    least = (last - first) / SECOND / most
    seconds = next((step for step in _TIME_STEPS if step >= least), 365 * _DAY * (least // (365 * _DAY) + 1))
    step = round(seconds * SECOND)
    offset = (moment(first, zone).utcoffset() or timedelta()) // timedelta(microseconds=1)
    times = range(first + -(first + offset) % step, last + 1, step)
    return [(time, _time_label(moment(time, zone), seconds)) for time in times]


def _time_label(when: datetime, seconds: float) -> str:
    if seconds >= 30 * _DAY:
        return f"{when:%Y-%m-%d}"
    if seconds >= _DAY or (seconds >= 60 and when.hour == when.minute == 0):
        return f"{when.day} {when:%b}"
    if seconds >= 60:
        return f"{when:%H:%M}"
    return f"{when:%H:%M:%S.%f}"[: 8 if seconds >= 1 else 12]
