"""A monitor's fitted model: how samples become steps, and what normal is in each operating mode."""

from typing import Any, Literal

from msgspec import Struct, field

from offnominal_agent.config import Monitor
from offnominal_agent.core.camera_view import CameraView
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


class ModeModel(Struct, frozen=True, kw_only=True):
    """Normal, for one operating mode."""

    mode: float = 0.0
    members: list[Member]
    limits: Limits
    relations: Relations | None = None
    other_budgets: list[tuple[float, float]] = []
    """Multiples of the budget of false alarms, each with the alarm limit that it would have given."""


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
    layout: Layout
    view: CameraView | None = None
    """For a camera, whose layout has no channels."""
    mode_models: list[ModeModel] = field(name="baselines")
    report: FitReport


def shaping_settings(monitor: Monitor) -> dict[str, Any]:
    """The settings that give a model's inputs their meaning. A model is of no use under others."""
    return {
        "kind": monitor.kind,
        "detector": list(monitor.detectors),
        "period": monitor.period and float(monitor.period),
        "counters": sorted(monitor.counters),
        "run_when": monitor.run_when and str(monitor.run_when),
        "mode": monitor.mode,
        "roi": monitor.roi and list(monitor.roi),
    }
