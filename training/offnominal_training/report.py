"""A model's fit report, for people and for programs."""

from typing import Any

from offnominal_agent.config import Duration
from offnominal_agent.core.model import Model
from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.timestamps import iso, iso_seconds


def describe(name: str, model: Model) -> list[str]:
    report, layout = model.report, model.layout
    lines = [f"Learned from {report.steps:,} {'frames' if model.inputs == 'frames' else 'steps'}."]
    if model.inputs != "frames":
        span = f"from {iso_seconds(report.first)} to {iso_seconds(report.last)}"
        shown = ", ".join(layout.channels[:20]) + (", ..." if len(layout.channels) > 20 else "")
        lines = [
            f"Learned from {report.steps:,} steps, {Duration(layout.period / SECOND)} apart, {span}.",
            f"{len(layout.channels)} channels: {shown}",
        ]
    title = f"{name}: model {model.version} ({' and '.join(model.settings['detector'])})"
    return [title, *(f"  {line}" for line in [*lines, *report.lines])]


def summary(name: str, model: Model) -> dict[str, Any]:
    return {
        "monitor": name,
        "version": model.version,
        "created": iso(model.created),
        "detector": model.settings["detector"],
        "channels": model.layout.channels,
        "steps": model.report.steps,
        "first": iso(model.report.first),
        "last": iso(model.report.last),
        "limits": [baseline.limits for baseline in model.baselines],
        "report": model.report.lines,
    }
