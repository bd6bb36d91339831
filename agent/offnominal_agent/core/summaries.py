"""What is kept of a monitor's steps for the long term: each channel's hourly mean, and the time watched."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from offnominal_agent.core.limits import Codes, Reason
from offnominal_agent.core.run_lengths import any_true, as_slice
from offnominal_agent.core.samples import DAY, HOUR, MINUTE, SECOND, Times
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.core.step_scorer import StepScorer
from offnominal_detectors.contract import Array, Floats

_SHOWN_WITHIN = 5 * MINUTE
_RESTING = (int(Reason.MACHINE_OFF), int(Reason.SETTLING))


class HourMean(NamedTuple):
    hour: int
    """Since 1970."""
    channels: tuple[str, ...]
    actual: Floats
    expected: Floats
    """What the other channels and the conditions imply, by the reference. NaN for a condition."""


class HourSums(Struct):
    """The scored steps of the hour under way. It is part of the checkpoint."""

    channels: tuple[str, ...] = ()
    hour: int = 0
    by_mode: dict[float, Array] = {}
    """(3, channels): how many readings, their sum, and their sum less the effect of the conditions."""
    steps: int = 0
    shown_steps: int = 0
    shown_at: int = 0

    def add(self, scorer: StepScorer, at: Array) -> list[HourMean]:
        """Returns the hours that have ended, and now and then the one under way."""
        loaded, times, means = scorer.loaded, scorer.buffer.times, []
        if self.channels != loaded.model.layout.channels:
            self.channels, self.by_mode, self.steps = loaded.model.layout.channels, {}, 0
        is_one_hour = times[at[0]] // HOUR == times[at[-1]] // HOUR
        for steps in [at] if is_one_hour else np.split(at, np.flatnonzero(np.diff(times[at] // HOUR)) + 1):
            if (hour := int(times[steps[0]]) // HOUR) != self.hour:
                means += [self._mean(loaded)] if self.steps else []
                self.hour, self.by_mode, self.steps = hour, {}, 0
            for mode, rows in scorer.by_mode(steps):
                self._take(mode, scorer, as_slice(steps if len(rows) == len(steps) else steps[rows]))
            self.steps += len(steps)
            self.shown_steps += len(steps)
        latest = int(times[at[-1]])
        if abs(latest - self.shown_at) >= _SHOWN_WITHIN or self.shown_steps >= 1000 + self.steps // 2:
            self.shown_at, self.shown_steps = latest, 0
            means.append(self._mean(loaded))
        return means

    def _take(self, mode: float, scorer: StepScorer, rows: Array | slice) -> None:
        width, watched = len(self.channels), scorer.loaded.watched
        sums = self.by_mode.get(mode)
        if sums is None:
            sums = self.by_mode[mode] = np.zeros((3, width))
        values = scorer.buffer.values[rows, :width]
        if scorer.is_whole and width == watched:
            sums[0] += len(values)
            sums[1:] += np.add.reduce(values)
            return
        sums[0] += np.count_nonzero(~np.isnan(values), axis=0)
        sums[1] += np.nansum(values, axis=0)
        sums[2, :watched] += np.nansum(scorer.readings[rows], axis=0)

    def _mean(self, loaded: LoadedModel) -> HourMean:
        watched, total = loaded.watched, sum(self.by_mode.values(), np.zeros((3, len(self.channels))))
        expected = np.full(len(self.channels), np.nan)
        expected[:watched] = (total[1] - total[2])[:watched]
        with np.errstate(invalid="ignore"):
            for mode, sums in self.by_mode.items():
                counts, _, own = sums[:, :watched]
                relations = loaded.relations.get(mode)
                implied = relations.explain((own / counts)[None])[1][0] if relations else np.nan
                expected[:watched] += counts * implied
            return HourMean(self.hour, _names(loaded), total[1] / total[0], expected / total[0])


def _names(loaded: LoadedModel) -> tuple[str, ...]:
    layout = loaded.model.layout
    endings = dict.fromkeys(layout.counters, ", rise a second") | dict.fromkeys(
        layout.turning, ", turn a step"
    )
    return tuple(name + endings.get(name, "") for name in layout.channels)


class DayCover(Struct):
    began: int
    """The time of the first step."""
    watched: float = 0.0
    resting: float = 0.0
    """Seconds for which the machine was scored, and for which it was known to be off or starting."""


class Coverage:
    """Each step stands for the time since the last, unless that was an outage."""

    def __init__(self) -> None:
        self.days: dict[int, DayCover] = {}
        """Since the last save, by day since 1970."""
        self.last: int | None = None

    def add(self, times: Times, reasons: Codes, outage: int) -> None:
        first, end = int(times[0]), int(times[-1])
        last, self.last = first if self.last is None else self.last, end
        if first // DAY == end // DAY and 0 <= end - last <= outage and not any_true(reasons):
            self._day(first).watched += (end - last) / SECOND
            return
        gaps = np.diff(times, prepend=last)
        seconds = np.where((gaps > 0) & (gaps <= outage), gaps / SECOND, 0)
        starts = np.flatnonzero(np.diff(times // DAY, prepend=-1))
        watched, resting = (
            np.add.reduceat(seconds * own, starts).tolist()
            for own in (reasons == 0, np.isin(reasons, _RESTING))
        )
        for at, start in enumerate(starts):
            day = self._day(int(times[start]))
            day.watched, day.resting = day.watched + watched[at], day.resting + resting[at]

    def _day(self, time: int) -> DayCover:
        return self.days.get(time // DAY) or self.days.setdefault(time // DAY, DayCover(time))
