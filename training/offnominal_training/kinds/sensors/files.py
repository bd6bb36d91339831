"""A file of samples through a model: a score for each row, or all that a back-test shows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from offnominal_agent.core.limits import Reason
from offnominal_agent.core.run_lengths import ffill_index
from offnominal_agent.core.samples import ABSENT, Samples, Times
from offnominal_agent.core.scoring import Scores
from offnominal_agent.errors import UserError
from offnominal_agent.kinds.sensors.outcome import SensorOutcome
from offnominal_agent.kinds.sensors.pipeline import SensorPipeline
from offnominal_detectors.contract import Array
from offnominal_training import offline
from offnominal_training.data import ground_truth
from offnominal_training.kinds.trainer import BacktestRun
from offnominal_training.offline import Collector, EpisodeSteps, Replay

OUTLINE_POINTS = 1500


def score_rows(pipeline: SensorPipeline, history: Iterable[Samples]) -> Replay:
    """For each row of a history in time order, the latest step that uses no later row."""
    rows = []
    unanswered = np.zeros(0, np.int64)

    def feed(batch: Samples) -> SensorOutcome:
        nonlocal unanswered
        outcome = pipeline.feed(batch)
        rows.append((batch.times.copy(), outcome.repeated))
        unanswered = np.concatenate([unanswered, batch.times])
        if len(outcome.times) > len(unanswered):
            outcome = _next_to(outcome, unanswered)
        if len(outcome.times):
            unanswered = unanswered[unanswered.searchsorted(outcome.times[-1]) :]
        return outcome

    replay = offline.run(pipeline, _in_pieces(pipeline, history), feed)
    if not rows:
        raise UserError("there are no rows to score.")
    # The last batch is the closing tick.
    times, repeated = map(np.concatenate, zip(*rows[:-1], strict=True))
    steps, taken = replay.steps, np.cumsum(~repeated)
    # Rows that share a time each have a step of their own, except for the repeats among them.
    rank = taken - taken[ffill_index(np.diff(times, prepend=times[0]) != 0)]
    at = np.minimum(
        np.searchsorted(steps.times, times) + rank, np.searchsorted(steps.times, times, "right") - 1
    )
    # Index -1, for a row before the first step, picks the entry that is appended here.
    scores = Scores(
        times,
        np.append(steps.scores, np.nan)[at],
        np.append(steps.verdicts, np.uint8(0))[at],
        np.append(steps.reasons, np.uint8(Reason.WARMING_UP))[at],
    )
    return replace(replay, steps=scores)


def _in_pieces(pipeline: SensorPipeline, history: Iterable[Samples]) -> Iterator[Samples]:
    """An outcome holds every step that its rows make, and on a grid one row may make thousands."""
    assert pipeline.loaded is not None
    stepper = pipeline.kind.stepper(pipeline.loaded.model.layout)
    for chunk in history:
        yield from stepper.pieces(chunk)


def _next_to(outcome: SensorOutcome, rows: Times) -> SensorOutcome:
    """Without the steps that no row can take, which on a grid may be nearly all of them."""
    times = outcome.times
    kept = np.append(rows.searchsorted(times[:-1]) < rows.searchsorted(times[1:], "right"), True)
    kept |= outcome.reasons == Reason.DETECTOR_FAILED
    outcome.times, outcome.scores = times[kept], outcome.scores[kept]
    outcome.verdicts, outcome.reasons = outcome.verdicts[kept], outcome.reasons[kept]
    return outcome


def backtest_samples(
    pipelines: list[SensorPipeline], chunks: Iterable[Samples], rows: int, column: str | None
) -> BacktestRun:
    first = pipelines[0]
    assert first.loaded is not None
    channels = first.loaded.model.layout.channels
    outline, labels, row_times = [], [], []

    def noted() -> Iterable[Samples]:
        for chunk in chunks:
            outline.append(_outline(chunk, channels, rows // OUTLINE_POINTS + 1))
            if column:
                labels.append(ground_truth.readings(chunk, column))
                row_times.append(chunk.times)
            yield chunk

    batches = first.batches(_in_pieces(first, noted()))
    outcomes = ([pipeline.feed(batch) for pipeline in pipelines] for batch in batches)
    replays = offline.collect_each(first.monitor, [Collector(lean=True) for _ in pipelines], outcomes)
    steps, faulty = replays[0].steps, None
    if not len(steps.times):
        raise UserError("there are no rows to score.")
    if column:
        faulty = _for_steps(
            ground_truth.faulty_rows(np.concatenate(labels)), np.concatenate(row_times), steps
        )
    times, extremes = map(np.concatenate, zip(*outline, strict=True))
    located = [EpisodeSteps.of(each.episodes, each.steps) for each in replays]
    return BacktestRun(replays, located, faulty, (times, extremes))


def _outline(chunk: Samples, channels: tuple[str, ...], stride: int) -> tuple[Times, Array]:
    values = chunk.columns(channels)
    values = np.where(values == ABSENT, np.nan, values)
    starts = np.arange(0, len(chunk), stride)
    extremes = np.stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)], axis=1)
    return np.repeat(chunk.times[starts], 2), extremes.reshape(-1, len(channels))


def _for_steps(faulty: Array, row_times: Times, steps: Scores) -> Array:
    """Rows that share a time keep their own labels, where each row is a step."""
    if np.array_equal(row_times, steps.times):
        return faulty
    latest_row: Array = faulty[(np.searchsorted(row_times, steps.times, "right") - 1).clip(0)]
    return latest_row
