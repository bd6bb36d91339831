"""Fits, scores and injects defects for a camera."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from offnominal_agent.clock import now
from offnominal_agent.core.frame import Frame
from offnominal_agent.core.model import FOREVER, Layout, Model, ModeModel
from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.errors import UserError
from offnominal_agent.files.image_folders import ImageFolder
from offnominal_agent.kinds.frames.pipeline import in_batches
from offnominal_agent.kinds.histories import History
from offnominal_agent.store import frames
from offnominal_agent.store.database import Database
from offnominal_agent.text import as_text, listed, printable
from offnominal_detectors.contract import Options, Progress
from offnominal_training import offline
from offnominal_training.calibration.calibrate import FRAMES_HELD_OUT, Budget, findings
from offnominal_training.data.learnable import doubted_spans, trusted_frames
from offnominal_training.data.retained_data import Reference
from offnominal_training.data.segments import Segment
from offnominal_training.data.subsample import Decimator, NoHistory
from offnominal_training.data.time_ranges import Selection
from offnominal_training.kinds.frames import injection
from offnominal_training.kinds.frames.files import backtest_frames
from offnominal_training.kinds.frames.frame_dataset import collect
from offnominal_training.kinds.trainer import (
    BacktestFile,
    BacktestRun,
    Predictor,
    Recorded,
    Refit,
    ScoredFile,
    Trainer,
    Trials,
)
from offnominal_training.offline import Replay
from offnominal_training.progress import counted

MOST_FRAMES = 5000
MOST_FRAME_BYTES = 2**29
"""Of the reference period, which is stored as it came."""
MOST_RETRAINED = 400
"""Each of the history, and all labelled episodes together, is thinned to about so many frames."""
_NO_CHANNELS = Layout(
    channels=(),
    rule="rows",
    period=SECOND,
    silence=FOREVER,
    hold=np.zeros(0),
    stuck_after=np.zeros(0),
    usual=np.zeros((2, 0)),
)


class FrameTrainer(Trainer):
    shares = 0.005, 0.05

    def _detectors(self) -> dict[str, Options]:
        """A plug-in need not know the option `device`, so it is passed only where the user has chosen one."""
        device = {} if self.monitor.device == "auto" else {"device": self.monitor.device}
        return {name: {**device, **options} for name, options in super()._detectors().items()}

    def read_file(self, source: History, selection: Selection, progress: Progress) -> Reference:
        return _reference(self._open(source), selection, self.notes)

    def _open(self, source: History) -> ImageFolder:
        assert isinstance(source, Path)
        folder = ImageFolder(source)
        self.notes += folder.notes
        return folder

    def read_recorded(self, database: Database, selection: Selection, progress: Progress) -> Reference:
        if selection.purpose == "fit":
            return _reference(
                frames.read(database, self.name, trusted_frames(database, self.name)), selection, self.notes
            )
        skip = [*selection.skip, *doubted_spans(database, self.name, selection.purpose)]
        return _reference(frames.read(database, self.name), replace(selection, skip=skip), self.notes)

    def fit(self, reference: Reference, progress: Progress) -> Model:
        return self._fit(reference.frames, self.budget(SECOND), progress)

    def _fit(self, normal: list[Frame], budget: Budget, progress: Progress) -> Model:
        """Faulty and repeated frames are left out, and named in the report."""
        # Frames are kept too far apart to show a video's episodes, so each counts as one.
        dataset, budget = collect(self.monitor, normal), replace(budget, episodes=False)
        fitted = self._calibrate(dataset.pixels, np.arange(len(dataset.pixels)), budget, progress)
        self.notes += [*dataset.notes, *findings("", fitted, budget, SECOND, None)]
        if suspects := [name for first, last in fitted.suspect for name in dataset.names[first : last + 1]]:
            self.notes.append(
                f"These frames do not look normal, and did not set the limits: {listed(suspects)}."
            )
        modes = [ModeModel(members=fitted.members, limits=fitted.limits, other_budgets=fitted.other_budgets)]
        return self._assemble(_NO_CHANNELS, modes, np.array(dataset.times), view=dataset.view)

    def describe(self, model: Model) -> list[str]:
        return [f"Learned from {model.report.steps:,} frames."]

    def score_file(self, model: Model, source: History) -> ScoredFile:
        folder = self._open(source)
        names = [as_text(printable(each)) for each in folder.paths]
        return ScoredFile(self._run(self._load(model), folder).steps, names)

    def open_backtest(self, model: Model, source: History, column: str | None, guess: bool) -> BacktestFile:
        if column:
            raise UserError(
                "--labels needs a table. Use --fault, or put normal images in a folder named `good`."
            )
        folder = self._open(source)
        return BacktestFile(folder, len(folder), images=folder.paths)

    def run_backtest(self, models: Sequence[Model], file: BacktestFile, progress: Progress) -> BacktestRun:
        every = counted(file.history, file.length, progress, lambda _: 1)
        return backtest_frames(self.kind, [self._load(model) for model in models], every)

    def _run(self, loaded: LoadedModel, every: Iterable[Frame]) -> Replay:
        pipeline = self.kind.pipeline(explains=False)
        pipeline.use(loaded)
        return offline.run(pipeline, every)

    def reference_steps(self, reference: Reference, current: Model) -> tuple[Segment, int]:
        size = max(len(frame.body) for frame in reference.frames) + 1
        return Segment.of_frames(reference.frames), min(MOST_RETRAINED, MOST_FRAME_BYTES // 2 // size)

    def recorded_steps(self, database: Database, current: Model, progress: Progress) -> Recorded:
        return (
            (segment, segment.times)
            for segment in map(Segment.of_frames, in_batches(frames.read(database, self.name)))
        )

    def refit(self, task: Refit, progress: Progress) -> Model:
        # The last frames only set the limits. So labelled ones go first, and each history gives its latest.
        fitted = [frame for segment in task.normal for frame in segment.frames]
        held = []
        for segment in task.history:
            cut = round(len(segment) * (1 - FRAMES_HELD_OUT))
            fitted += segment.frames[:cut]
            held += segment.frames[cut:]
        return self._fit(fitted + held, task.budget, progress)

    def predictor(self, model: Model, *, adapts: bool = False) -> Predictor:
        loaded = self._load(model)
        return lambda segment: self._run(loaded, segment.frames).steps.verdicts

    def trials(self, normal: Segment, reference_model: Model) -> Trials | None:
        return injection.defects(normal, self.predictor(reference_model), self.monitor.roi)


def _reference(every: Iterable[Frame], selection: Selection, notes: list[str]) -> Reference:
    kept: Decimator[Frame] = Decimator()
    last = 0
    for frame in every:
        if selection.allows(np.array([frame.time]))[0]:
            last = max(last, frame.time)
            if kept.wants_next():
                kept.keep(frame, max(1 / MOST_FRAMES, len(frame.body) / MOST_FRAME_BYTES))
    if not kept.items:
        raise NoHistory(
            "it has no history. Name an image folder with `history`, or let `offnominal run` record."
        )
    if kept.stride > 1:
        notes.append(f"Read one frame in {kept.stride}, spread over all of them.")
    return Reference(created=now(), last=last, frames=kept.items)


TRAINER = FrameTrainer
