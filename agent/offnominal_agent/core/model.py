"""A monitor's fitted model: how samples become steps, and what normal is in each operating mode."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from msgspec import Struct, field

from offnominal_agent.config import Duration, Monitor
from offnominal_agent.core.camera_view import CameraView
from offnominal_agent.core.limits import Limits
from offnominal_agent.core.samples import SECOND
from offnominal_detectors.contract import Array, Floats, Inputs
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


class Relations(Struct, frozen=True):
    """How channels move together in history, as a Gaussian. It says what one should read, given the rest."""

    mean: Array
    scale: Array
    precision: Array

    @classmethod
    def fit(cls, rows: Floats) -> "Relations":
        mean = rows.mean(axis=0)
        scale = np.maximum(rows.std(axis=0), 1e-3 * np.abs(mean) + 1e-12)
        standard = (rows - mean) / scale
        # The ridge keeps a fault in one channel from being read as a fault in its close partners.
        covariance = standard.T @ standard / len(rows) + 0.1 * np.eye(rows.shape[1])
        return cls(mean, scale, np.linalg.inv(covariance))

    def filled(self, rows: Floats) -> Floats:
        """With each NaN replaced by what the other channels imply."""
        dead = np.isnan(rows)
        if not dead.any():
            return rows
        standard = (rows - self.mean) / self.scale
        for pattern in np.unique(dead[dead.any(axis=1)], axis=0):
            alike = (dead == pattern).all(axis=1)
            weights = np.linalg.solve(
                self.precision[pattern][:, pattern], self.precision[pattern][:, ~pattern]
            )
            standard[np.ix_(alike, pattern)] = -standard[alike][:, ~pattern] @ weights.T
        return np.where(dead, self.mean + standard * self.scale, rows)

    def explain(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each channel's part of the Mahalanobis distance, and its expected value."""
        standard = (self.filled(rows) - self.mean) / self.scale
        pull = standard @ self.precision
        # A channel that is itself far out is no guide to the others.
        tame = np.clip(standard, -3, 3)
        expected = tame - tame @ self.precision / np.diag(self.precision)
        return np.maximum(standard * pull, 0), self.mean + expected * self.scale


class ModeModel(Struct, frozen=True, kw_only=True):
    """Normal, for one operating mode."""

    mode: float = 0.0
    members: list[Member]
    limits: Limits
    relations: Relations | None = None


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


def differences(model: Model, monitor: Monitor) -> list[str]:
    """Each way in which the config has moved away from the model."""
    found = [
        f"{key} was {_shown(model.settings.get(key))} and is now {_shown(now)}"
        for key, now in shaping_settings(monitor).items()
        if model.settings.get(key) != now
    ]
    channels = model.layout.channels
    found += [
        f'it needs channel "{name}", which is now left out' for name in channels if not monitor.watches(name)
    ]
    return found


def missing_channels(name: str, model: Model, found: Iterable[str], source: object) -> str | None:
    """What to tell a user whose source lacks some of the model's channels."""
    held = {channel.casefold(): channel for channel in found}
    lacking = [f'"{channel}"' for channel in model.layout.channels if channel.casefold() not in held]
    if not lacking:
        return None
    return (
        f"the model expects channel {', '.join(lacking[:20])}, but {source} has only"
        f" {', '.join(list(held.values())[:40])}. Map it with `rename`,"
        f" or fit again: offnominal-train fit {name}"
    )


def too_slow(name: str, model: Model, gap: int) -> str | None:
    """What to tell a user whose samples are so far apart that each looks like the first after an outage."""
    if model.window == 1 or gap <= model.layout.silence:
        return None
    return (
        f"samples are {Duration(gap / SECOND)} apart, but the model was fitted on one every"
        f" {Duration(model.layout.period / SECOND)}. If this pace is usual, fit on it:"
        f" offnominal-train fit {name}"
    )


def _shown(setting: Any) -> str:
    if isinstance(setting, list):
        setting = ", ".join(map(str, setting))
    return f'"{setting}"' if setting else "not set"
