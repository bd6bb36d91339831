"""Opens what is to be back-tested, and works out the result once it has been replayed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.limits import REASON_NAMES
from offnominal_agent.core.model import Model, missing_channels
from offnominal_agent.errors import UserError
from offnominal_agent.files.image_folders import ImageFolder
from offnominal_agent.files.sample_files import open_samples
from offnominal_detectors.contract import Array
from offnominal_training.backtest.episodes import EpisodeSpans
from offnominal_training.backtest.metrics import DetectionMetrics, KnownFault, faults_in, metrics_for
from offnominal_training.backtest.replay import Replay, replay_frames, replay_samples
from offnominal_training.data import ground_truth
from offnominal_training.data.time_ranges import parse_span, within
from offnominal_training.executor import Job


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
    figures: DetectionMetrics | None = None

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
        return driver.summary if driver else ""


def prepare(request: Request, *, travels: bool) -> Job[Backtest]:
    """History is streamed, unless it `travels` to another machine."""
    monitor, model = request.monitor, request.model
    spans = [parse_span(text, monitor) for text in request.faults]
    if request.column and monitor.kind in ("frames", "waveform"):
        raise UserError("--labels needs a table. Use --fault, or put normal images in a folder named `good`.")
    if monitor.kind == "frames":
        folder = ImageFolder(request.path)
        work = partial(replay_frames, monitor, model, list(folder) if travels else folder, len(folder))
        return Job(work, partial(_conclude, request, spans, folder.notes, folder.paths, None, False))

    table = open_samples(request.path, ground_truth.Labelled.of(monitor, request.column))
    if problem := missing_channels(request.name, model, table.columns, request.path):
        raise UserError(problem)
    taken = {name.casefold() for name in (*model.layout.channels, *monitor.context)}
    spare = {name.casefold(): name for name in table.channels if name.casefold() not in taken and not spans}
    column = request.column or next((spare[name] for name in ground_truth.OBVIOUS if name in spare), None)
    notes = list(table.notes)
    if column and column.casefold() in taken:
        notes.append(f'The model watches the label column "{column}". List it under `ignore`, and fit again.')
    chunks = (chunk.samples for chunk in table.chunks())
    work = partial(replay_samples, monitor, model, list(chunks) if travels else chunks, table.rows, column)
    return Job(work, partial(_conclude, request, spans, notes, [], column, getattr(table, "timed", True)))


def _conclude(
    request: Request,
    spans: list[tuple[int, int]],
    notes: list[str],
    images: list[Path],
    column: str | None,
    timed: bool,
    replay: Replay,
) -> Backtest:
    monitor, model, steps = request.monitor, request.model, replay.steps
    seen = int(((steps.times >= model.report.first) & (steps.times <= model.report.last)).sum())
    if seen and timed:
        notes = [*notes, f"{seen:,} steps lie in the period that the model learned from, which flatters it."]
    result = Backtest(request, replay, EpisodeSpans.of(monitor, steps.verdicts), notes, images)

    known: dict[str, Array] = {}
    if replay.labels is not None:
        known[f'column "{column}"'] = replay.labels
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
    faults = faults_in(monitor, steps, faulty)
    figures = metrics_for(model, steps, result.episodes, faulty, faults, timed=timed or bool(monitor.period))
    return replace(result, truth=faulty, truth_from=" and ".join(known), faults=faults, figures=figures)
