"""How far some channels have lain from the reference, over the latest hours and days."""

import math
from functools import cached_property

import numpy as np

from offnominal_agent.core.adaptation import wear
from offnominal_agent.core.adaptation.drift import DRIFT_HOURS, DriftModel
from offnominal_agent.core.adaptation.hours import median, padded_median
from offnominal_agent.core.adaptation.recent import Past
from offnominal_agent.core.samples import DAY
from offnominal_detectors.contract import Array, Floats

_BACK = 0.6
"""A departure that has shrunk to this many least changes is over."""
_CLEAR_OF_NOISE = 6.0
_RATE_DAYS = 14


def figures_of(drift: DriftModel, levels: Array, accepted: Floats) -> Floats:
    """Each row is held against the reference, or against a level that was accepted, whichever is nearer."""
    figures = drift.figures(levels)
    if not (channels := np.flatnonzero(accepted).tolist()):
        return figures
    offsets, levels = drift.offsets(figures, channels), levels.astype(float)
    levels[:, channels] -= accepted[channels] * (np.abs(offsets - accepted[channels]) < np.abs(offsets))
    return drift.figures(levels)


class Departures:
    """Channels are columns of the model. A `size` is in least changes, and other values in the own units."""

    def __init__(
        self, drift: DriftModel, hours: Past, days: Past, accepted: Floats, known: list[int]
    ) -> None:
        """It covers the `known` channels, and any others that the latest days cannot do without."""
        self._drift, self._hours, self._days, self.accepted = drift, hours, days, accepted
        figures = figures_of(drift, hours.levels, accepted)
        lasting = padded_median(figures, DRIFT_HOURS)
        self.channels = [*known, *drift.culprits(lasting, known)]
        self._columns = {channel: column for column, channel in enumerate(self.channels)}
        if self.channels:
            self._unit = drift.least_change(self.channels)
            offsets = drift.offsets(np.vstack([figures, lasting]), self.channels)
            self._hourly, self._lasting = offsets[:-1], offsets[-1] / self._unit
            self._today, self._now = (median(self._hourly[-hours:]) / self._unit for hours in (24, 3))

    @cached_property
    def _daily(self) -> Floats:
        return self._drift.offsets(figures_of(self._drift, self._days.levels, self.accepted), self.channels)

    def is_beyond(self, channel: int) -> bool:
        lasting, today = self._lasting[column := self._columns[channel]], self._today[column]
        return bool(
            abs(lasting) > 1 and today * np.sign(lasting) > _BACK and not self.has_stepped_back(channel)
        )

    def has_faded(self, channel: int) -> bool:
        column = self._columns[channel]
        return bool(abs(self._lasting[column]) < _BACK and abs(self._today[column]) < 1)

    def has_stepped_back(self, channel: int) -> bool:
        """A departure that stood well clear of the hourly noise need not take days to be seen to end."""
        column = self._columns[channel]
        hourly, now = self._hourly[:, column] / self._unit[column], abs(self._now[column])
        if now >= 1 or len(hourly) < 6:
            return False
        was = max(abs(self._lasting[column]), abs(self._today[column]), abs(median(hourly[-9:-3])))
        return bool(was > max(4 * now, _CLEAR_OF_NOISE * median(np.abs(np.diff(hourly))), 1))

    def has_flipped(self, channel: int, level: float) -> bool:
        """Whether it has jumped from this level to well beyond the other side of the reference."""
        column = self._columns[channel]
        return bool(
            self._now[column] * np.sign(level) < -_CLEAR_OF_NOISE / 2 and abs(level) > self._unit[column]
        )

    def level(self, channel: int, since: int) -> float:
        """The latest departure: over a day, or since it began if that is less."""
        count = np.clip(np.count_nonzero(self._hours.times >= since), 1, 24)
        return float(median(self._hourly[-count:, self._columns[channel]]))

    def size(self, channel: int, since: int) -> float:
        return abs(self.level(channel, since)) / float(self._unit[self._columns[channel]])

    def began(self, channel: int) -> int:
        """The time that best parts the departure from what came before, the reference included."""
        column = self._columns[channel]
        times, departures, hours = self._series([column])
        amounts = departures[:, 0] * np.sign(self._lasting[column]) * hours
        after, before = np.cumsum(hours[::-1])[::-1], DRIFT_HOURS + np.cumsum(hours) - hours
        earlier = np.cumsum(amounts) - amounts
        step = (amounts.sum() - earlier) / after - earlier / before
        best = int((step * np.sqrt(before * after)).argmax())
        # A whole day that was well inside it was no part of it.
        is_inside = (hours > 1) & (amounts < hours * abs(self._lasting[column]) * self._unit[column] / 2)
        return int(times[max(best, np.flatnonzero(is_inside).max(initial=0))])

    def per_day(self, channel: int, since: int, *, is_wear: bool) -> float:
        """The slope since then, over the latest days: 0 for a steady one, and NaN where noise hides it."""
        lately = max(since, int(self._hours.times[-1]) - _RATE_DAYS * DAY)
        rate = self._slope(channel, lately, is_wear)
        return (
            rate if abs(rate) > 0 or lately == since or not is_wear else self._slope(channel, since, is_wear)
        )

    def _slope(self, channel: int, since: int, is_wear: bool) -> float:
        column, (times, departures) = self._columns[channel], (self._days.times, self._daily)
        if np.count_nonzero(times >= since) < 5:
            times, departures = self._hours.times, self._hourly
        # The hour or the day in which it began holds only a part of it.
        kept = np.cumsum(times >= since) > 1
        # Within a day, only wear can be told from the time of day.
        if kept.sum() < 4 or np.ptp(times[kept]) < (1 if is_wear else DAY):
            return math.nan
        days, values = (times[kept] - times[-1]) / DAY, departures[kept, column]
        slope, level = np.polyfit(days, values, 1)
        moved, scatter = abs(slope) * np.ptp(days), np.std(values - level - slope * days)
        if moved > max(2 * scatter, abs(level) / 30):
            return float(slope)
        return 0.0 if max(moved, scatter) < abs(level) / 4 and not is_wear else math.nan

    def wearing(self) -> dict[int, wear.GrowthSpan]:
        """The channels that grow as wear does."""
        trends, width = self._drift.trend[self.channels] / self._unit, len(self._drift.noise)
        found = wear.growing_over(self._hourly / self._unit, self._daily / self._unit, trends, width)
        return {self.channels[column]: span for column, span in found.items()}

    def height(self, channel: int, span: wear.GrowthSpan) -> float:
        """Measured by itself, so that it does not jump when another channel changes."""
        levels, length = span.cut(self._hours.levels, self._days.levels)
        figures = figures_of(self._drift, levels[-length:], self.accepted)
        return abs(float(median(self._drift.offsets(figures, [channel]))[0]))

    def course(self, channels: list[int]) -> tuple[Array, Floats, Floats]:
        """The times, the readings and the expected readings: by the day, and then by the hour."""
        times, departures, _ = self._series([self._columns[channel] for channel in channels])
        past = self._days.until(len(times) - len(self._hours.times), len(times)).followed_by(self._hours)
        expected = past.expected[:, channels] if past.expected.size else self._drift.centres[0, channels]
        actual = expected + past.levels[:, channels]
        return times, actual, actual - departures

    def _series(self, columns: list[int]) -> tuple[Array, Floats, Array]:
        """Times, departures, and the hours that each stands for."""
        days = int(np.count_nonzero(self._days.times < self._hours.times[0]))
        times = np.concatenate([self._days.times[:days], self._hours.times])
        departures = np.vstack([self._daily[:days, columns], self._hourly[:, columns]])
        return times, departures, np.where(np.arange(len(times)) < days, 24, 1)
