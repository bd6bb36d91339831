"""The one path from samples to verdicts and episodes, for the daemon and for files alike.

The outcome does not depend on how the stream is cut into batches.
"""

from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct
from msgspec import field as struct_field

from offnominal_agent.config import Monitor
from offnominal_agent.core.dedup import Deduplicator
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.episodes.faults import FaultEpisodes
from offnominal_agent.core.episodes.machine import LEAD_STEPS, MachineEpisodes
from offnominal_agent.core.limits import Codes, Reason
from offnominal_agent.core.run_lengths import any_true
from offnominal_agent.core.samples import ABSENT, Flag, Samples, Times
from offnominal_agent.core.scoring import LoadedModel, ScoreBuffer
from offnominal_agent.core.steps import Stepper, StepperState, Steps
from offnominal_detectors.contract import Array, Floats

_NO_STEP = int(Flag.RETAINED | Flag.HISTORICAL)
_REMEMBERED_WORDS = 256


@dataclass(slots=True)
class Outcome:
    accepted: Samples
    """The rows to record."""
    repeated: Array
    """For each row fed, whether it was a repeat."""
    future: int
    times: Times
    scores: Floats
    verdicts: Codes
    reasons: Codes
    late: int = 0
    episodes: list[Episode] = field(default_factory=list)
    """Opened, changed or closed. One that is still open is changed in place by later batches."""
    failure: str | None = None
    """What the detector raised."""


class PipelineState(Struct):
    """All that a pipeline carries from one batch to the next, and over a restart."""

    sequencer: Deduplicator = struct_field(default_factory=Deduplicator)
    excursions: MachineEpisodes = struct_field(default_factory=MachineEpisodes)
    conditions: FaultEpisodes = struct_field(default_factory=FaultEpisodes)
    shape: str = ""
    """What the steps below are made of. A model of the same shape carries on from them, with no warm-up."""
    steps: StepperState | None = None
    tail: ScoreBuffer | None = None
    words: dict[float, str] = {}


class SensorPipeline:
    def __init__(
        self, monitor: Monitor, memory: PipelineState | None = None, *, episodes: bool = True
    ) -> None:
        self._episodes = episodes
        self.monitor = monitor
        self.memory = memory or PipelineState()
        self.judge: LoadedModel | None = None
        self.suspension: str | None = None
        """Why the detector must not be called, while it must not."""
        self._stepper: Stepper | None = None

    def use(self, judge: LoadedModel | None) -> list[Episode]:
        """Scores with this model from now on. Returns the episodes that cannot carry over to it."""
        self.judge, self._stepper = judge, None
        if judge is None:
            return []
        memory, layout, closed = self.memory, judge.model.layout, []
        shape = repr((layout.channels, layout.counters, self.monitor.context, bool(layout.sample_rate)))
        if shape != memory.shape:
            closed = memory.excursions.close() + memory.conditions.close()
            memory.shape, memory.steps, memory.tail = shape, None, ScoreBuffer.empty(len(layout.channels))
        self._stepper = Stepper(self.monitor, layout, memory.steps)
        memory.steps = self._stepper.memory
        return closed

    @property
    def open_episodes(self) -> list[Episode]:
        growing = self.memory.excursions.growing
        return ([growing.episode] if growing else []) + [
            held.episode for held in self.memory.conditions.held.values()
        ]

    def feed(self, samples: Samples) -> Outcome:
        """Takes at least one row."""
        memory = self.memory
        repeated = memory.sequencer.repeats(samples)
        accepted, future = memory.sequencer.without_leaps(
            samples.take(~repeated) if any_true(repeated) else samples
        )
        if samples.words:
            memory.words = dict(list((memory.words | samples.words).items())[-_REMEMBERED_WORDS:])
        if self._stepper is None:
            rows = (accepted.values != ABSENT).any(axis=1) & (accepted.flags & _NO_STEP == 0)
            return _unscored(accepted, repeated, future, accepted.times[rows], Reason.NO_MODEL)
        steps = self._stepper.feed(accepted)
        if not len(steps.times):
            outcome = _unscored(accepted, repeated, future, steps.times, Reason.NONE)
        else:
            outcome = self._scored(accepted, repeated, future, steps)
        outcome.late = steps.late
        return outcome

    def _scored(self, accepted: Samples, repeated: Array, future: int, steps: Steps) -> Outcome:
        memory, judge = self.memory, self.judge
        assert judge is not None and memory.tail is not None
        first = len(memory.tail)
        buffer = memory.tail.followed_by(steps)
        reasons = judge.reasons(buffer, steps)
        outcome = Outcome(
            accepted, repeated, future, steps.times, buffer.scores[first:], buffer.verdicts[first:], reasons
        )
        try:
            if self.suspension:
                raise TimeoutError(self.suspension)
            judge.score(buffer, first + (reasons == 0).nonzero()[0])
            if self._episodes:
                outcome.episodes = memory.excursions.feed(self.monitor, judge, buffer, first)
        except Exception as error:  # A plug-in may raise anything, and the stream must go on.
            outcome.failure = f"{type(error).__name__}: {error}"
            reasons[(reasons == 0) & (outcome.verdicts == 0)] = Reason.DETECTOR_FAILED
        channels = judge.model.layout.channels
        outcome.episodes += memory.conditions.feed(channels, buffer, steps.faults, reasons, memory.words)
        memory.tail = buffer.last(judge.model.window + LEAD_STEPS + self.monitor.steps_to_open)
        return outcome


def _unscored(accepted: Samples, repeated: Array, future: int, times: Times, reason: Reason) -> Outcome:
    count = len(times)
    verdicts, reasons = np.zeros(count, np.uint8), np.full(count, reason, np.uint8)
    return Outcome(accepted, repeated, future, times, np.full(count, np.nan), verdicts, reasons)


def marker(time: int, received: int, flag: Flag) -> Samples:
    """A row with no values: a TICK or a BREAK."""
    return Samples((), np.array([time]), np.array([received]), np.zeros((1, 0)), np.array([flag], np.uint8))
