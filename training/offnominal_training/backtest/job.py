"""Opens what is to be back-tested, and works out the result once it has been replayed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from offnominal_agent import kinds
from offnominal_agent.config import Monitor, asset_name
from offnominal_agent.core.limits import REASON_NAMES
from offnominal_agent.core.model import Model
from offnominal_agent.core.samples import Times
from offnominal_agent.errors import UserError
from offnominal_agent.kinds.histories import Histories
from offnominal_detectors.contract import Array
from offnominal_training.backtest.budgets import Budgets, why_no_others
from offnominal_training.backtest.metrics import Assessment, DetectionMetrics, assess
from offnominal_training.backtest.run import Run
from offnominal_training.backtest.truth import Truth
from offnominal_training.data import ground_truth
from offnominal_training.data.event_logs import EventLogs
from offnominal_training.data.events import Event
from offnominal_training.data.time_ranges import parse_span, within
from offnominal_training.executor import Job
from offnominal_training.kinds import trainer_for
from offnominal_training.kinds.trainer import BacktestFile, BacktestRun


@dataclass(frozen=True, slots=True)
class Request:
    name: str
    monitor: Monitor
    model: Model
    path: Path
    column: str | None = None
    faults: Sequence[str] = ()
    events: Path | None = None


@dataclass(frozen=True, slots=True)
class BudgetResult:
    setting: str
    value: float
    is_current: bool
    alarms: int
    metrics: DetectionMetrics


@dataclass(frozen=True, slots=True)
class Backtest:
    request: Request
    run: Run
    truth: Truth
    assessment: Assessment
    """Where no faults are known, it takes every step for normal."""
    budgets: list[BudgetResult]
    notes: list[str]
    images: list[Path]
    outline: tuple[Times, Array] | None

    @property
    def unscored(self) -> dict[str, int]:
        """Counts of steps, by reason."""
        counts = np.bincount(self.run.steps.reasons).tolist()
        return {REASON_NAMES[reason]: count for reason, count in enumerate(counts) if reason and count}


@dataclass(frozen=True, slots=True)
class _Opened:
    request: Request
    file: BacktestFile
    marks: dict[str, Array]
    spans: list[tuple[int, int]]
    events: list[Event]
    budgets: Budgets
    notes: list[str]


def prepare(request: Request, histories: Histories, logs: EventLogs, *, travels: bool) -> Job[Backtest]:
    """History is streamed, unless it `travels` to another machine."""
    monitor, model, asset = request.monitor, request.model, asset_name(request.name)
    trainer = trainer_for(monitor, request.name)
    spans = [parse_span(text, monitor) for text in request.faults]
    events = logs.of(request.events, asset, trainer.notes) if request.events else []
    given = bool(spans or request.events)
    file = trainer.open_backtest(
        model, histories.of(asset, trainer.notes, model.units), request.column, guess=not given
    )
    file = replace(file, history=list(file.history)) if travels else file
    by_folder = ground_truth.faulty_images(file.images) if file.images else None
    marks = {} if by_folder is None else {"folder names": by_folder}
    budgets = Budgets.of(trainer, model, compared=given or bool(file.column or marks))
    opened = _Opened(request, file, marks, spans, events, budgets, trainer.notes)
    return Job(partial(trainer.run_backtest, list(budgets.models.values()), file), partial(_conclude, opened))


def _conclude(opened: _Opened, done: BacktestRun) -> Backtest:
    request, file, budgets = opened.request, opened.file, opened.budgets
    runs = [
        Run(each.steps, each.episodes, at) for each, at in zip(done.replays, done.episode_steps, strict=True)
    ]
    truth = _truth(opened, done)
    timed = file.timed or bool(request.monitor.period)
    assessments = [assess(request.model, run, truth, timed=timed) for run in runs]
    compared = [
        BudgetResult(budgets.setting, value, run is runs[0], len(run.alarms), assessment.metrics)
        for value, run, assessment in zip(budgets.models, runs, assessments, strict=True)
    ]
    table = sorted(compared, key=lambda each: each.value) if len(compared) > 1 else []
    notes = _notes(opened, done, truth)
    return Backtest(request, runs[0], truth, assessments[0], table, notes, file.images, done.outline)


def _truth(opened: _Opened, done: BacktestRun) -> Truth:
    request, times, marks = opened.request, done.replays[0].steps.times, dict(opened.marks)
    if done.labels is not None:
        marks[f'column "{opened.file.column}"'] = done.labels
    for text, span in zip(request.faults, opened.spans, strict=True):
        if not within(times, [span]).any():
            raise UserError(
                f'{request.path} has nothing in the range "{text}". Check the date and `timezone`.'
            )
    if opened.spans:
        marks["the times given"] = within(times, opened.spans)
    if request.events:
        marks[request.events.name] = np.zeros(len(times), bool)
    in_runs = kinds.of(request.monitor).is_continuous
    return Truth.of(times, marks, opened.events, request.model.layout.period, in_runs=in_runs)


def _notes(opened: _Opened, done: BacktestRun, truth: Truth) -> list[str]:
    request, replay, notes = opened.request, done.replays[0], list(opened.notes)
    times, learned = replay.steps.times, request.model.report
    seen = int(((times >= learned.first) & (times <= learned.last)).sum())
    if seen and opened.file.timed:
        notes.append(f"{seen:,} steps lie in the period that the model learned from, which flatters it.")
    if done.labels is not None and done.labels.all():
        notes.append(
            f'"{opened.file.column}" marks no row as normal. Use 0, or a word such as ok, for those.'
        )
    if replay.explain_failure:
        notes.append(f"The detector failed to explain its scores: {replay.explain_failure}")
    if outside := len(opened.events) - len(truth.logged):
        count = f"{outside:,} of {len(opened.events):,}"
        notes.append(f"{request.events}: rows outside the time that was tested are not counted ({count}).")
    if truth.source and len(done.replays) == 1:
        notes.append(why_no_others(request.monitor))
    return notes
