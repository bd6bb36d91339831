"""Opens what is to be back-tested, and works out the result once it has been replayed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from offnominal_agent import kinds
from offnominal_agent.config import Monitor
from offnominal_agent.core.episodes.episode import UNEXPLAINED
from offnominal_agent.core.limits import REASON_NAMES
from offnominal_agent.core.model import Model
from offnominal_agent.errors import UserError
from offnominal_detectors.contract import Array
from offnominal_training.backtest.metrics import (
    DetectionMetrics,
    EpisodeSpans,
    KnownFault,
    faults_in,
    metrics_for,
)
from offnominal_training.data import ground_truth
from offnominal_training.data.time_ranges import parse_span, within
from offnominal_training.executor import Job
from offnominal_training.kinds import trainer_for
from offnominal_training.kinds.trainer import BacktestFile
from offnominal_training.offline import Replay


@dataclass(frozen=True, slots=True)
class Request:
    name: str
    monitor: Monitor
    model: Model
    path: Path
    column: str | None = None
    faults: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Backtest:
    request: Request
    replay: Replay
    episodes: EpisodeSpans
    notes: list[str]
    images: list[Path]
    truth: Array | None = None
    truth_from: str | None = None
    faults: Sequence[KnownFault] = ()
    metrics: DetectionMetrics | None = None

    @property
    def unscored(self) -> dict[str, int]:
        """Counts of steps, by reason."""
        counts = np.bincount(self.replay.steps.reasons).tolist()
        return {REASON_NAMES[reason]: count for reason, count in enumerate(counts) if reason and count}

    def why(self, episode: int) -> str:
        """The leading channel at an episode's peak."""
        steps, first = self.replay.steps, self.episodes.first[episode]
        peak = first + np.nanargmax(steps.scores[first : self.episodes.last[episode] + 1])
        driver = self.replay.drivers.get(int(steps.times[peak]))
        return driver.summary if driver else UNEXPLAINED


def prepare(request: Request, *, travels: bool) -> Job[Backtest]:
    """History is streamed, unless it `travels` to another machine."""
    monitor, model = request.monitor, request.model
    spans = [parse_span(text, monitor) for text in request.faults]
    trainer = trainer_for(monitor, request.name)
    file = trainer.open_backtest(model, request.path, request.column, guess=not spans)
    file = replace(file, history=list(file.history)) if travels else file
    return Job(
        partial(trainer.run_backtest, model, file), partial(_conclude, request, spans, file, trainer.notes)
    )


def _conclude(
    request: Request, spans: list[tuple[int, int]], file: BacktestFile, notes: list[str], replay: Replay
) -> Backtest:
    monitor, model, steps, kind = request.monitor, request.model, replay.steps, kinds.of(request.monitor)
    images, timed = file.images, file.timed
    seen = int(((steps.times >= model.report.first) & (steps.times <= model.report.last)).sum())
    if seen and timed:
        notes = [*notes, f"{seen:,} steps lie in the period that the model learned from, which flatters it."]
    if replay.explain_failure:
        notes = [*notes, f"The detector failed to explain its scores: {replay.explain_failure}"]
    result = Backtest(
        request,
        replay,
        EpisodeSpans.of(kind.episode_rule(model.layout.period), steps.verdicts),
        notes,
        images,
    )

    known: dict[str, Array] = {}
    if replay.labels is not None:
        known[f'column "{file.column}"'] = replay.labels
    if images and (by_folder := ground_truth.faulty_images(images)) is not None:
        known["folder names"] = by_folder
    for text, span in zip(request.faults, spans, strict=True):
        if not within(steps.times, [span]).any():
            raise UserError(
                f'{request.path} has nothing in the range "{text}". Check the date and `timezone`.'
            )
    if spans:
        known["the times given"] = within(steps.times, spans)
    if not known:
        return result
    faulty = np.logical_or.reduce(list(known.values()))
    faults = faults_in(kind, steps, faulty, model.layout.period)
    metrics = metrics_for(model, steps, result.episodes, faulty, faults, timed=timed or bool(monitor.period))
    return replace(result, truth=faulty, truth_from=" and ".join(known), faults=faults, metrics=metrics)
