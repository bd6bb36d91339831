"""Fits, scores and injects defects for a camera."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from offnominal_agent.core.frame import Frame
from offnominal_agent.core.model import FOREVER, Layout, Model
from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.core.timestamps import iso
from offnominal_agent.errors import UserError
from offnominal_agent.files.image_folders import ImageFolder
from offnominal_agent.kinds.frames.pipeline import in_batches
from offnominal_agent.kinds.histories import History
from offnominal_agent.store import frames
from offnominal_agent.store.database import Database
from offnominal_agent.text import as_text, listed, printable
from offnominal_detectors import registry
from offnominal_detectors.contract import Options, Progress, portion
from offnominal_training import offline
from offnominal_training.calibration.calibrate import Budget, needed
from offnominal_training.data.learnable import doubted_spans, trusted_frames
from offnominal_training.data.retained_data import Reference
from offnominal_training.data.segments import Segment
from offnominal_training.data.time_ranges import Selection
from offnominal_training.kinds.frames import injection
from offnominal_training.kinds.frames.files import backtest_frames
from offnominal_training.kinds.frames.frame_dataset import TooFewFrames
from offnominal_training.kinds.frames.products import Product, by_product, fit_product
from offnominal_training.kinds.frames.reference import MOST_FRAME_BYTES, drawn_reference
from offnominal_training.kinds.trainer import (
    BacktestFile,
    BacktestRun,
    Predictor,
    Recorded,
    Refit,
    ScoredFile,
    Trainer,
    Trials,
    check_mode_count,
)
from offnominal_training.offline import Replay
from offnominal_training.progress import counted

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

    @property
    def learns_faults(self) -> bool:
        return any(registry.find(name).learns_faults for name in self.monitor.detectors)

    def read_file(self, source: History, selection: Selection, progress: Progress) -> Reference:
        return drawn_reference(self._open(source), selection, self.monitor, self.notes)

    def _open(self, source: History, model: Model | None = None) -> ImageFolder:
        assert isinstance(source, Path)
        known = model.modes if model else ()
        folder = ImageFolder(source, known if self.monitor.mode else None)
        self.notes += folder.notes
        return folder

    def read_recorded(self, database: Database, selection: Selection, progress: Progress) -> Reference:
        if selection.purpose == "fit":
            recorded = frames.read(database, self.name, trusted_frames(database, self.name))
        else:
            recorded = frames.read(database, self.name)
            skip = [*selection.skip, *doubted_spans(database, self.name, selection.purpose)]
            selection = replace(selection, skip=skip)
        return drawn_reference(recorded, selection, self.monitor, self.notes)

    def fit(self, reference: Reference, progress: Progress) -> Model:
        return self._fit(Product(reference.frames), self.budget(SECOND), progress)

    def _fit(self, every: Product, budget: Budget, progress: Progress) -> Model:
        products = self._named_products(every)
        # Frames are kept too far apart to show a video's episodes, so each counts as one.
        budget = replace(budget, episodes=False)
        fitted, thin = [], []
        for number, (mode, product) in enumerate(products.items()):
            share_done = portion(progress, number, len(products))
            title = f'Product "{printable(product.normal[0].mode)}": ' if self.monitor.mode else ""
            try:
                fitted.append(fit_product(self.kind, self._detectors(), mode, product, budget, share_done))
            except TooFewFrames as error:
                thin.append(f"{title}{error}")
            else:
                learned = [f"learned from {len(fitted[-1].times):,} frames."] * bool(title)
                self.notes += [title + note for note in (*learned, *fitted[-1].notes)]
        if not fitted:
            raise UserError(" ".join(thin[:3]))
        self.notes += [f"{each} Until then its frames are unknown." for each in thin]

        modes, times = [each.model for each in fitted], np.concatenate([each.times for each in fitted])
        if self.monitor.mode:
            return self._assemble(_NO_CHANNELS, modes, times)
        return self._assemble(_NO_CHANNELS, [structs.replace(modes[0], view=None)], times, view=modes[0].view)

    def _named_products(self, every: Product) -> dict[float, Product]:
        products = by_product(self.monitor, every)
        named = {mode: product for mode, product in products.items() if mode is not None}
        if not named:
            raise UserError(
                f'mode is "{self.monitor.mode}", but no frame has a product. Put each product\'s images in a'
                " subfolder, named as the messages name it. Or remove `history`, and record frames that"
                " carry that field."
            )
        check_mode_count(self.monitor, len(named))
        if nameless := products.get(None):
            names = [frame.name or iso(frame.time) for frame in nameless.normal]
            self.notes.append(f"Left out {len(names):,} that name no product: {listed(names)}.")
        return named

    def describe(self, model: Model) -> list[str]:
        return [f"Learned from {model.report.steps:,} frames."]

    def score_file(self, model: Model, source: History) -> ScoredFile:
        folder = self._open(source, model)
        names = [as_text(printable(each)) for each in folder.paths]
        return ScoredFile(self._run(self._load(model), folder).steps, names)

    def open_backtest(self, model: Model, source: History, column: str | None, guess: bool) -> BacktestFile:
        if column:
            raise UserError(
                "--labels needs a table. Use --fault, or put normal images in a folder named `good`."
            )
        folder = self._open(source, model)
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
        history, labelled = (
            [frame for each in segments for frame in each.frames] for segments in (task.history, task.normal)
        )
        faults = self._worst_frames(task.current, task.faults) if task.faults and self.learns_faults else []
        return self._fit(Product(history, labelled, faults), task.budget, progress)

    def _worst_frames(self, model: Model, episodes: Sequence[Segment]) -> list[Frame]:
        """One of each episode, which may also hold good frames from the same moment."""
        loaded = self._load(model)
        return [
            each.frames[np.nan_to_num(self._run(loaded, each.frames).steps.scores, nan=-np.inf).argmax()]
            if len(each) > 1
            else each.frames[0]
            for each in episodes
            if len(each)
        ]

    def can_learn(self, segment: Segment, current: Model) -> bool:
        """A new product needs a history's worth of frames."""
        new = sum(not current.view_for(frame) for frame in segment.frames)
        return new == 0 or new >= needed("frames", 1)

    def predictor(self, model: Model, *, adapts: bool = False) -> Predictor:
        loaded = self._load(model)
        return lambda segment: self._run(loaded, segment.frames).steps.verdicts

    def trials(self, normal: Segment, reference_model: Model) -> Trials | None:
        return injection.defects(normal, self.predictor(reference_model), self.monitor.roi)


TRAINER = FrameTrainer
