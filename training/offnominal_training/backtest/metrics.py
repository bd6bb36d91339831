"""A run's faults caught, delays, false alarms and time in alarm. No step gets credit for another's alarm."""

from dataclasses import dataclass

import numpy as np

from offnominal_agent.core.episodes.tracker import EpisodeRule, Tracker
from offnominal_agent.core.limits import Codes, Verdict
from offnominal_agent.core.model import Layout, Model
from offnominal_agent.core.run_lengths import run_length
from offnominal_agent.core.samples import DAY, SECOND, Times
from offnominal_detectors.contract import Array
from offnominal_training.backtest.faults import KnownFault, known_faults
from offnominal_training.backtest.run import Run
from offnominal_training.backtest.truth import Truth

WEEK = 7 * DAY


@dataclass(frozen=True, slots=True)
class EpisodeSpans:
    """The episodes that verdicts alone would make, as indices of steps."""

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
    time_in_alarm: float | None
    """The share of normal time under an alarm."""
    false_alarm_share: float | None
    """Of normal steps that were scored."""
    recall: float | None
    f1: float | None


@dataclass(frozen=True, slots=True)
class Assessment:
    """One run, beside what is known."""

    faults: list[KnownFault]
    is_false: Array
    """For each episode."""
    metrics: DetectionMetrics


def assess(model: Model, run: Run, truth: Truth, *, timed: bool) -> Assessment:
    steps, faults = run.steps, known_faults(run, truth)
    false, alarmed = _false_episodes(model, run, truth), run.located.alarmed >= 0
    false_alarms = int((false & alarmed).sum())
    normal = ~truth.faulty & ~truth.doubtful & (steps.verdicts > 0)
    lengths = _step_lengths(model.layout, steps.times) if timed else np.ones(len(normal), int)
    watched, in_alarm = int(lengths[normal].sum()), int(lengths[normal & run.under_alarm].sum())
    delays = [fault.delay for fault in faults if fault.delay is not None]
    anomalous = steps.verdicts == Verdict.ANOMALY
    hits, faulty = int((anomalous & truth.faulty).sum()), int(truth.faulty.sum())
    claimed = int((anomalous & (truth.faulty | ~truth.doubtful)).sum())
    metrics = DetectionMetrics(
        faults=len(faults),
        caught=sum(fault.outcome == "alarm" for fault in faults),
        reviewed_only=sum(fault.outcome == "review" for fault in faults),
        median_delay_seconds=float(np.median(delays)) if delays and timed else None,
        false_alarms=false_alarms,
        false_reviews=int((false & ~alarmed).sum()),
        false_alarms_per_week=false_alarms * WEEK / watched if timed and watched else None,
        normal_seconds=watched / SECOND if timed else None,
        time_in_alarm=in_alarm / watched if watched else None,
        false_alarm_share=float(anomalous[normal].mean()) if normal.any() else None,
        recall=hits / faulty if faulty else None,
        f1=2 * hits / (faulty + claimed) if faulty else None,
    )
    return Assessment(faults, false, metrics)


def _step_lengths(layout: Layout, times: Times) -> Array:
    """Time in which the source was silent is not time in which it could have raised a false alarm."""
    gaps = np.diff(times, prepend=times[0] - layout.period)
    return np.where((gaps > layout.silence) | (gaps < 0), layout.period, gaps)


def _false_episodes(model: Model, run: Run, truth: Truth) -> Array:
    """Alarms and reviews raised outside every fault. A window still holds a fault for a while after it."""
    first, last, alarmed = run.located
    clear = (run_length(~truth.faulty, model.window) >= model.window) & ~truth.doubtful
    # A review that begins just before a fault and runs into it has still found that fault.
    faulty_so_far = np.cumsum(truth.faulty)
    touches = faulty_so_far[last] > faulty_so_far[first]
    of_machine = np.array([each.kind == "machine" for each in run.episodes], bool)
    return np.where(alarmed >= 0, clear[alarmed], of_machine & clear[first] & ~touches)
