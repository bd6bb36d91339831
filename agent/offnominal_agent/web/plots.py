"""The plots of episodes and of monitors' scores, in this box's local time."""

import math

import numpy as np
from markupsafe import Markup

from offnominal_agent.clock import now
from offnominal_agent.core.episodes.episode import Evidence
from offnominal_agent.core.limits import Limits
from offnominal_agent.plots.time_series import (
    AMBER,
    GREY,
    RED,
    Line,
    Span,
    limit_levels,
    sparkline,
    time_plot,
)
from offnominal_agent.queries.monitors import MonitorView
from offnominal_agent.store import episodes, trend
from offnominal_agent.store.database import Database
from offnominal_agent.web.context import parse_time

HOUR = 60 * trend.MINUTE
_SIZE = (760, 150)
_MOST_POINTS = 720


def episode_plots(database: Database, episode: episodes.Record) -> list[Markup]:
    """The leading channel, the score, and then the other channels."""
    evidence = episodes.evidence(database, episode["id"])
    if evidence is None or not len(evidence.times):
        return []
    colour = {"anomaly": RED, "review": AMBER}.get(episode["verdict"], GREY)
    spans = [Span(parse_time(episode["started"]), parse_time(episode["ended"]), colour, "the episode")]
    plots = [
        time_plot(channel, _readings(evidence, column), spans=spans, size=_SIZE, zone=None)
        for column, channel in enumerate(evidence.channels)
    ]
    if np.isfinite(evidence.scores).any():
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


def _readings(evidence: Evidence, column: int) -> list[Line]:
    lines = [Line("actual", evidence.times, evidence.actual[:, column])]
    if np.isfinite(expected := evidence.expected[:, column]).any():
        lines.append(Line("expected", evidence.times, expected, GREY, dashed=True))
    return lines


def _peaks(database: Database, monitor: str, hours: int) -> Line:
    """A stretch with no scores stays a gap, so that an outage is never drawn as a quiet time."""
    last, width = now() // trend.MINUTE, math.ceil(60 * hours / _MOST_POINTS)
    ends = np.arange(last, last - 60 * hours, -width)[::-1]
    return Line(
        "", ends * trend.MINUTE, np.array(trend.peaks(database, monitor, ends.tolist(), width), float)
    )
