"""Runs a history through the pipeline, as the daemon would have run it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from offnominal_agent import kinds
from offnominal_agent.config import Monitor
from offnominal_agent.core.episodes.episode import Driver, Episode
from offnominal_agent.core.limits import Reason
from offnominal_agent.core.samples import Times
from offnominal_agent.core.scoring import Scores
from offnominal_agent.errors import UserError
from offnominal_agent.kinds.kind import Outcome, Pipeline
from offnominal_detectors.contract import Array


@dataclass(frozen=True, slots=True)
class Replay:
    steps: Scores
    episodes: list[Episode]
    """Only those of instruments and unknown modes, unless the pipeline explains."""
    labels: Array | None = None
    """For each step, whether the label column calls it faulty."""
    drivers: dict[int, Driver] = field(default_factory=dict)
    """By time, for the worst steps."""
    outline: tuple[Times, Array] | None = None
    """The lowest and highest reading of each channel, in each short stretch."""
    explain_failure: str | None = None


def run(
    pipeline: Pipeline[Any], history: Iterable[Any], feed: Callable[[Any], Outcome] | None = None
) -> Replay:
    """`feed` stands in for the pipeline's own, for a caller that wants more of each batch."""
    return collect(pipeline.monitor, map(feed or pipeline.feed, pipeline.batches(history)))


def collect(monitor: Monitor, outcomes: Iterable[Outcome]) -> Replay:
    """Raises UserError where the detector fails to score."""
    parts = [(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.uint8), np.zeros(0, np.uint8))]
    found: dict[int, Episode] = {}
    failure = None
    # Threads as in the agent. For sensors, more than one take longer to wake than a batch's products take.
    with threadpool_limits(None if kinds.of(monitor).is_slow else 1, "blas"):
        for outcome in outcomes:
            if outcome.failure and (outcome.reasons == Reason.DETECTOR_FAILED).any():
                raise UserError(f"the detector failed: {outcome.failure}")
            failure = failure or outcome.failure
            parts.append((outcome.times, outcome.scores, outcome.verdicts, outcome.reasons))
            found |= {id(episode): episode for episode in outcome.episodes}
    in_order = sorted(found.values(), key=lambda episode: (episode.started, episode.summary))
    return Replay(Scores(*map(np.concatenate, zip(*parts, strict=True))), in_order, explain_failure=failure)
