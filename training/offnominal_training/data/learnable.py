"""Which recorded data may be learned, by what people have said of its episodes.

A declared repair ends every episode that began before it. The old model may keep one open for long after,
but that says only that the machine is no longer as it was.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from offnominal_agent.core.episodes.episode import Driver, leading
from offnominal_agent.core.model import FOREVER
from offnominal_agent.core.samples import SECOND, Times
from offnominal_agent.store import episodes, frames, logbook, training_records
from offnominal_agent.store.database import Database
from offnominal_agent.store.episodes import Period
from offnominal_agent.store.training_records import Declared
from offnominal_training.data.time_ranges import Purpose, around_failure, within

MARGIN_STEPS = 60
LONGEST_CHANGE_MARGIN = 3600 * SECOND
"""A change is dated back to before its first step, so its steps do not give the pace of the stream."""


@dataclass(frozen=True, slots=True)
class RecordedEpisode:
    period: Period
    repaired: int
    """The first repair that was declared after it began, or FOREVER."""

    @property
    def lasts(self) -> bool:
        return self.period.open and self.repaired == FOREVER

    @property
    def drivers(self) -> dict[str, Driver]:
        """The leading ones, by channel."""
        return {driver.channel: driver for driver in leading(self.period.drivers)}

    def span(self, before: int = 0, after: int = 0) -> tuple[int, int]:
        """Its times, widened by so much, but never past its repair."""
        return self.period.started - before, min(self.period.ended + after, self.repaired - 1)

    def span_with_margin(self) -> tuple[int, int]:
        """For where no model yet gives the pace."""
        period = self.period
        margin = max(MARGIN_STEPS * (period.ended - period.started) // max(period.steps - 1, 1), SECOND)
        if period.kind == "change":
            margin = min(margin, LONGEST_CHANGE_MARGIN)
        return self.span(margin, margin)


def recorded_episodes(database: Database, name: str) -> list[RecordedEpisode]:
    """An alarm that passed into a change which is labelled normal is left out: that label speaks for both."""
    repairs = training_records.repairs(database, name)
    found = [
        RecordedEpisode(period, next_repair(repairs, period.started))
        for period in episodes.periods(database, name)
    ]
    accepted = accepted_changes(found)
    return [each for each in found if not any(_passed_into(each, change) for change in accepted)]


def next_repair(repairs: Iterable[int], after: int) -> int:
    return min((time for time in repairs if time > after), default=FOREVER)


def missed_failures(database: Database, name: str) -> dict[int, tuple[int, int]]:
    """By the time of each in the logbook, the span that is never learned. Its repair cuts that short."""
    repairs, spans = training_records.repairs(database, name), {}
    for time in logbook.times(database, name, "missed"):
        first, last = around_failure(time, time)
        spans[time] = first, min(last, next_repair(repairs, time - 1) - 1)
    return spans


def accepted_changes(found: Iterable[RecordedEpisode]) -> list[RecordedEpisode]:
    return [each for each in found if each.period.kind == "change" and each.period.label == "normal"]


def _passed_into(alarm: RecordedEpisode, change: RecordedEpisode) -> bool:
    if alarm.period.kind != "machine" or alarm.period.label or alarm.period.open:
        return False
    first, last = alarm.span_with_margin()
    beginnings = change.period.started, change.period.raised or change.period.started
    if not any(first <= time <= last for time in beginnings):
        return False
    return bool(alarm.drivers) and next(iter(alarm.drivers)) in change.drivers


def doubted(found: Iterable[RecordedEpisode], purpose: Purpose) -> list[RecordedEpisode]:
    """The episodes that must not be learned. A label decides, wherever there is one.

    With none, a retrain learns nothing. A fit or a baseline, which a person asked for, learns a new mode.
    """

    def is_trusted(period: Period) -> bool:
        if period.label:
            return period.label == "normal"
        return period.kind == "mode" and purpose != "retrain"

    return [each for each in found if not is_trusted(each.period)]


def spans_of(found: Iterable[RecordedEpisode], before: int = 0, after: int = 0) -> Times:
    return np.array([each.span(before, after) for each in found], np.int64).reshape(-1, 2)


def doubted_spans(database: Database, name: str, purpose: Purpose) -> list[tuple[int, int]]:
    """With a margin."""
    repair = training_records.read(database, name, Declared)
    spans = [
        _less_declared(each, each.span_with_margin(), repair, purpose)
        for each in doubted(recorded_episodes(database, name), purpose)
    ]
    return [span for span in spans if span]


def _less_declared(
    episode: RecordedEpisode, span: tuple[int, int], repair: Declared | None, purpose: Purpose
) -> tuple[int, int] | None:
    """In a declared period only a label casts doubt, since the old model's alarms say nothing about it."""
    if repair is None or episode.period.label or episode.period.started < repair.since:
        return span
    if (
        repair.implied
        and purpose == "fit"
        and not episode.period.open
        and episode.period.ended < repair.until
    ):
        # What came and went after a repair is not the machine's new normal.
        return span
    first, last = max(span[0], repair.until + 1), span[1]
    return (first, last) if first <= last else None


def trusted_frames(database: Database, name: str) -> set[int]:
    """A frame that was flagged, or lies in an episode, counts only once labelled or declared normal."""
    alarms = [each for each in recorded_episodes(database, name) if each.period.kind in ("machine", "mode")]
    repair = training_records.read(database, name, Declared)
    vouched = [
        each.span() for each in alarms if (each.period.kind, each.period.label) == ("machine", "normal")
    ]
    vouched += [(repair.since, repair.until)] if repair and not repair.implied else []
    doubtful = [_less_declared(each, each.span(), repair, "fit") for each in doubted(alarms, "fit")]

    found = np.array(frames.index(database, name), object).reshape(-1, 3)
    ids, times, verdicts = found[:, 0], found[:, 1].astype(np.int64), found[:, 2]
    passed = within(times, vouched) | np.isin(verdicts, ("normal", "unknown"))
    return set(ids[passed & ~within(times, [span for span in doubtful if span])])
