"""What became of each known fault: caught, reviewed or missed, and how far ahead a failure was warned of."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.run_lengths import spans
from offnominal_agent.core.samples import SECOND
from offnominal_detectors.contract import Array
from offnominal_training.backtest.run import Run, began, raised
from offnominal_training.backtest.truth import EARLY_STEPS, LATE_STEPS, LEAD_UP, Truth
from offnominal_training.data.events import Event
from offnominal_training.data.time_ranges import within

Outcome = Literal["alarm", "review", "already in alarm", "missed"]


@dataclass(frozen=True, slots=True)
class LeadUp:
    """What was raised in the time before a failure."""

    alarms: list[Episode]
    warning: Episode | None
    """The earliest alarm that lasted until the failure, or else the latest. The first may be chance."""
    stood: bool
    """Whether the warning lasted until the failure."""
    sign: Episode | None
    """The longest change, or else review, that was raised before the warning."""


@dataclass(frozen=True, slots=True)
class KnownFault:
    start: int
    end: int
    outcome: Outcome
    delay: float | None
    """Seconds to the first alarm that began in it."""
    kind: str = ""
    lead_up: LeadUp | None = None
    """For a failure."""


def known_faults(run: Run, truth: Truth) -> list[KnownFault]:
    events = [_event(run, each, truth.period) for each in truth.logged if each.role == "event"]
    failures = [_failure(run, each, truth) for each in truth.logged if each.role == "failure"]
    return sorted(_marked(run, truth) + events + failures, key=lambda fault: fault.start)


def _marked(run: Run, truth: Truth) -> list[KnownFault]:
    """An alarm that already stood catches one of these, if the fault's own steps are anomalies."""
    steps, marked = run.steps, truth.marked
    runs = spans(marked) if truth.in_runs else [(at, at + 1) for at in np.flatnonzero(marked).tolist()]
    begins, in_episode = np.zeros((2, len(marked)), bool)
    for episode, first, last, alarmed in zip(run.episodes, *run.located, strict=True):
        in_episode[first : last + 1] |= episode.verdict != "unknown"
        begins[alarmed] |= alarmed >= 0
    sounding = begins | (run.under_alarm & (steps.verdicts == Verdict.ANOMALY))
    flagged = in_episode & (steps.verdicts >= Verdict.REVIEW)
    starts = [start for start, _ in runs]
    following = (_next_true(mask, starts) for mask in (begins, sounding, flagged))
    faults = []
    for (start, stop), begin, alarm, review in zip(runs, *following, strict=True):
        outcome: Outcome = "alarm" if alarm < stop else "review" if review < stop else "missed"
        timed = truth.in_runs and begin < stop
        delay = int(steps.times[begin] - steps.times[start]) / SECOND if timed else None
        faults.append(KnownFault(int(steps.times[start]), int(steps.times[stop - 1]), outcome, delay))
    return faults


def _next_true(mask: Array, starts: list[int]) -> list[int]:
    at = np.flatnonzero(mask)
    following: list[int] = np.append(at, len(mask))[at.searchsorted(starts)].tolist()
    return following


def _event(run: Run, event: Event, period: int) -> KnownFault:
    since, until = event.start - EARLY_STEPS * period, event.end + LATE_STEPS * period
    if alarm := next((each for each in run.alarms if since <= began(each) <= until), None):
        return KnownFault(
            event.start, event.end, "alarm", max(began(alarm) - event.start, 0) / SECOND, event.kind
        )
    outcome: Outcome = "missed"
    if any(since <= raised(each) <= until for each in (*run.reviews, *run.changes, *run.alarms)):
        outcome = "review"
    elif any(began(each) < since and each.ended >= event.start for each in run.alarms):
        outcome = "already in alarm"
    return KnownFault(event.start, event.end, outcome, None, event.kind)


def _failure(run: Run, failure: Event, truth: Truth) -> KnownFault:
    """One that came with no warning is judged as an event is."""
    lead_up = _lead_up(run, failure.start, truth)
    if lead_up.warning:
        return KnownFault(failure.start, failure.end, "alarm", None, failure.kind, lead_up)
    unwarned = _event(run, failure, truth.period)
    return KnownFault(failure.start, failure.end, unwarned.outcome, unwarned.delay, failure.kind, lead_up)


def _lead_up(run: Run, failed: int, truth: Truth) -> LeadUp:
    ignored = [(each.start, each.end) for each in truth.logged if each.role == "ignore"]

    def between(episodes: list[Episode], times: list[int], until: int) -> list[Episode]:
        at = np.array(times, np.int64)
        counts = (at >= failed - LEAD_UP) & (at < until) & ~within(at, ignored)
        return [episodes[index] for index in np.flatnonzero(counts)]

    alarms = between(run.alarms, list(map(began, run.alarms)), failed)
    # The machine may have been stopped well before the time in the log.
    watched = run.steps.times[(run.steps.times <= failed) & (run.steps.verdicts > 0)]
    last_seen = int(watched.max()) if len(watched) else failed
    standing = [each for each in alarms if each.ended >= last_seen - LATE_STEPS * truth.period]
    warning = next(iter(standing or alarms[::-1]), None)
    until = began(warning) if warning else failed
    changes, reviews = (between(each, list(map(raised, each)), until) for each in (run.changes, run.reviews))
    sign = max(changes or reviews, key=lambda each: min(each.ended, failed) - raised(each), default=None)
    return LeadUp(alarms, warning, bool(standing), sign)
