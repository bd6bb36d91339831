"""Time series as inline SVG. Styling is by attributes, so a plot needs no style sheet and suits any CSP."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo

import numpy as np
from markupsafe import Markup

from offnominal_agent.core.limits import Limits
from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.timestamps import moment
from offnominal_agent.plots.axes import ValueAxis, time_ticks
from offnominal_detectors.contract import Array

BLUE, GREY, AMBER, RED, GREEN = "#1d5fa8", "#6b7480", "#b26a00", "#c62828", "#2e7d4f"
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 14, 26, 22


@dataclass(frozen=True)
class Line:
    """Times are microseconds since 1970, in order. A NaN value leaves a gap."""

    label: str
    times: Array
    values: Array
    colour: str = BLUE
    dashed: bool = False


@dataclass(frozen=True)
class Level:
    """A horizontal line."""

    label: str
    value: float
    colour: str = GREY


@dataclass(frozen=True)
class Span:
    """A shaded stretch of time. Its label shows when it is pointed at."""

    start: int
    end: int
    colour: str = RED
    label: str = ""
    link: str = ""


@dataclass(frozen=True)
class Mark:
    """A sign at the top of the plot. Its label shows when it is pointed at."""

    time: int
    sign: str
    colour: str
    label: str
    is_ruled: bool = False


@dataclass(frozen=True)
class _Box:
    """The box that the data is drawn in."""

    left: float
    top: float
    width: float
    height: float
    first: int
    last: int
    axis: ValueAxis

    def x(self, times: Array | int) -> Array:
        shares = (np.asarray(times) - self.first) / (self.last - self.first)
        return np.asarray(self.left + self.width * np.clip(shares, 0, 1))

    def y(self, values: Array | float) -> Array:
        return np.asarray(self.top + self.height * (1 - self.axis.shares(np.asarray(values, float))))


def limit_levels(limits: Limits | None) -> list[Level]:
    if limits is None:
        return []
    return [Level("review limit", limits.review, AMBER), Level("alarm limit", limits.alarm, RED)]


def time_plot(
    title: str,
    lines: Sequence[Line],
    *,
    levels: Sequence[Level] = (),
    spans: Sequence[Span] = (),
    marks: Sequence[Mark] = (),
    extent: tuple[int, int] | None = None,
    size: tuple[int, int] = (900, 180),
    zone: tzinfo | None = UTC,
) -> Markup:
    """A plot that fills its container's width. Plots with the same `extent` share their time axis.

    A long line is thinned to its lowest and highest value in each pixel, so that no spike is lost.
    A `zone` of None is this box's own.
    """
    width, height = size
    levels = [level for level in levels if np.isfinite(level.value)]
    box = (_LEFT, _TOP, width - _LEFT - _RIGHT, height - _TOP - _BOTTOM)
    frame = _frame(box, lines, levels, extent)
    return _svg(
        title,
        size,
        [
            *(_shade(frame, span) for span in spans if span.end >= frame.first and span.start <= frame.last),
            *_axes(frame, zone),
            *(_level(frame, level) for level in levels),
            *(_trace(frame, line) for line in reversed(lines)),
            *(_mark(frame, mark) for mark in marks if frame.first <= mark.time <= frame.last),
            _heading(frame, title, lines, levels, zone),
        ],
    )


def sparkline(title: str, lines: Sequence[Line], levels: Sequence[Level] = ()) -> Markup:
    """A small plot with no axes, for a row of a table."""
    levels = [level for level in levels if np.isfinite(level.value)]
    frame = _frame((2, 1, 176, 38), lines, levels, None)
    traces = [_trace(frame, line) for line in reversed(lines)]
    return _svg(title, (180, 40), [*(_level(frame, level) for level in levels), *traces])


def _frame(
    box: tuple[int, int, int, int],
    lines: Sequence[Line],
    levels: Sequence[Level],
    extent: tuple[int, int] | None,
) -> _Box:
    ends = [int(line.times[end]) for line in lines if len(line.times) for end in (0, -1)]
    first, last = extent or (min(ends, default=0), max(ends, default=0))
    if last <= first:
        first, last = first - SECOND, first + SECOND
    shown = (line.values[(line.times >= first) & (line.times <= last)] for line in lines)
    values = np.concatenate([np.zeros(0), *shown])
    return _Box(*box, int(first), int(last), ValueAxis.over(values, [level.value for level in levels]))


def _svg(title: str, size: tuple[int, int], parts: Sequence[Markup]) -> Markup:
    return Markup(
        '<svg xmlns="http://www.w3.org/2000/svg" class="plot" role="img" aria-label="{}" viewBox="0 0 {} {}"'
        ' width="100%" font-family="system-ui, sans-serif" font-size="12" fill="#4a535e">{}</svg>'
    ).format(title, *size, Markup().join(parts))


def _axes(frame: _Box, zone: tzinfo | None) -> Iterator[Markup]:
    rule = Markup('<path d="M{:.1f} {:.1f}{}{}" stroke="#8892a0" stroke-opacity=".25"/>')
    label = Markup('<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>')
    for value, text in frame.axis.ticks(max(int(frame.height) // 22, 3)):
        y = float(frame.y(value))
        yield rule.format(frame.left, y, "h", frame.width) + label.format(frame.left - 6, y + 4, "end", text)
    for time, text in time_ticks(frame.first, frame.last, max(int(frame.width) // 90, 2), zone):
        x = float(frame.x(time))
        yield rule.format(x, frame.top, "v", frame.height)
        if x + 4 * len(text) <= frame.left + frame.width + _RIGHT:
            yield label.format(x, frame.top + frame.height + 16, "middle", text)
    yield Markup('<rect x="{}" y="{}" width="{}" height="{}" fill="none" stroke="#c5ccd6"/>').format(
        frame.left, frame.top, frame.width, frame.height
    )


def _heading(
    frame: _Box, title: str, lines: Sequence[Line], levels: Sequence[Level], zone: tzinfo | None
) -> Markup:
    keys = [(line.colour, "╍" if line.dashed else "━", line.label) for line in lines if line.label]
    keys += [(level.colour, "╍", level.label) for level in levels if level.label]
    legend = Markup().join(Markup('<tspan dx="14" fill="{}">{} {}</tspan>').format(*key) for key in keys)
    day = moment(frame.first, zone)
    return Markup(
        '<text x="{}" y="16"><tspan font-weight="600" font-size="13" fill="#1b222b">{}</tspan>{}</text>'
        '<text x="{}" y="16" text-anchor="end">{}</text>'
    ).format(frame.left, _shortened(title), legend, frame.left + frame.width, f"{day:%Y-%m-%d %Z}")


def _shortened(title: str) -> str:
    return title if len(title) <= 48 else f"…{title[-47:]}"


def _shade(frame: _Box, span: Span) -> Markup:
    left, right = float(frame.x(span.start)), float(frame.x(span.end))
    shade = Markup(
        '<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" fill="{}" fill-opacity="{}">'
        "<title>{}</title></rect>"
    )
    # A brief one would hardly show.
    opacity = 0.3 if span.link and right - left < 4 else 0.12
    shade = shade.format(
        left, frame.top, max(right - left, 2), frame.height, span.colour, opacity, span.label
    )
    return Markup('<a href="{}" tabindex="-1">{}</a>').format(span.link, shade) if span.link else shade


def _mark(frame: _Box, mark: Mark) -> Markup:
    x = float(frame.x(mark.time))
    rule = Markup('<path d="M{:.1f} {}v{}" stroke="{}"/>').format(x, frame.top, frame.height, mark.colour)
    sign = Markup('<text x="{:.1f}" y="{}" text-anchor="middle" fill="{}"><title>{}</title>{}</text>')
    return rule * mark.is_ruled + sign.format(x, frame.top + 10, mark.colour, mark.label, mark.sign)


def _level(frame: _Box, level: Level) -> Markup:
    return Markup('<path d="M{} {:.1f}h{}" stroke="{}" stroke-dasharray="5 4"/>').format(
        frame.left, float(frame.y(level.value)), frame.width, level.colour
    )


def _trace(frame: _Box, line: Line) -> Markup:
    inside = (line.times >= frame.first) & (line.times <= frame.last)
    x, y = frame.x(line.times[inside]), frame.y(line.values[inside])
    if len(x) > 2 * frame.width:
        x, y = _thinned(x, y)
    known = ~np.isnan(y)
    follows = np.concatenate([[False], known])[:-1]
    points = zip(x[known].tolist(), y[known].tolist(), follows[known].tolist(), strict=True)
    # With round caps, "h0" shows a value that stands alone between two gaps as a dot.
    path = "".join(f"L{x:.1f} {y:.1f}" if joined else f"M{x:.1f} {y:.1f}h0" for x, y, joined in points)
    return Markup(
        '<path d="{}" fill="none" stroke="{}" stroke-width="1.5" stroke-linejoin="round"'
        ' stroke-linecap="round" stroke-dasharray="{}"/>'
    ).format(path, line.colour, "4 4" if line.dashed else "none")


def _thinned(x: Array, y: Array) -> tuple[Array, Array]:
    """The extremes of each column of pixels. One that holds only NaN stays a gap."""
    starts = np.flatnonzero(np.diff(np.floor(x), prepend=-1))
    extremes = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)])
    return np.repeat(x[starts], 2), extremes.ravel()
