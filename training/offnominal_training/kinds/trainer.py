"""What fitting, scoring, back-testing and retraining ask of a kind of monitor."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from offnominal_agent.config import Monitor
from offnominal_agent.core.limits import Codes
from offnominal_agent.core.model import FitReport, Layout, Model, ModeModel, shaping_settings
from offnominal_agent.core.samples import DAY, Times
from offnominal_agent.core.scoring import LoadedModel, Scores
from offnominal_agent.errors import UserError, as_user_error
from offnominal_agent.kinds.histories import History
from offnominal_agent.kinds.kind import Kind
from offnominal_agent.store.database import Database
from offnominal_detectors.contract import Array, Options, Progress
from offnominal_training.calibration.calibrate import Budget, Calibration, LongHistory, calibrate
from offnominal_training.data.retained_data import Reference
from offnominal_training.data.segments import Segment
from offnominal_training.data.time_ranges import Selection
from offnominal_training.offline import EpisodeSteps, Replay

MOST_MODES = 32
Recorded = Iterator[tuple[Segment, Times]]
"""Steps, and when this box received each."""
Predictor = Callable[[Segment], Codes]
"""A model's verdict on each step of a segment."""


@dataclass(frozen=True, slots=True)
class Trials:
    """Stretches of equal length, end to end: as they were recorded, and with a made-up fault in each."""

    clean: Segment
    faulty: Segment
    marked: Array
    """For each trial, whether its fault is one of the larger ones."""


@dataclass(frozen=True, slots=True)
class Wear:
    """For each way to wear, as many trials as for the next, from slight to gross, end to end."""

    worn: Segment
    ways: list[str]
    length: int
    """Of a trial."""
    growth: float
    """How many times further wear goes unseen, for each trial that is missed."""


@dataclass(frozen=True, slots=True)
class ScoredFile:
    rows: Scores
    """In the file's order."""
    names: list[str] | None = None
    """What stands for each row, where its time does not."""


@dataclass(frozen=True, slots=True)
class BacktestFile:
    history: Iterable[Any]
    length: int
    timed: bool = False
    column: str | None = None
    """The one that marks faults."""
    images: list[Path] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class BacktestRun:
    replays: list[Replay]
    episode_steps: list[EpisodeSteps]
    """One of each for each model."""
    labels: Array | None = None
    """For each step, whether the label column calls it faulty."""
    outline: tuple[Times, Array] | None = None
    """The lowest and highest reading of each channel, in each short stretch."""


class Refit(NamedTuple):
    current: Model
    history: list[Segment]
    normal: list[Segment]
    """The episodes that were labelled so."""
    budget: Budget
    faults: Sequence[Segment] = ()


def check_mode_count(monitor: Monitor, count: int) -> None:
    if count > MOST_MODES:
        raise UserError(f'mode "{monitor.mode}" has {count} values, and the limit is {MOST_MODES}.')


class Trainer(ABC):
    """Bound to one monitor. It may travel to another machine."""

    shares: ClassVar[tuple[float, float]] = 0.002, 0.02
    """Of normal inputs: those that may be alarms, and those that may go to review."""

    def __init__(self, kind: Kind, name: str) -> None:
        self.kind, self.monitor, self.name = kind, kind.monitor, name
        self.notes: list[str] = []
        """What a person should know of the work so far. A new model takes them as its report."""

    def budget(self, period: int) -> Budget:
        """A continuous stream is budgeted in episodes over time, and inputs that stand alone as a share."""
        monitor, (alarm, review) = self.monitor, self.shares
        if self.kind.is_continuous and not (monitor.alarm_rate or monitor.review_rate):
            return self._budget_in_time(period)
        return Budget(monitor.alarm_rate or alarm, monitor.review_rate or review, episodes=False)

    def _budget_in_time(self, period: int) -> Budget:
        alarms = self.monitor.false_alarms_per_week * period / (7 * DAY)
        return Budget(alarms, self.monitor.reviews_per_day * period / DAY, episodes=True)

    def _detectors(self) -> dict[str, Options]:
        return {name: self.monitor.options_for(name) for name in self.monitor.detectors}

    @property
    def learns_faults(self) -> bool:
        """Whether `refit` can make use of labelled faults."""
        return False

    def _load(self, model: Model) -> LoadedModel:
        with as_user_error():
            return LoadedModel(self.monitor, model)

    def _calibrate(
        self,
        X: Array,
        usable: Array,
        budget: Budget,
        progress: Progress,
        times: Times | None = None,
        long: LongHistory | None = None,
    ) -> Calibration:
        with as_user_error():
            return calibrate(
                self._detectors(),
                self.kind.inputs(),
                X,
                usable,
                budget,
                progress,
                times,
                self.monitor.device,
                long,
            )

    def _assemble(self, layout: Layout, modes: list[ModeModel], used: Times, **more: Any) -> Model:
        """`used` holds the times of the steps that it learned from. `more` are other fields of a model."""
        lines, self.notes = self.notes, []
        return Model(
            settings=shaping_settings(self.monitor),
            inputs=self.kind.inputs(),
            layout=layout,
            mode_models=modes,
            report=FitReport(first=int(used.min()), last=int(used.max()), steps=len(used), lines=lines),
            **more,
        )

    # A first model.

    @abstractmethod
    def read_file(self, source: History, selection: Selection, progress: Progress) -> Reference: ...

    @abstractmethod
    def read_recorded(self, database: Database, selection: Selection, progress: Progress) -> Reference: ...

    @abstractmethod
    def fit(self, reference: Reference, progress: Progress) -> Model:
        """Raises UserError where the history cannot support a model."""

    @abstractmethod
    def describe(self, model: Model) -> list[str]:
        """What it has learned from, in a line or two."""

    # A file through a model.

    @abstractmethod
    def score_file(self, model: Model, source: History) -> ScoredFile: ...

    @abstractmethod
    def open_backtest(self, model: Model, source: History, column: str | None, guess: bool) -> BacktestFile:
        """With `guess`, a `column` of labels that is not given is looked for by its name."""

    @abstractmethod
    def run_backtest(self, models: Sequence[Model], file: BacktestFile, progress: Progress) -> BacktestRun:
        """Reads the file once. The models differ only in their limits."""

    # Retraining.

    @abstractmethod
    def reference_steps(self, reference: Reference, current: Model) -> tuple[Segment, int]:
        """Also the most steps of any other history that memory should hold."""

    @abstractmethod
    def recorded_steps(self, database: Database, current: Model, progress: Progress) -> Recorded: ...

    def late_steps(self, database: Database, current: Model, span: tuple[int, int]) -> Recorded:
        """Those of this time that came late, if `recorded_steps` leaves them out."""
        return iter(())

    def can_learn(self, segment: Segment, current: Model) -> bool:
        return True

    @abstractmethod
    def refit(self, task: Refit, progress: Progress) -> Model: ...

    @abstractmethod
    def predictor(self, model: Model, *, adapts: bool = False) -> Predictor:
        """It judges against the fitted reference alone, unless it `adapts` as it would in the agent."""

    @abstractmethod
    def trials(self, normal: Segment, reference_model: Model) -> Trials | None:
        """None if no stretch of `normal` is long enough."""

    def wear(self, reference: Segment, history: Segment, reference_model: Model) -> Wear | None:
        """None where wear cannot be made up."""
        return None
