"""Runs history through a model once, and keeps only what a report shows. It can run on any machine."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.episodes.episode import Driver, Episode
from offnominal_agent.core.frame import Frame
from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.model import Model
from offnominal_agent.core.samples import ABSENT, Samples, Times
from offnominal_agent.core.scoring import LoadedModel, ScoreBuffer
from offnominal_agent.errors import UserError, as_user_error
from offnominal_agent.kinds.sensors.pipeline import SensorPipeline
from offnominal_detectors.contract import Array, Progress
from offnominal_training import offline
from offnominal_training.data import ground_truth
from offnominal_training.kinds.frames import score_frames
from offnominal_training.offline import Scores

OUTLINE_POINTS = 1500
EXPLAINED_IN_A_BATCH = 64


@dataclass(frozen=True, slots=True)
class Replay:
    steps: Scores
    labels: Array | None = None
    """For each step, whether the label column calls it faulty."""
    conditions: list[Episode] = field(default_factory=list)
    """Episodes of instruments and unknown modes."""
    drivers: dict[int, Driver] = field(default_factory=dict)
    """By time, for the worst steps."""
    outline: tuple[Times, Array] | None = None
    """The lowest and highest reading of each channel, in each short stretch."""


class _PeakJudge(LoadedModel):
    """Explains only the peaks of the worst excursions. Every flagged step would take far longer."""

    def __init__(self, monitor: Monitor, model: Model) -> None:
        super().__init__(monitor, model)
        self.drivers: dict[int, Driver] = {}

    def score(self, track: ScoreBuffer, at: Array) -> None:
        super().score(track, at)
        flagged = at[track.verdicts[at] >= Verdict.REVIEW]
        worst_first = np.argsort(-track.scores[flagged], kind="stable")
        run = np.cumsum(np.diff(flagged, prepend=-2) > 1)
        firsts = np.sort(np.unique(run[worst_first], return_index=True)[1])
        peaks = np.sort(flagged[worst_first[firsts[:EXPLAINED_IN_A_BATCH]]])
        for step, blame, expected in zip(peaks, *self.explain(track, peaks), strict=True):
            top = int(blame.argmax())
            self.drivers[int(track.times[step])] = Driver(
                self.model.layout.channels[top], float(blame[top]), track.values[step, top], expected[top]
            )


def replay_samples(
    monitor: Monitor,
    model: Model,
    chunks: Iterable[Samples],
    rows: int,
    column: str | None,
    progress: Progress,
) -> Replay:
    with as_user_error():
        judge = _PeakJudge(monitor, model)
    outline, labels, row_times = [], [], []

    def noted() -> Iterable[Samples]:
        done = 0
        for chunk in chunks:
            outline.append(_outline(chunk, model.layout.channels, rows // OUTLINE_POINTS + 1))
            if column:
                labels.append(ground_truth.readings(chunk, column))
                row_times.append(chunk.times)
            yield chunk
            done += len(chunk)
            progress(min(done / rows, 1))

    pipeline = SensorPipeline(monitor, episodes=False)
    pipeline.use(judge)
    parts = []
    conditions: dict[int, Episode] = {}
    for _, outcome in offline.outcomes(pipeline, noted()):
        parts.append((outcome.times, outcome.scores, outcome.verdicts, outcome.reasons))
        conditions |= {id(episode): episode for episode in outcome.episodes}
    steps = Scores(*map(np.concatenate, zip(*parts, strict=True)))
    if not len(steps.times):
        raise UserError("there are no rows to score.")
    faulty = (
        _for_steps(ground_truth.faulty_rows(np.concatenate(labels)), np.concatenate(row_times), steps)
        if column
        else None
    )
    times, extremes = map(np.concatenate, zip(*outline, strict=True))
    return Replay(steps, faulty, list(conditions.values()), judge.drivers, (times, extremes))


def replay_frames(
    monitor: Monitor, model: Model, frames: Iterable[Frame], count: int, progress: Progress
) -> Replay:
    def counted() -> Iterable[Frame]:
        for done, frame in enumerate(frames):
            progress(done / count)
            yield frame

    return Replay(score_frames(monitor, model, counted()))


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
