"""A monitor's fitted model: how samples become steps, and what normal is in each operating mode."""

from typing import Any, Literal

from msgspec import Struct, field

from offnominal_agent.config import Monitor
from offnominal_agent.core.adaptation.drift import DriftModel
from offnominal_agent.core.camera_view import CameraView
from offnominal_agent.core.conditions import ConditionModel, lag_columns
from offnominal_agent.core.frame import Frame, mode_of
from offnominal_agent.core.imputer import Relations
from offnominal_agent.core.limits import Limits
from offnominal_detectors.contract import Array, Inputs
from offnominal_detectors.ensemble import Member

FOREVER = 2**60
"""A span of microseconds that no stream reaches."""


class Layout(Struct, frozen=True, kw_only=True):
    """What fitting learned of the stream itself. Spans of time are in microseconds."""

    channels: tuple[str, ...]
    rule: Literal["rows", "series", "grid"]
    """rows: each row is a step. series: so is a complete row, and others meet on the grid. grid: all do."""
    period: int
    silence: int
    """A longer gap between rows is an outage, which no window spans."""
    hold: Array
    """For each channel, how long its last value stands."""
    counters: tuple[str, ...] = ()
    stuck_after: Array
    """For each channel, the count of equal steps that means a stuck sensor."""
    usual: Array
    """(2, channels): the low and the high end of the values that are usual."""
    sample_rate: float | None = None
    settle: int | None = None
    """How long a start takes, unless the config says. None stands for 30 steps."""
    shortest_gap: int = 0
    """Rows that come closer than this are averaged over each period. With 0 none are."""
    places: Array | None = None
    """As `rounding.places` gives them."""
    angles: dict[str, float] = {}
    """The middle of the arc that each keeps to."""
    turning: tuple[str, ...] = ()
    """Angles that go all round, and are watched as their turn in a step."""
    conditions: tuple[str, ...] = ()
    """They are the last of the channels."""
    lags: tuple[int, ...] = ()
    """The spans, in steps, of the conditions' running means."""
    lags_run_idle: bool = False
    """Whether those move while the machine is off. A history with no idle rows cannot teach that."""
    trusted: Array | None = None
    """(2, conditions): the lowest and the highest that any mode knows."""

    @property
    def watched(self) -> tuple[str, ...]:
        """The channels that a detector sees."""
        return self.channels[: len(self.channels) - len(self.conditions)]

    @property
    def width(self) -> int:
        """The columns of a step."""
        return len(self.channels) + lag_columns(len(self.conditions), self.lags)


class ModeModel(Struct, frozen=True, kw_only=True):
    """Normal, for one operating mode."""

    mode: float = 0.0
    members: list[Member]
    limits: Limits
    relations: Relations | None = None
    other_budgets: list[tuple[float, float]] = []
    """Multiples of the budget of false alarms, each with the alarm limit that it would have given."""
    typical: float | None = None
    """The median score of normal running."""
    farthest: float | None = None
    """The score of readings that are nothing like normal. Some detectors' scores level off there."""
    conditions: ConditionModel | None = None
    padding: Array | None = None
    """By a step's age, up to the window: how many times higher a padded window scores in normal running."""
    view: CameraView | None = None
    """For one of a camera's products."""
    is_taught: bool = False
    """It has learned from labelled faults too."""


class FitReport(Struct, frozen=True, kw_only=True):
    """What a fit was made from, and what a person should know of it."""

    first: int
    last: int
    steps: int
    lines: list[str]


class Model(Struct, frozen=True, kw_only=True):
    version: str = ""
    created: int = 0
    settings: dict[str, Any]
    """The monitor's `shaping_settings` at the time of the fit."""
    inputs: Inputs
    window: int = 1
    warm_up: int | None = None
    """The fewest steps after a start that are scored, on a window that repeats the first. None: a window."""
    drift: DriftModel | None = None
    """For a series. Without it nothing adapts."""
    layout: Layout
    view: CameraView | None = None
    """For a camera that takes all frames for one product. A camera's layout has no channels."""
    mode_models: list[ModeModel] = field(name="baselines")
    report: FitReport
    units: dict[str, str] = {}
    """By channel, the unit that its history file was read in, or "" where that held bare numbers."""
    sources: dict[str, dict[str, str]] = {}
    """`Decoder.sources` of the capture that it was fitted on, so that no other source takes their names."""

    @property
    def least_age(self) -> int:
        return self.warm_up or self.window

    @property
    def modes(self) -> list[float]:
        return [each.mode for each in self.mode_models]

    @property
    def is_taught(self) -> bool:
        return any(each.is_taught for each in self.mode_models)

    def view_for(self, frame: Frame) -> tuple[float, CameraView] | None:
        """The mode that judges a camera's frame, and its view. None for a product that it does not know."""
        if self.view:
            return 0.0, self.view
        mode = mode_of(frame.mode)
        return next(
            ((each.mode, each.view) for each in self.mode_models if each.view and each.mode == mode), None
        )


def shaping_settings(monitor: Monitor) -> dict[str, Any]:
    """The settings that give a model's inputs their meaning. A model is of no use under others."""
    optional = {
        "conditions": sorted(monitor.conditions),
        "angles": sorted(monitor.angles),
        "smallest_defect": monitor.smallest_defect,
    }
    return {key: value for key, value in optional.items() if value} | {
        "kind": monitor.kind,
        "detector": list(monitor.detectors),
        "period": monitor.period and float(monitor.period),
        "counters": sorted(monitor.counters),
        "run_when": monitor.run_when and str(monitor.run_when),
        "mode": monitor.mode,
        "roi": monitor.roi and list(monitor.roi),
    }
