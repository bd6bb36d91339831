"""From samples to verdicts and episodes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct
from msgspec import field as struct_field

from offnominal_agent.core.adaptation import answering
from offnominal_agent.core.adaptation.judge import Adaptation
from offnominal_agent.core.dedup import Deduplicator
from offnominal_agent.core.episodes.episode import LEAD_STEPS, Episode
from offnominal_agent.core.episodes.faults import FaultEpisodes
from offnominal_agent.core.episodes.fixed_limits import FixedLimits
from offnominal_agent.core.episodes.machine import MachineEpisodes
from offnominal_agent.core.episodes.new_conditions import NewConditions
from offnominal_agent.core.excuses import excuse
from offnominal_agent.core.limits import Reason, Verdict
from offnominal_agent.core.run_lengths import any_true
from offnominal_agent.core.samples import ABSENT, Flag, Samples, Times
from offnominal_agent.core.score_buffer import ScoreBuffer
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.core.step_scorer import StepScorer
from offnominal_agent.core.steps import Stepper, StepperState, Steps
from offnominal_agent.errors import describe_error
from offnominal_agent.kinds.kind import Outcome, Pipeline
from offnominal_agent.kinds.sensors import Sensors
from offnominal_detectors.contract import Array

_NO_STEP = int(Flag.RETAINED | Flag.HISTORICAL)
_REMEMBERED_WORDS = 256


@dataclass(slots=True, kw_only=True)
class SensorOutcome(Outcome):
    accepted: Samples = field(init=False)
    """The rows to record."""
    repeated: Array = field(init=False)
    """For each row fed, whether it was a repeat."""
    future: int = 0
    late: int = 0


class PipelineState(Struct):
    """All that a pipeline carries from one batch to the next, and over a restart."""

    dedup: Deduplicator = struct_field(default_factory=Deduplicator, name="sequencer")
    machine: MachineEpisodes = struct_field(default_factory=MachineEpisodes, name="excursions")
    faults: FaultEpisodes = struct_field(default_factory=FaultEpisodes, name="conditions")
    shape: str = ""
    """What the steps below are made of. A model of the same shape carries on from them, with no warm-up."""
    steps: StepperState | None = None
    tail: ScoreBuffer | None = None
    words: dict[float, str] = {}
    adaptation: Adaptation | None = None
    new_conditions: NewConditions = struct_field(default_factory=NewConditions)
    fixed_limits: FixedLimits = struct_field(default_factory=FixedLimits)


class SensorPipeline(Pipeline[Samples]):
    kind: Sensors

    def __init__(self, kind: Sensors, state: PipelineState | None, explains: bool) -> None:
        super().__init__(kind, explains)
        self.state = state or PipelineState()
        self._stepper: Stepper | None = None
        self.adapts = True
        """Otherwise each step is judged against the fitted reference alone."""
        self.shows_changes = True
        """Whether an open change lifts the steps' scores and verdicts."""

    def use(self, loaded: LoadedModel | None) -> list[Episode]:
        super().use(loaded)
        self._stepper = None
        state = self.state
        closed = state.fixed_limits.keep_only(self.monitor.alarm_when)
        if loaded is None:
            return closed
        layout = loaded.model.layout
        shape = repr((layout.channels, layout.counters, self.monitor.operation, bool(layout.sample_rate)))
        shape += repr((layout.conditions, layout.lags)) if layout.conditions else ""
        shape += repr(layout.angles) + repr(layout.turning) if layout.angles else ""
        if shape != state.shape:
            closed += state.machine.close() + state.faults.close() + state.new_conditions.close()
            state.steps, state.tail = None, ScoreBuffer.empty(layout.width)
        if state.adaptation and (shape != state.shape or not loaded.model.drift):
            closed += state.adaptation.close()
            state.adaptation = None
        state.shape, state.adaptation = shape, Adaptation.carried_to(loaded, state.adaptation)
        self._stepper = self.kind.stepper(layout, state.steps)
        state.steps = self._stepper.state
        return closed

    @property
    def open_episodes(self) -> list[Episode]:
        state = self.state
        holders = (*state.machine.open, *state.faults.held.values(), state.new_conditions.held)
        episodes = state.fixed_limits.open_episodes + [each.episode for each in holders if each]
        return episodes + state.adaptation.open_episodes if state.adaptation else episodes

    @property
    def widening(self) -> float:
        """By how much a score's excess over the typical one is divided."""
        adaptation, loaded = self.state.adaptation, self.loaded
        if not (adaptation and loaded and loaded.model.drift):
            return 1.0
        return min(adaptation.widening.factor(loaded.model.drift.alarming_days), loaded.most_widening)

    @property
    def awaited(self) -> set[int]:
        state = self.state
        return (
            answering.awaited(state.adaptation, state.machine) if state.adaptation and self.loaded else set()
        )

    def answer(self, labels: Mapping[int, str | None]) -> list[Episode]:
        state = self.state
        if not (self.loaded and state.adaptation and state.tail) or self.suspension:
            return []
        answering.link(state.adaptation, self.open_episodes)
        scorer = StepScorer(self.loaded, state.tail)
        return answering.Answering(state.adaptation, state.machine, scorer, self.rule).apply(labels)

    def batches(self, history: Iterable[Samples]) -> Iterator[Samples]:
        """The last is a tick, which closes the grid's last step."""
        end = None
        for chunk in history:
            for batch in chunk.batches():
                end = int(batch.times[-1]) + 1
                yield batch
        if end is not None:
            yield marker(end, end, Flag.TICK)

    def feed(self, batch: Samples) -> SensorOutcome:
        state = self.state
        repeated = state.dedup.repeats(batch)
        accepted, future = state.dedup.without_leaps(batch.take(~repeated) if any_true(repeated) else batch)
        if batch.words:
            state.words = dict(list((state.words | batch.words).items())[-_REMEMBERED_WORDS:])
        if self._stepper is None:
            rows = (accepted.values != ABSENT).any(axis=1) & (accepted.flags & _NO_STEP == 0)
            outcome = _without_model(accepted.times[rows])
        else:
            steps = self._stepper.feed(accepted)
            outcome = self.score(steps) if len(steps.times) else _without_model(steps.times)
            outcome.late = steps.late
        if self.monitor.alarm_when:
            episodes, breached = state.fixed_limits.feed(self.monitor, accepted, outcome.times)
            outcome.episodes += episodes
            outcome.verdicts = np.where(
                breached & (outcome.verdicts > 0), np.uint8(Verdict.ANOMALY), outcome.verdicts
            )
        outcome.accepted, outcome.repeated, outcome.future = accepted, repeated, future
        return outcome

    def score(self, steps: Steps) -> SensorOutcome:
        """The later half of `feed`, for steps that are already made."""
        state, loaded = self.state, self.loaded
        assert loaded is not None and state.tail is not None
        model, adaptation, first = loaded.model, state.adaptation if self.adapts else None, len(state.tail)
        buffer = state.tail.followed_by(steps, with_ages=model.least_age < model.window)
        scorer = StepScorer(loaded, buffer)
        reasons = scorer.unscorable(steps)
        outcome = SensorOutcome(steps.times, buffer.scores[first:], buffer.verdicts[first:], reasons)
        if adaptation and adaptation.answers.out:
            outcome.episodes += adaptation.leave_out(scorer, first + (reasons == 0).nonzero()[0])
            outcome.reasons = reasons = scorer.unscorable(steps)
        try:
            if self.suspension:
                raise TimeoutError(self.suspension)
            self._judge(scorer, first + (reasons == 0).nonzero()[0], adaptation, outcome)
        except Exception as error:  # A plug-in may raise anything, and the stream must go on.
            scorer.failures.insert(0, describe_error(error))
            reasons[(reasons == 0) & (outcome.verdicts == 0)] = Reason.DETECTOR_FAILED
        if self.explains:
            outcome.episodes += state.machine.feed(self.rule, scorer, first)
            if adaptation and adaptation.changes.open:
                answering.link(adaptation, outcome.episodes)
        outcome.episodes += state.faults.feed(model.layout, buffer, steps.faults, reasons, state.words)
        if loaded.conditions:
            outcome.episodes += state.new_conditions.feed(scorer, reasons)
        outcome.failure = scorer.failures[0] if scorer.failures else None
        state.tail = buffer.last(model.window + LEAD_STEPS + self.rule.delay)
        return outcome

    def _judge(self, scorer: StepScorer, at: Array, adaptation: Adaptation | None, outcome: Outcome) -> None:
        flagged = excuse(scorer, scorer.score(at))
        if not (adaptation and len(at)):
            return
        held = [channel for each in self.state.machine.open if each.is_held for channel in each.owned]
        episodes, floors = adaptation.judge(scorer, at, flagged, held)
        outcome.episodes += episodes
        if floors is not None and self.shows_changes:
            # Only what goes out is lifted. Episodes of the machine follow the steps' own verdicts.
            rows = at - (len(scorer.buffer) - len(outcome.times))
            outcome.scores, outcome.verdicts = outcome.scores.copy(), outcome.verdicts.copy()
            outcome.scores[rows], outcome.verdicts[rows] = scorer.lifted(at, floors)


def _without_model(times: Times) -> SensorOutcome:
    count = len(times)
    verdicts, reasons = np.zeros(count, np.uint8), np.full(count, Reason.NO_MODEL, np.uint8)
    return SensorOutcome(times, np.full(count, np.nan), verdicts, reasons)


def marker(time: int, received: int, flag: Flag) -> Samples:
    """A row with no values: a TICK or a BREAK."""
    return Samples((), np.array([time]), np.array([received]), np.zeros((1, 0)), np.array([flag], np.uint8))
