"""Runs a history through the pipeline, as the daemon would have run it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from offnominal_agent import kinds
from offnominal_agent.config import Monitor
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.limits import Reason
from offnominal_agent.core.scoring import Scores
from offnominal_agent.errors import UserError
from offnominal_agent.files import memory
from offnominal_agent.kinds.kind import Outcome, Pipeline
from offnominal_detectors.contract import Array

_STEP_BYTES = 40
_STEP_BYTES_A_RUN = 40
"""At the peak, once the results have been joined and assessed."""


class EpisodeSteps(NamedTuple):
    """Indices of steps, one of each for each episode."""

    first: Array
    last: Array
    alarmed: Array
    """-1 for one that never became an alarm."""

    @classmethod
    def of(cls, episodes: list[Episode], steps: Scores) -> "EpisodeSteps":
        """The steps must be in order of time."""
        times, end = steps.times, len(steps.times) - 1
        first = times.searchsorted([each.started for each in episodes]).clip(max=end)
        last = np.maximum(times.searchsorted([each.ended for each in episodes], "right") - 1, first)
        alarmed = np.full(len(episodes), -1)
        for at, episode in enumerate(episodes):
            if episode.alarmed is not None:
                # Of the steps that share its time, the first with the worst verdict raised it.
                start = min(int(times.searchsorted(episode.alarmed)), end)
                stop = max(int(times.searchsorted(episode.alarmed, "right")), start + 1)
                alarmed[at] = start + steps.verdicts[start:stop].argmax()
        return cls(first, np.maximum(last, alarmed), alarmed)


@dataclass(frozen=True, slots=True)
class Replay:
    steps: Scores
    episodes: list[Episode]
    """Only those of instruments and unknown modes, unless the pipeline explains."""
    explain_failure: str | None = None


class Collector:
    """Gathers one pipeline's outcomes. A `lean` one lets go of each episode's pictures and evidence."""

    def __init__(self, *, lean: bool = False) -> None:
        self.steps = 0
        self._lean = lean
        self._parts = [(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.uint8), np.zeros(0, np.uint8))]
        self._found: dict[int, Episode] = {}
        self._failure: str | None = None

    def add(self, outcome: Outcome) -> None:
        """Raises UserError where the detector has failed to score."""
        if outcome.failure and (outcome.reasons == Reason.DETECTOR_FAILED).any():
            raise UserError(f"the detector failed: {outcome.failure}")
        self._failure = self._failure or outcome.failure
        self.steps += len(outcome.times)
        self._parts.append((outcome.times, outcome.scores, outcome.verdicts, outcome.reasons))
        for episode in outcome.episodes:
            self._found[id(episode)] = episode
            if self._lean and not episode.open:
                episode.pictures, episode.evidence = {}, None

    def replay(self) -> Replay:
        in_order = sorted(self._found.values(), key=lambda episode: (episode.started, episode.summary))
        return Replay(Scores(*map(np.concatenate, zip(*self._parts, strict=True))), in_order, self._failure)


def run(
    pipeline: Pipeline[Any], history: Iterable[Any], feed: Callable[[Any], Outcome] | None = None
) -> Replay:
    """`feed` stands in for the pipeline's own, for a caller that wants more of each batch."""
    return collect(pipeline.monitor, map(feed or pipeline.feed, pipeline.batches(history)))


def collect(monitor: Monitor, outcomes: Iterable[Outcome]) -> Replay:
    [replay] = collect_each(monitor, [Collector()], ([outcome] for outcome in outcomes))
    return replay


def collect_each(
    monitor: Monitor, collectors: list[Collector], batches: Iterable[Iterable[Outcome]]
) -> list[Replay]:
    """For pipelines that run side by side. Each batch gives one outcome for each collector."""
    most_steps = memory.room() // (_STEP_BYTES + _STEP_BYTES_A_RUN * len(collectors))
    # Threads as in the agent. For sensors, more than one take longer to wake than a batch's products take.
    with threadpool_limits(None if kinds.of(monitor).is_slow else 1, "blas"):
        for outcomes in batches:
            for collector, outcome in zip(collectors, outcomes, strict=True):
                collector.add(outcome)
            if collectors[0].steps > most_steps:
                raise UserError(
                    f"it makes over {most_steps:,} steps, which is all that this machine's memory holds. "
                    "Give a shorter history, or fit with a longer `period`."
                )
    return [collector.replay() for collector in collectors]
