"""Runs a file through the pipeline, as the daemon would have run it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.decide import Codes, Reason
from offnominal_agent.core.episode import Episode
from offnominal_agent.core.model import Model
from offnominal_agent.core.pipeline import Outcome, Pipeline, marker
from offnominal_agent.core.samples import Flag, Samples, Times
from offnominal_agent.core.scoring import Judge
from offnominal_agent.core.streaks import latest
from offnominal_agent.errors import UserError
from offnominal_detectors.contract import Array, Floats


@dataclass(frozen=True, slots=True)
class Scored:
    times: Times
    scores: Floats
    verdicts: Codes
    reasons: Codes

    def take(self, at: Array) -> "Scored":
        return Scored(self.times[at], self.scores[at], self.verdicts[at], self.reasons[at])


@dataclass(frozen=True, slots=True)
class Run:
    steps: Scored
    episodes: list[Episode]
    row_times: Times
    repeated: Array

    def rows(self) -> Scored:
        """Each row of a history in time order, with the latest step that uses no later row."""
        times, steps = self.row_times, self.steps
        # Rows that share a time each have a step of their own, except for the repeats among them.
        taken = np.cumsum(~self.repeated)
        rank = taken - taken[latest(np.diff(times, prepend=times[0]) != 0)]
        at = np.minimum(
            np.searchsorted(steps.times, times) + rank, np.searchsorted(steps.times, times, "right") - 1
        )
        # Index -1, for a row before the first step, picks the entry that is appended here.
        return Scored(
            times,
            np.append(steps.scores, np.nan)[at],
            np.append(steps.verdicts, np.uint8(0))[at],
            np.append(steps.reasons, np.uint8(Reason.WARMING_UP))[at],
        )


def run(monitor: Monitor, model: Model, history: Iterable[Samples], *, episodes: bool = True) -> Run:
    """Without `episodes`, nothing is explained, which is quicker."""
    pipeline = Pipeline(monitor, episodes=episodes)
    try:
        pipeline.use(Judge(monitor, model))
    except ValueError as error:
        raise UserError(str(error)) from error
    found: dict[int, Episode] = {}
    steps, rows = [], []
    for times, outcome in outcomes(pipeline, history):
        if outcome.failure:
            raise UserError(f"the detector failed: {outcome.failure}")
        found |= {id(episode): episode for episode in outcome.episodes}
        steps.append((outcome.times, outcome.scores, outcome.verdicts, outcome.reasons))
        rows.append((times, outcome.repeated[: len(times)]))
    if not steps:
        raise UserError("there are no rows to score.")
    scored = Scored(*map(np.concatenate, zip(*steps, strict=True)))
    in_order = sorted(found.values(), key=lambda episode: (episode.started, episode.summary))
    return Run(scored, in_order, *map(np.concatenate, zip(*rows, strict=True)))


def outcomes(pipeline: Pipeline, history: Iterable[Samples]) -> Iterator[tuple[Times, Outcome]]:
    end = None
    for chunk in history:
        for batch in chunk.batches():
            end = int(batch.times[-1]) + 1
            yield batch.times.copy(), pipeline.feed(batch)
    if end is not None:
        yield np.zeros(0, np.int64), pipeline.feed(marker(end, end, Flag.TICK))
