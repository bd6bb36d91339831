"""A run's episodes, faults caught, delays and false alarms. No step gets credit for another's alarm."""

from dataclasses import dataclass

import numpy as np

from offnominal_agent.core.episodes.tracker import EpisodeRule, Tracker
from offnominal_agent.core.limits import Codes, Verdict
from offnominal_agent.core.model import Model
from offnominal_agent.core.run_lengths import run_length, spans
from offnominal_agent.core.samples import DAY, SECOND
from offnominal_agent.core.scoring import Scores
from offnominal_agent.kinds.kind import Kind
from offnominal_detectors.contract import Array

WEEK = 7 * DAY


@dataclass(frozen=True, slots=True)
class EpisodeSpans:
    """Indices of steps, one of each for each episode."""

    first: Array
    last: Array
    alarmed: Array
    """Where its alarm was raised, or -1 for a review."""

    @classmethod
    def of(cls, rule: EpisodeRule, verdicts: Codes) -> "EpisodeSpans":
        stretches = Tracker().advance(rule, verdicts, is_open=False)
        bounds = [(each.start, each.stop, -1 if each.alarmed is None else each.alarmed) for each in stretches]
        first, stop, alarmed = np.array(bounds, int).reshape(-1, 3).T
        flagged = np.flatnonzero(verdicts >= Verdict.REVIEW)
        return cls(first, flagged[flagged.searchsorted(stop) - 1], alarmed)

    def __len__(self) -> int:
        return len(self.first)

    @property
    def alarms(self) -> int:
        return int((self.alarmed >= 0).sum())


@dataclass(frozen=True, slots=True)
class KnownFault:
    first: int
    last: int
    """Indices of steps."""
    outcome: str
    """alarm, review or missed."""
    delay: float | None
    """Seconds to the first alarm. None if there was none, or if one was sounding before the fault began."""


@dataclass(frozen=True, slots=True)
class DetectionMetrics:
    faults: int
    caught: int
    reviewed_only: int
    median_delay_seconds: float | None
    false_alarms: int
    false_reviews: int
    false_alarms_per_week: float | None
    normal_seconds: float | None
    """None where the steps have no times of their own."""
    false_alarm_share: float | None
    """Of normal steps that were scored."""
    recall: float | None
    f1: float | None


def faults_in(kind: Kind, steps: Scores, truth: Array, period: int) -> list[KnownFault]:
    """In a stream, a run of faulty steps is one fault. Each part, burst or frame is one of its own."""
    in_runs, rule = kind.is_continuous, kind.episode_rule(period)
    runs = spans(truth) if in_runs else [(at, at + 1) for at in np.flatnonzero(truth).tolist()]
    alarming = rule.sustained(steps.verdicts, Verdict.ANOMALY)
    alarms, reviews = (
        np.flatnonzero(alarming),
        np.flatnonzero(rule.sustained(steps.verdicts, Verdict.REVIEW)),
    )
    starts = np.array([start for start, _ in runs], int)
    next_alarm, next_review = (
        np.append(at, len(truth))[np.searchsorted(at, starts)] for at in (alarms, reviews)
    )
    faults = []
    for (start, stop), alarm, review in zip(runs, next_alarm.tolist(), next_review.tolist(), strict=True):
        outcome = "alarm" if alarm < stop else "review" if review < stop else "missed"
        timed = in_runs and alarm < stop and not (alarm == start > 0 and alarming[start - 1])
        delay = int(steps.times[alarm] - steps.times[start]) / SECOND if timed else None
        faults.append(KnownFault(start, stop - 1, outcome, delay))
    return faults


def false_episodes(model: Model, episodes: EpisodeSpans, truth: Array) -> Array:
    """Those raised outside every fault. A window still holds a fault for a while after its end."""
    raised = np.where(episodes.alarmed >= 0, episodes.alarmed, episodes.first)
    clear: Array = (run_length(~truth, model.window) >= model.window)[raised]
    # A review that begins just before a fault and runs into it has still found that fault.
    faulty_so_far = np.cumsum(truth)
    touches = faulty_so_far[episodes.last] > faulty_so_far[episodes.first]
    false: Array = clear & ((episodes.alarmed >= 0) | ~touches)
    return false


def metrics_for(
    model: Model,
    steps: Scores,
    episodes: EpisodeSpans,
    truth: Array,
    faults: list[KnownFault],
    *,
    timed: bool,
) -> DetectionMetrics:
    false, alarmed = false_episodes(model, episodes, truth), episodes.alarmed >= 0
    false_alarms = int((false & alarmed).sum())
    normal = ~truth & (steps.verdicts > 0)
    gaps = np.diff(steps.times, prepend=steps.times[0] - model.layout.period)
    # Time in which the source was silent is not time in which it could have raised a false alarm.
    watched = (
        int(np.where(gaps > model.layout.silence, model.layout.period, gaps)[normal].sum()) if timed else 0
    )
    delays = [fault.delay for fault in faults if fault.delay is not None]
    anomalous = steps.verdicts == Verdict.ANOMALY
    hits = int((anomalous & truth).sum())
    return DetectionMetrics(
        faults=len(faults),
        caught=sum(fault.outcome == "alarm" for fault in faults),
        reviewed_only=sum(fault.outcome == "review" for fault in faults),
        median_delay_seconds=float(np.median(delays)) if delays and timed else None,
        false_alarms=false_alarms,
        false_reviews=int((false & ~alarmed).sum()),
        false_alarms_per_week=false_alarms * WEEK / watched if watched else None,
        normal_seconds=watched / SECOND if timed else None,
        false_alarm_share=float(anomalous[normal].mean()) if normal.any() else None,
        recall=hits / int(truth.sum()) if faults else None,
        f1=2 * hits / int(truth.sum() + anomalous.sum()) if faults else None,
    )
