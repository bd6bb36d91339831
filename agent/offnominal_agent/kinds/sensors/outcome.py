"""What a sensor pipeline makes of one batch."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from offnominal_agent.core.limits import Reason, Verdict
from offnominal_agent.core.samples import Samples, Times
from offnominal_agent.core.score_buffer import ScoreBuffer
from offnominal_agent.core.summaries import HourMean
from offnominal_agent.kinds.kind import Outcome
from offnominal_detectors.contract import Array


@dataclass(slots=True, kw_only=True)
class SensorOutcome(Outcome):
    accepted: Samples = field(init=False)
    """The rows to record."""
    live: Samples = field(init=False)
    """Those that made the steps."""
    repeated: Array = field(init=False)
    """For each row fed, whether it was a repeat."""
    hours: list[HourMean] = field(default_factory=list)
    future: int = 0
    late: int = 0
    late_steps: Outcome | None = None
    """Of the late rows that were scored meanwhile. Their episodes are in here alone."""


def withhold_normal(outcome: Outcome, buffer: ScoreBuffer, is_waiting: Array) -> None:
    """The channels that are heard may show a fault, but cannot show that there is none."""
    first = len(buffer) - len(is_waiting)
    for scores, verdicts in (
        (outcome.scores, outcome.verdicts),
        (buffer.scores[first:], buffer.verdicts[first:]),
    ):
        withheld = is_waiting & (verdicts == Verdict.NORMAL)
        scores[withheld], verdicts[withheld] = np.nan, Verdict.UNKNOWN
    is_explained = np.isin(outcome.reasons, (Reason.MACHINE_OFF, Reason.DETECTOR_FAILED))
    outcome.reasons[is_waiting & (outcome.verdicts == Verdict.UNKNOWN) & ~is_explained] = Reason.WAITING


def joined(outcomes: Sequence[SensorOutcome]) -> SensorOutcome:
    if len(outcomes) < 2:
        return outcomes[0] if outcomes else without_model(np.zeros(0, np.int64))
    columns = zip(*((each.times, each.scores, each.verdicts, each.reasons) for each in outcomes), strict=True)
    times, scores, verdicts, reasons = map(np.concatenate, columns)
    whole = SensorOutcome(times, scores, verdicts, reasons)
    whole.episodes = [episode for each in outcomes for episode in each.episodes]
    whole.hours = [hour for each in outcomes for hour in each.hours]
    whole.failure = next((each.failure for each in outcomes if each.failure), None)
    return whole


def without_model(times: Times) -> SensorOutcome:
    count = len(times)
    verdicts, reasons = np.zeros(count, np.uint8), np.full(count, Reason.NO_MODEL, np.uint8)
    return SensorOutcome(times, np.full(count, np.nan), verdicts, reasons)
