"""From samples to verdicts and episodes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct
from msgspec import field as struct_field

from offnominal_agent.core.dedup import Deduplicator
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.episodes.faults import FaultEpisodes
from offnominal_agent.core.episodes.machine import LEAD_STEPS, MachineEpisodes
from offnominal_agent.core.limits import Reason
from offnominal_agent.core.run_lengths import any_true
from offnominal_agent.core.samples import ABSENT, Flag, Samples, Times
from offnominal_agent.core.score_buffer import ScoreBuffer, score_steps, unscorable
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.core.steps import Stepper, StepperState, Steps
from offnominal_agent.errors import describe_error
from offnominal_agent.kinds.kind import Outcome, Pipeline
from offnominal_agent.kinds.sensors import Sensors
from offnominal_detectors.contract import Array

_NO_STEP = int(Flag.RETAINED | Flag.HISTORICAL)
_REMEMBERED_WORDS = 256


@dataclass(slots=True, kw_only=True)
class SensorOutcome(Outcome):
    buffer: ScoreBuffer | None = None
    """It ends in the steps of this outcome."""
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


class SensorPipeline(Pipeline[Samples]):
    kind: Sensors

    def __init__(self, kind: Sensors, state: PipelineState | None, explains: bool) -> None:
        super().__init__(kind, explains)
        self.state = state or PipelineState()
        self._stepper: Stepper | None = None

    def use(self, loaded: LoadedModel | None) -> list[Episode]:
        super().use(loaded)
        self._stepper = None
        if loaded is None:
            return []
        state, layout, closed = self.state, loaded.model.layout, []
        shape = repr((layout.channels, layout.counters, self.monitor.context, bool(layout.sample_rate)))
        if shape != state.shape:
            closed = state.machine.close() + state.faults.close()
            state.shape, state.steps, state.tail = shape, None, ScoreBuffer.empty(len(layout.channels))
        self._stepper = self.kind.stepper(layout, state.steps)
        state.steps = self._stepper.state
        return closed

    @property
    def open_episodes(self) -> list[Episode]:
        return [
            each.episode for each in (self.state.machine.current, *self.state.faults.held.values()) if each
        ]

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
        outcome.accepted, outcome.repeated, outcome.future = accepted, repeated, future
        return outcome

    def score(self, steps: Steps) -> SensorOutcome:
        """The later half of `feed`, for steps that are already made."""
        state, loaded = self.state, self.loaded
        assert loaded is not None and state.tail is not None
        first, buffer = len(state.tail), state.tail.followed_by(steps)
        reasons = unscorable(loaded, buffer, steps)
        outcome = SensorOutcome(
            steps.times, buffer.scores[first:], buffer.verdicts[first:], reasons, buffer=buffer
        )
        failures: list[str] = []
        try:
            if self.suspension:
                raise TimeoutError(self.suspension)
            score_steps(loaded, buffer, first + (reasons == 0).nonzero()[0])
        except Exception as error:  # A plug-in may raise anything, and the stream must go on.
            failures.append(describe_error(error))
            reasons[(reasons == 0) & (outcome.verdicts == 0)] = Reason.DETECTOR_FAILED
        if self.explains:
            outcome.episodes = state.machine.feed(self.rule, loaded, buffer, first, failures)
        channels = loaded.model.layout.channels
        outcome.episodes += state.faults.feed(channels, buffer, steps.faults, reasons, state.words)
        outcome.failure = failures[0] if failures else None
        state.tail = buffer.last(loaded.model.window + LEAD_STEPS + self.rule.delay)
        return outcome


def _without_model(times: Times) -> SensorOutcome:
    count = len(times)
    verdicts, reasons = np.zeros(count, np.uint8), np.full(count, Reason.NO_MODEL, np.uint8)
    return SensorOutcome(times, np.full(count, np.nan), verdicts, reasons)


def marker(time: int, received: int, flag: Flag) -> Samples:
    """A row with no values: a TICK or a BREAK."""
    return Samples((), np.array([time]), np.array([received]), np.zeros((1, 0)), np.array([flag], np.uint8))
