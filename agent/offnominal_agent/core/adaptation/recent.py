"""The machine's recent behaviour, against which a flagged step is judged again.

offset    each channel's median level over the last 12 hours, which a shorter fault hardly moves. If that does
          not clear the step, it is tried with the offsets of only those channels that have really moved.
gain      by how much a channel's part of the score is divided, once that channel has been flagged in nearly
          every hour. It is the channel's own, so one that has turned noisy hides no other.
widening  by how much the score is divided, when it has come near the alarm limit on more days than the
          budget allows. It is bounded, is slight for channels that had no part in that, and a day with a
          gross fault does not count.

Peaks are severities: 0 at the typical score, and 1 at the alarm limit.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct, field

from offnominal_agent.core.adaptation.drift import DRIFT_HOURS, OFFSET_HOURS, DriftModel
from offnominal_agent.core.adaptation.hours import Hours, median, padded_median, trailing
from offnominal_agent.core.samples import HOUR, Times
from offnominal_detectors.contract import Array, Floats

GAIN_HOURS = 48
KEPT_DAYS = 128
_FARTHEST = 1e30
"""A wild reading must not leave an infinity in the levels for days."""
WIDENING_DAYS = 14
WIDENING_OF_OTHERS = 2.0
_PEAKED = 0.6
"""The severity from which a channel has had a part in a day's peaks."""
GROSS = 25.0
"""A peak that no widening could silence, and so a fault, not a habit."""
USUAL_HOURLY_PEAK = 0.15
_USUAL_DAILY_PEAK = 0.55
"""The severities to which a gain and a widening bring those peaks."""


class Past(NamedTuple):
    """Hours or days that have ended."""

    times: Times
    """Of the last step in each."""
    levels: Array
    """(rows, channels): mean deviations."""
    expected: Array
    """What those are deviations from, on average. It has no columns where that is always the one centre."""

    def until(self, stop: int, most: int) -> "Past":
        rows = slice(max(stop - most, 0), stop)
        return Past(self.times[rows], self.levels[rows], self.expected[rows])

    def followed_by(self, later: "Past") -> "Past":
        return Past(*map(np.concatenate, zip(self, later, strict=True)))


class Levels(Struct):
    """Each channel's mean in each of the latest hours, and its median in each of the latest days."""

    centre: Array
    sums: Array
    counts: Array
    hours: Past
    days: Past
    offset: Array
    latest: int = 0
    ended: int = 0
    """How many hours have ended in all."""
    needed: tuple[int, Array] | None = None
    """The last answer of `needed_offsets`, after its question."""

    @classmethod
    def start(cls, centre: Floats, *, varies: bool) -> Self:
        """It `varies` where modes or conditions move the expected readings."""
        width = len(centre)
        none = Past(np.zeros(0, np.int64), np.zeros((0, width), np.float32), np.zeros((0, width * varies)))
        sums = np.zeros((1, width + width * varies))
        return cls(centre, sums, sums.copy(), none, none, np.zeros(width))

    @property
    def varies(self) -> bool:
        return self.sums.size > len(self.centre)

    def add_to_hour(self, times: Times, rows: Floats) -> bool:
        """The short way. It takes no steps unless all are whole, and lie in the hour under way."""
        latest, sums = int(times[-1]), np.add.reduce(rows)
        if not self.latest // HOUR == int(times[0]) // HOUR == latest // HOUR or math.isnan(sums.dot(sums)):
            return False
        self.sums += sums
        self.counts += len(rows)
        self.latest = latest
        return True

    def add(self, hours: Hours, times: Times, rows: Floats, drift: DriftModel | None = None) -> Floats:
        """Returns the offset for each of the hours. `hours` and `days` grow, until `trim` is called.

        The `drift` fills in a channel that had no reading in a whole hour.
        """
        known, width = ~np.isnan(rows), len(self.centre)
        sums = hours.gather(np.add, self.sums, np.where(known, rows, 0))
        counts = hours.gather(np.add, self.counts, known)
        last_times = np.append(self.latest, times)[hours.of_step.searchsorted(np.arange(hours.ended) + 1)]
        self.sums, self.counts, self.latest = sums[-1:].copy(), counts[-1:].copy(), int(times[-1])
        if not hours.ended:
            return self.offset[None]

        with np.errstate(invalid="ignore"):
            levels, expected = np.split(
                (sums[:-1] / counts[:-1]).clip(-_FARTHEST, _FARTHEST), [width], axis=1
            )
        if drift and np.isnan(levels).any():
            levels = self._filled(drift, levels)
            expected = np.where(np.isnan(expected), self.centre[: expected.shape[1]], expected)
        self.hours = self.hours.followed_by(Past(last_times, levels.astype(np.float32), expected))
        self.ended += hours.ended
        self._close_days(hours.ended)
        offsets = trailing(self.hours.levels, OFFSET_HOURS, hours.ended + 1)
        self.offset = offsets[-1].copy()
        return offsets

    def _filled(self, drift: DriftModel, levels: Floats) -> Floats:
        """A channel with no readings follows the others, at whatever lasting offset it had."""
        table, first = np.vstack([self.hours.levels, levels]), len(self.hours.levels)
        for row in first + np.flatnonzero(np.isnan(levels).any(axis=1)):
            channels = np.flatnonzero(np.isnan(table[row])).tolist()
            offsets = drift.offsets(padded_median(drift.figures(table[max(row - 24, 0) : row]), 24), channels)
            table[row] = drift.filled(table[[row]])[0]
            table[row, channels] += offsets * (np.abs(offsets) > drift.least_change(channels))
        return table[first:]

    def _close_days(self, new_hours: int) -> None:
        stop = len(self.hours.times) - self.ended % 24
        days = [
            self.hours.until(end, 24) for end in range(stop, len(self.hours.times) - new_hours, -24)[::-1]
        ]
        if days:
            closed = ((day.times[-1], median(day.levels), median(day.expected)) for day in days)
            self.days = self.days.followed_by(Past(*map(np.array, zip(*closed, strict=True))))

    def as_of(self, ended: int) -> tuple[Past, Past]:
        """The hours and the days, as they stood when so many hours had ended."""
        hours = self.hours.until(len(self.hours.times) - (self.ended - ended), DRIFT_HOURS)
        return hours, self.days.until(len(self.days.times) - (self.ended // 24 - ended // 24), KEPT_DAYS)

    def needed_offsets(self, drift: DriftModel, ended: int) -> Floats:
        if self.needed is None or self.needed[0] != ended:
            self.needed = ended, drift.needed_offsets(self.as_of(ended)[0].levels)
        return self.needed[1]

    def trim(self) -> None:
        self.hours, self.days = (Past(*(part.copy() for part in past)) for past in self.as_of(self.ended))

    def move_to(self, centre: Floats, *, varies: bool) -> None:
        """For a new model, so that what has been seen of a slow wear is not lost at each retrain."""
        if varies and not self.varies:
            self.sums = np.hstack([self.sums, self.centre * self.counts])
            self.counts = np.hstack([self.counts, self.counts])
            self.hours, self.days = (
                past._replace(expected=np.zeros(past.levels.shape) + self.centre)
                for past in (self.hours, self.days)
            )
        moved, self.centre = centre - self.centre, centre
        self.sums += np.concatenate([-moved, moved])[: self.sums.shape[1]] * self.counts
        for past in (self.hours, self.days):
            past.levels[:] -= moved
            past.expected[:] += moved[: past.expected.shape[1]]
        self.offset, self.needed = trailing(self.hours.levels, OFFSET_HOURS, 1)[0], None

    def forget(self, drift: DriftModel, channels: list[int], accepted: Floats) -> None:
        """Takes these channels to have always read as the others imply, at their accepted levels."""
        for past in (self.hours, self.days):
            past.levels[:, channels] = np.nan
            past.levels[:] = drift.filled(past.levels - accepted) + accepted
        self.sums[:, channels], self.counts[:, channels] = 0, 0
        self.offset, self.needed = trailing(self.hours.levels, OFFSET_HOURS, 1)[0], None


class Peaks(Struct):
    """The highest severity in each of the latest hours, and each channel's part of such a peak."""

    whole: Array
    parts: Array

    @classmethod
    def start(cls, channels: int) -> Self:
        return cls(np.zeros(1, np.float32), np.zeros((1, channels), np.float32))

    def gains(self, count: int) -> Floats:
        """(count, channels), for the latest hours. Nine flagged hours in twelve are enough, or half of 48."""
        ended = self.parts[:-1]
        usual = np.maximum(trailing(ended, OFFSET_HOURS, count, 3 / 11), trailing(ended, GAIN_HOURS, count))
        gains: Floats = np.maximum(usual / USUAL_HOURLY_PEAK, 1)
        return gains

    def trim(self, hours: int) -> None:
        """Hours before the first peak count as 0 whether they are kept or not."""
        kept = min(hours + 1, len(self.whole) - int(np.append(self.whole[:-1], 1).astype(bool).argmax()))
        self.whole, self.parts = self.whole[-kept:].copy(), self.parts[-kept:].copy()


class Widening(Struct):
    hours: Array = field(default_factory=lambda: np.zeros(1, np.float32))
    """The peaks of the day under way."""
    days: list[float] = []
    channels: list[list[int]] = []
    """For each of those days, the channels that peaked."""
    episodes: dict[int, int] = {}
    """The times of the latest episodes of the machine, by id."""
    is_barred: bool = False
    """One of those is labelled a fault, so the peaks are no habit."""

    def add(
        self, hours: Hours, at: Array, severity: Floats, parts: Array, ended: int, alarming_days: int
    ) -> Floats:
        """Returns each channel's factor for each of the hours, after which so many have `ended` in all.

        `parts` is the hourly table of `Peaks`.
        """
        table = hours.gather(np.maximum, self.hours, severity.clip(0, 1e30), at)
        factors = np.tile(self._by_channel(alarming_days, parts.shape[1]), (hours.ended + 1, 1))
        for number in range(24 - (ended - hours.ended) % 24, hours.ended + 1, 24):
            later = hours.ended - number + 1
            peak, day = float(table[:-later][-24:].max()), parts[:-later][-24:]
            peaked = np.flatnonzero(day.max(axis=0, initial=0) > _PEAKED).tolist()
            self.days = [*self.days[1 - WIDENING_DAYS :], peak if peak < GROSS else 0.0]
            self.channels = [*self.channels[1 - WIDENING_DAYS :], peaked]
            factors[number:] = self._by_channel(alarming_days, parts.shape[1])
        self.hours = table[-1 - ended % 24 :].copy()
        return factors

    def _by_channel(self, alarming_days: int, width: int) -> Floats:
        """A habit of some channels must not dull the others."""
        days = np.bincount(
            np.array([channel for day in self.channels for channel in day], int), minlength=width
        )
        factor = self.factor(alarming_days)
        return np.where(days >= alarming_days, factor, min(factor, WIDENING_OF_OTHERS))

    def factor(self, alarming_days: int) -> float:
        if self.is_barred or not 0 < alarming_days <= len(self.days):
            return 1.0
        return max(sorted(self.days)[-alarming_days] / _USUAL_DAILY_PEAK, 1.0)
