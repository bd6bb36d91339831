"""The plots of episodes and of monitors' scores, in this box's local time."""

import math
from typing import Any

import numpy as np
from markupsafe import Markup

from offnominal_agent.clock import now
from offnominal_agent.core.episodes.episode import Evidence
from offnominal_agent.core.limits import Limits
from offnominal_agent.core.samples import MINUTE
from offnominal_agent.core.timestamps import parse_iso
from offnominal_agent.plots.time_series import (
    AMBER,
    BLUE,
    GREY,
    RED,
    Level,
    Line,
    Span,
    limit_levels,
    sparkline,
    time_plot,
)
from offnominal_agent.queries.monitors import MonitorView
from offnominal_agent.store import episodes, trend
from offnominal_agent.store.database import Database
from offnominal_agent.web.render import cause_of

_SIZE = (760, 150)
_MOST_POINTS = 720
_BOUNDS = {"limit": ("fixed limit", RED), "conditions": ("nearest in history", GREY)}
"""For these causes a driver's expected value is a bound, and is drawn as a level."""


def episode_plots(database: Database, episode: episodes.Record) -> list[Markup]:
    """The leading channel, the score or a change's size, and then the other channels."""
    evidence = episodes.evidence(database, episode["id"])
    if evidence is None or not len(evidence.times):
        return []
    mild = BLUE if episode["kind"] == "change" else AMBER
    colour = {"anomaly": RED, "review": mild}.get(episode["verdict"], GREY)
    spans = [Span(parse_iso(episode["started"]), parse_iso(episode["ended"]), colour, "the episode")]
    plots = [_channel_plot(episode, evidence, column, spans) for column in range(len(evidence.channels))]
    if episode["kind"] == "change" and evidence.channels:
        plots.insert(1, _departure_plot(episode, evidence, spans))
    elif np.isfinite(evidence.scores).any() and cause_of(episode) != "limit":
        judged = episode["review_limit"] is not None and episode["alarm_limit"] is not None
        levels = limit_levels(Limits(episode["review_limit"], episode["alarm_limit"]) if judged else None)
        score = Line("", evidence.times, evidence.scores)
        plots.insert(1, time_plot("Score", [score], levels=levels, spans=spans, size=_SIZE, zone=None))
    return plots


def episode_sparkline(database: Database, episode: int) -> Markup:
    evidence = episodes.evidence(database, episode)
    if evidence is None or not evidence.channels or not len(evidence.times):
        return Markup()
    return sparkline(evidence.channels[0], _readings(evidence, 0))


def trend_plot(database: Database, monitor: MonitorView, hours: int) -> Markup:
    line, levels = _peaks(database, monitor.name, hours), limit_levels(monitor.limits)
    return time_plot("Highest score", [line], levels=levels, size=(900, 200), zone=None)


def trend_sparkline(database: Database, monitor: MonitorView) -> Markup:
    line = _peaks(database, monitor.name, hours=1)
    return sparkline("Highest score, last hour", [line], limit_levels(monitor.limits))


def _channel_plot(episode: episodes.Record, evidence: Evidence, column: int, spans: list[Span]) -> Markup:
    channel, cause = evidence.channels[column], cause_of(episode)
    driver = _driver(episode, channel)
    lines, levels = _readings(evidence, column), []
    if cause in _BOUNDS and driver.get("expected") is not None:
        name, colour = _BOUNDS[cause]
        lines, levels = lines[:1], [Level(name, driver["expected"], colour)]
    return time_plot(_with_unit(channel, driver), lines, levels=levels, spans=spans, size=_SIZE, zone=None)


def _departure_plot(episode: episodes.Record, evidence: Evidence, spans: list[Span]) -> Markup:
    """Load and weather can swing a channel far more than a change has moved it."""
    channel = evidence.channels[0]
    title = _with_unit(f"{channel} less expected", _driver(episode, channel))
    line = Line("", evidence.times, evidence.actual[:, 0] - evidence.expected[:, 0])
    return time_plot(title, [line], levels=[Level("", 0)], spans=spans, size=_SIZE, zone=None)


def _driver(episode: episodes.Record, channel: str) -> dict[str, Any]:
    return next((each for each in episode["drivers"] if each["channel"] == channel), {})


def _with_unit(title: str, driver: dict[str, Any]) -> str:
    return f"{title} ({driver['unit']})" if driver.get("unit") else title


def _readings(evidence: Evidence, column: int) -> list[Line]:
    lines = [Line("actual", evidence.times, evidence.actual[:, column])]
    if np.isfinite(expected := evidence.expected[:, column]).any():
        lines.append(Line("expected", evidence.times, expected, GREY, dashed=True))
    return lines


def _peaks(database: Database, monitor: str, hours: int) -> Line:
    """A stretch with no scores stays a gap, so that an outage is never drawn as a quiet time."""
    last, width = now() // MINUTE, math.ceil(60 * hours / _MOST_POINTS)
    ends = np.arange(last, last - 60 * hours, -width)[::-1]
    return Line("", ends * MINUTE, np.array(trend.peaks(database, monitor, ends.tolist(), width), float))
