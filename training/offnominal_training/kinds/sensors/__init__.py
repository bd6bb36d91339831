"""What the kinds share whose data are rows of readings."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec import structs

from offnominal_agent.clock import now
from offnominal_agent.config import Duration
from offnominal_agent.core.adaptation.drift import DriftModel
from offnominal_agent.core.channel_names import label_column
from offnominal_agent.core.dedup import Deduplicator
from offnominal_agent.core.episodes.faults import mode_name
from offnominal_agent.core.late_rows import LateRows
from offnominal_agent.core.limits import Codes
from offnominal_agent.core.mismatches import missing_channels, too_slow
from offnominal_agent.core.model import FOREVER, Layout, Model, ModeModel
from offnominal_agent.core.run_lengths import steps_in
from offnominal_agent.core.samples import ABSENT, SECOND, Flag, Samples
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.core.steps import Stepper, Steps
from offnominal_agent.core.timestamps import iso_seconds
from offnominal_agent.core.words import WithLabelColumn
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables import Table
from offnominal_agent.kinds.histories import History, opened
from offnominal_agent.kinds.sensors import Sensors
from offnominal_agent.kinds.sensors.pipeline import SensorPipeline
from offnominal_agent.store import history
from offnominal_agent.store.database import Database
from offnominal_agent.text import listed
from offnominal_detectors import registry
from offnominal_detectors.contract import Array, Progress, portion
from offnominal_detectors.ensemble import MaxEnsemble
from offnominal_training import offline
from offnominal_training.calibration.calibrate import Budget, findings, needed
from offnominal_training.data.ground_truth import has_normal_rows
from offnominal_training.data.learnable import doubted_spans
from offnominal_training.data.oversample import interleave
from offnominal_training.data.retained_data import Reference
from offnominal_training.data.segments import BlockSampler, Segment, joined
from offnominal_training.data.subsample import most_for, thinned
from offnominal_training.data.time_ranges import Selection, within
from offnominal_training.kinds.sensors import injection
from offnominal_training.kinds.sensors.conditions import enough, with_trusted
from offnominal_training.kinds.sensors.drift import fit_drift
from offnominal_training.kinds.sensors.files import backtest_samples, score_rows
from offnominal_training.kinds.sensors.modes import ModeData, padding_factors
from offnominal_training.kinds.sensors.schema_inference import infer_layout, with_channel_stats
from offnominal_training.kinds.sensors.size_limits import check_count, check_window, count_steps
from offnominal_training.kinds.sensors.usable import (
    TrainingSet,
    learnable_modes,
    too_little,
    usable_steps,
)
from offnominal_training.kinds.trainer import (
    BacktestFile,
    BacktestRun,
    Predictor,
    Recorded,
    Refit,
    ScoredFile,
    Trainer,
    Trials,
    Wear,
    check_mode_count,
)
from offnominal_training.progress import counted

WARM_UP = 320 * SECOND
"""Slower data does not wait for a whole window after each start."""
ALARMING_DAYS = 4
"""Of any 14, for each false alarm a week in the budget."""
_USUAL_WINDOW = 32
MOST_STEPS = 200_000
MOST_VALUES = 4_000_000
"""For retraining, each of the reference, the history and the labelled episodes is thinned to about these."""


class SensorTrainer(Trainer):
    kind: Sensors

    def __init__(self, kind: Sensors, name: str) -> None:
        super().__init__(kind, name)
        self._words: dict[float, str] = {}
        """The names of the modes that it has come across."""
        self._units: dict[str, str] = {}
        """Those of the history file, where one was read."""
        self._sources: dict[str, dict[str, str]] = {}
        self._suspect: list[tuple[int, int]] = []
        """The times of the stretches that the fit under way has left out."""

    def read_file(self, source: History, selection: Selection, progress: Progress) -> Reference:
        file = opened(self.kind, source)
        file.check_loss()
        self.notes += file.notes
        self._units = {channel: file.units.get(channel, "") for channel in file.channels}
        self._sources = file.sources
        chunks = (chunk.samples for chunk in file.chunks())
        return _reference(selection.cut(counted(chunks, file.rows, progress, len)), self.notes)

    def read_recorded(self, database: Database, selection: Selection, progress: Progress) -> Reference:
        if not (rows := history.rows(database, self.name)):
            raise UserError(
                "it has no history. Name a file with `history`, or let `offnominal run` record first."
            )
        if doubted := doubted_spans(database, self.name, selection.purpose):
            self.notes.append(f"Left out {len(doubted)} episodes that nobody has labelled normal.")
        chunks = counted(history.read_live(database, self.name, selection.use or None), rows, progress, len)
        return _reference(Selection(selection.use, [*selection.skip, *doubted]).cut(chunks), self.notes)

    def fit(self, reference: Reference, progress: Progress) -> Model:
        samples, inputs = reference.samples, self.kind.inputs()
        assert samples is not None
        samples, self._words = samples.take(~Deduplicator().repeats(samples)), samples.words
        layout = self._infer_layout(samples)
        steps, window = self._steps_to_fit(samples, layout), 1
        if inputs == "windows":
            running, seconds = int((steps.reasons == 0).sum()), layout.period / SECOND
            window = max(
                registry.find(name).window_at(options, running, seconds)
                for name, options in self._detectors().items()
            )
        least_age = min(steps_in(WARM_UP, layout.period, 2, window), window)
        check_window(window, len(layout.watched), int((steps.ages == 1).sum()) if least_age < window else 0)
        usable = usable_steps(self.kind, steps, window, least_age, layout.period)
        counts = np.unique(steps.modes[usable], return_counts=True)[1]
        check_mode_count(self.monitor, len(counts))
        sets = {
            mode: TrainingSet(
                steps.times, steps.values, steps.ages, np.flatnonzero(usable & (steps.modes == mode))
            )
            for mode in learnable_modes(self.kind, steps.modes[usable], window, self._words, self.notes)
        }
        if not sets:
            raise UserError(
                too_little(layout, steps, int(counts.max(initial=0)), needed(inputs, window), window)
            )
        modes = self._fit_modes(sets, layout, (window, least_age), self.budget(layout.period), progress)
        used = steps.times[np.concatenate([each.ends for each in sets.values()])]
        every = _segment(steps)
        drift = self._fit_drift(layout, modes, [every.rows(usable)])
        layout = with_trusted(with_channel_stats(layout, steps), modes)
        return self._assemble(
            layout,
            modes,
            used,
            window=window,
            warm_up=least_age,
            drift=drift,
            units=self._units,
            sources=self._sources,
        )

    def _infer_layout(self, samples: Samples) -> Layout:
        return infer_layout(self.kind, samples, self.notes)

    def _steps_to_fit(self, samples: Samples, layout: Layout) -> Steps:
        """All of them, or blocks spread over all of them where a grid has far more steps than rows."""
        stepper, most = self.kind.stepper(layout), most_for(layout.width)
        has_grid = layout.rule == "grid" or (layout.rule == "series" and (samples.values == ABSENT).any())
        count = count_steps(self.monitor, samples, layout.period, layout.silence) if has_grid else 0
        if count <= 2 * most:
            return stepper.feed(samples)
        check_count(count, len(samples), layout.period)
        sampler, made = BlockSampler(layout.width, most, _USUAL_WINDOW), 0
        for steps in map(stepper.feed, _pieces(stepper, [samples])):
            sampler.add(_segment(steps), made, np.ones(len(steps.times), bool))
            made += len(steps.times)
        kept = sampler.segment()
        if len(kept) < made:
            self.notes.append(f"Kept {len(kept):,} of {made:,} steps, in blocks spread over all of them.")
        return kept.steps

    def _fit_modes(
        self,
        sets: dict[float, TrainingSet],
        layout: Layout,
        shape: tuple[int, int],
        budget: Budget,
        progress: Progress,
    ) -> list[ModeModel]:
        """`shape` is the window, and the least age of a step that is scored."""
        models, (window, least_age) = [], shape
        for number, (mode, steps) in enumerate(sets.items()):
            share_done = portion(progress, number, len(sets))
            data = ModeData(layout, steps)
            inputs = data.inputs(window if self.kind.inputs() == "windows" else None, pads=least_age < window)
            times = inputs.times
            order = times if steps.is_interleaved else None
            days = data.long_history(layout.period) if self.kind.is_continuous else None
            fit = self._calibrate(inputs.X, inputs.usable, budget, share_done, order, days)
            padding = (
                padding_factors(MaxEnsemble(fit.members), inputs, fit.typical) if least_age < window else None
            )
            models.append(data.model(mode, fit, padding))
            title = f'Mode "{mode_name(mode, self._words)}": ' if self.monitor.mode else ""
            self.notes += findings(title, fit, budget, layout.period, times)
            self._suspect += [(int(times[first]), int(times[last])) for first, last in fit.suspect]
        return models

    def _fit_drift(
        self, layout: Layout, modes: list[ModeModel], segments: list[Segment]
    ) -> DriftModel | None:
        """From the reference period and the labels alone, so that no slow wear can move it."""
        if not self.kind.is_continuous:
            return None
        suspect, self._suspect = [(first, last) for first, last in self._suspect if first <= last], []
        sound = [
            segments[0].rows(enough(np.arange(len(segments[0])), ~within(segments[0].times, suspect))),
            *segments[1:],
        ]
        weekly = self.monitor.false_alarms_per_week if self.budget(layout.period).episodes else 0
        return fit_drift(layout, modes, sound, math.ceil(ALARMING_DAYS * weekly))

    def describe(self, model: Model) -> list[str]:
        report, layout = model.report, model.layout
        span = f"from {iso_seconds(report.first)} to {iso_seconds(report.last)}"
        return [
            f"Learned from {report.steps:,} steps, {Duration(layout.period / SECOND)} apart, {span}.",
            f"{len(layout.channels)} channels: {listed(layout.channels, 20)}",
        ]

    def score_file(self, model: Model, source: History) -> ScoredFile:
        file, positions = self._open(self.kind, model, source), []

        def in_time_order() -> Iterator[Samples]:
            for chunk in file.chunks():
                positions.append(chunk.rows)
                yield chunk.samples

        rows = score_rows(self._pipeline(self._load(model)), in_time_order()).steps
        slow = len(rows.times) > 1 and too_slow(self.name, model, int(np.median(np.diff(rows.times))))
        self.notes += [f"{self.name}: {slow}"] if slow else []
        return ScoredFile(rows.take(np.argsort(np.concatenate(positions), kind="stable")))

    def open_backtest(self, model: Model, source: History, column: str | None, guess: bool) -> BacktestFile:
        file = self._open_labelled(model, source, column)
        taken = {name.casefold() for name in (*model.layout.channels, *self.monitor.context)}
        if guess and not column:
            column = label_column([name for name in file.channels if name.casefold() not in taken])
        if (
            guess
            and not column
            and (worded := label_column([name for name in file.columns if name not in file.channels]))
        ):
            if isinstance(source, Path) and has_normal_rows(
                labelled := self._open_labelled(model, source, worded), worded
            ):
                file, column = labelled, worded
            else:
                self.notes.append(f'If the column "{worded}" marks faults, name it with --labels.')
        self.notes += file.notes
        if column and column.casefold() in taken:
            self.notes.append(
                f'The model watches the label column "{column}". List it under `ignore`, and fit again.'
            )
        return BacktestFile((chunk.samples for chunk in file.chunks()), file.rows, file.timed, column)

    def run_backtest(self, models: Sequence[Model], file: BacktestFile, progress: Progress) -> BacktestRun:
        chunks = counted(file.history, file.length, progress, len)
        pipelines = [self._pipeline(self._load(model), explains=True) for model in models]
        return backtest_samples(pipelines, chunks, file.length, file.column)

    def _open_labelled(self, model: Model, source: History, column: str | None) -> Table:
        return self._open(type(self.kind)(WithLabelColumn.of(self.monitor, column)), model, source)

    def _open(self, kind: Sensors, model: Model, source: History) -> Table:
        file = opened(kind, source, model.units)
        where = source if isinstance(source, Path) else "the file"
        if problem := missing_channels(self.name, model, file.columns, where):
            raise UserError(problem)
        return file

    def _pipeline(self, loaded: LoadedModel, *, explains: bool = False) -> SensorPipeline:
        pipeline = self.kind.pipeline(explains=explains)
        pipeline.use(loaded)
        return pipeline

    def reference_steps(self, reference: Reference, current: Model) -> tuple[Segment, int]:
        assert reference.samples is not None
        width = current.layout.width
        most = min(MOST_STEPS, MOST_VALUES // width)
        sampler, first = BlockSampler(width, most, current.window), 0
        for steps, _ in self._steps([reference.samples], current):
            sampler.add(steps, first, steps.reasons == 0)
            first += len(steps)
        return sampler.segment(), most

    def recorded_steps(self, database: Database, current: Model, progress: Progress) -> Recorded:
        rows, chunks = history.rows(database, self.name), history.read(database, self.name)
        return self._steps(counted(chunks, rows, progress, len), current)

    def late_steps(self, database: Database, current: Model, span: tuple[int, int]) -> Recorded:
        rows = LateRows()
        for chunk in history.read(database, self.name, [span]):
            is_late = (chunk.flags & int(Flag.HISTORICAL) != 0) & within(chunk.times, [span])
            rows.add(chunk.take(is_late))
        return self._steps(rows.take_runs(FOREVER), current)

    def _steps(self, chunks: Iterable[Samples], model: Model) -> Recorded:
        """As a fit sees them: no sensor counts as stuck, and no condition as new."""
        never = np.full(len(model.layout.channels), FOREVER)
        layout = structs.replace(model.layout, stuck_after=never, trusted=None)
        stepper, dedup = self.kind.stepper(layout), Deduplicator()
        for batch in _pieces(stepper, chunks):
            self._words |= batch.words
            steps = stepper.feed(batch.take(~dedup.repeats(batch)))
            if len(steps.times):
                rows = np.searchsorted(np.maximum.accumulate(batch.times), steps.times)
                yield _segment(steps), batch.received[rows.clip(max=len(batch) - 1)]

    def can_learn(self, segment: Segment, current: Model) -> bool:
        return bool(((segment.ages >= current.window) & np.isfinite(segment.values).all(axis=1)).any())

    def refit(self, task: Refit, progress: Progress) -> Model:
        """It keeps the current model's layout."""
        current, window, segments = task.current, task.current.window, [joined(task.history), *task.normal]
        every, offsets = joined(segments), np.cumsum([0, *map(len, segments[:-1])])

        def usable(segment: Segment) -> Array:
            steps, period = segment.steps, current.layout.period
            return np.flatnonzero(usable_steps(self.kind, steps, window, current.least_age, period))

        sources = [offset + usable(segment) for offset, segment in zip(offsets, segments, strict=True)]
        ends, sets = np.concatenate(sources), {}
        for mode in learnable_modes(self.kind, every.modes[ends], window, self._words, self.notes):
            base, *labelled = (at[every.modes[at] == mode] for at in sources)
            mixed = every.windows_ending(interleave(base, [at for at in labelled if len(at)], window), window)
            kept = usable(mixed)
            # Most young windows here follow a cut, and are no true start.
            kept = (
                enough(kept, mixed.ages[kept] >= window)
                if current.least_age < window
                else np.flatnonzero(mixed.ages >= window)
            )
            sets[mode] = TrainingSet(
                mixed.times, mixed.values, mixed.ages, kept[mixed.modes[kept] == mode], True
            )
        if not sets:
            raise UserError("no mode has enough normal steps to learn from.")
        modes = self._fit_modes(sets, current.layout, (window, current.least_age), task.budget, progress)
        vouched = [each.rows(usable(each)) for each in (task.history[0], *task.normal)]
        drift = self._fit_drift(current.layout, modes, vouched)
        layout = with_trusted(with_channel_stats(current.layout, every.steps), modes)
        stuck_after = np.maximum(layout.stuck_after, current.layout.stuck_after)
        layout = structs.replace(layout, stuck_after=stuck_after)
        return self._assemble(
            layout,
            modes,
            every.times[ends],
            window=window,
            warm_up=current.warm_up,
            drift=drift,
            units=current.units,
            sources=current.sources,
        )

    def predictor(self, model: Model, *, adapts: bool = False) -> Predictor:
        loaded = self._load(model)

        def verdicts(segment: Segment) -> Codes:
            pipeline = self._pipeline(loaded)
            pipeline.adapts, pipeline.shows_changes = adapts, False
            return offline.collect(self.monitor, pipeline.score_in_batches(segment.steps)).steps.verdicts

        return verdicts

    def trials(self, normal: Segment, reference_model: Model) -> Trials | None:
        delay = self.kind.episode_rule(reference_model.layout.period).delay
        return injection.faults(delay, reference_model, normal)

    def wear(self, reference: Segment, history: Segment, reference_model: Model) -> Wear | None:
        delay = self.kind.episode_rule(reference_model.layout.period).delay
        return injection.wear(delay, reference_model, reference, history)


def _pieces(stepper: Stepper, chunks: Iterable[Samples]) -> Iterator[Samples]:
    for chunk in chunks:
        for batch in chunk.batches():
            yield from stepper.pieces(batch)


def _segment(steps: Steps) -> Segment:
    return Segment(steps.times, steps.values, steps.modes, steps.reasons, steps.ages)


def _reference(chunks: Iterable[Samples], notes: list[str]) -> Reference:
    samples = thinned(chunks, notes)
    return Reference(created=now(), last=int(samples.times.max()), samples=samples)
