"""Runs a file through the pipeline, as the daemon would have run it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from offnominal_agent.config import Monitor
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.limits import Codes, Reason
from offnominal_agent.core.model import Model
from offnominal_agent.core.run_lengths import ffill_index
from offnominal_agent.core.samples import Flag, Samples, Times
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.errors import UserError, as_user_error
from offnominal_agent.kinds.sensors.pipeline import Outcome, SensorPipeline, marker
from offnominal_detectors.contract import Array, Floats


@dataclass(frozen=True, slots=True)
class Scores:
    times: Times
    scores: Floats
    verdicts: Codes
    reasons: Codes

    def take(self, at: Array) -> "Scores":
        return Scores(self.times[at], self.scores[at], self.verdicts[at], self.reasons[at])


@dataclass(frozen=True, slots=True)
class Run:
    steps: Scores
    episodes: list[Episode]
    row_times: Times
    repeated: Array

    def rows(self) -> Scores:
        """Each row of a history in time order, with the latest step that uses no later row."""
        times, steps = self.row_times, self.steps
        # Rows that share a time each have a step of their own, except for the repeats among them.
        taken = np.cumsum(~self.repeated)
        rank = taken - taken[ffill_index(np.diff(times, prepend=times[0]) != 0)]
        at = np.minimum(
            np.searchsorted(steps.times, times) + rank, np.searchsorted(steps.times, times, "right") - 1
        )
        # Index -1, for a row before the first step, picks the entry that is appended here.
        return Scores(
            times,
            np.append(steps.scores, np.nan)[at],
            np.append(steps.verdicts, np.uint8(0))[at],
            np.append(steps.reasons, np.uint8(Reason.WARMING_UP))[at],
        )


def run(monitor: Monitor, model: Model, history: Iterable[Samples], *, episodes: bool = True) -> Run:
    """Without `episodes`, nothing is explained, which is quicker."""
    pipeline = SensorPipeline(monitor, episodes=episodes)
    with as_user_error():
        pipeline.use(LoadedModel(monitor, model))
    found: dict[int, Episode] = {}
    steps, rows = [], []
    for times, outcome in outcomes(pipeline, history):
        found |= {id(episode): episode for episode in outcome.episodes}
        steps.append((outcome.times, outcome.scores, outcome.verdicts, outcome.reasons))
        rows.append((times, outcome.repeated[: len(times)]))
    if not steps:
        raise UserError("there are no rows to score.")
    scored = Scores(*map(np.concatenate, zip(*steps, strict=True)))
    in_order = sorted(found.values(), key=lambda episode: (episode.started, episode.summary))
    return Run(scored, in_order, *map(np.concatenate, zip(*rows, strict=True)))


def outcomes(pipeline: SensorPipeline, history: Iterable[Samples]) -> Iterator[tuple[Times, Outcome]]:
    """The times of each batch's rows, with its outcome. Raises UserError where the detector fails."""
    # One thread, as in the agent. More take longer to wake than a batch's products take.
    with threadpool_limits(1, "blas"):
        for times, batch in _batches(history):
            outcome = pipeline.feed(batch)
            if outcome.failure:
                raise UserError(f"the detector failed: {outcome.failure}")
            yield times, outcome


def _batches(history: Iterable[Samples]) -> Iterator[tuple[Times, Samples]]:
    end = None
    for chunk in history:
        for batch in chunk.batches():
            end = int(batch.times[-1]) + 1
            yield batch.times.copy(), batch
    if end is not None:
        yield np.zeros(0, np.int64), marker(end, end, Flag.TICK)
