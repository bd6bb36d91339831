"""A back-test as one HTML file that needs nothing else."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import jinja2
import numpy as np
from markupsafe import Markup

from offnominal_agent.config import Duration
from offnominal_agent.core.limits import Limits
from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.timestamps import moment
from offnominal_agent.plots.time_series import AMBER, GREY, RED, Line, Span, limit_levels, time_plot
from offnominal_agent.text import printable
from offnominal_detectors.contract import Array
from offnominal_training.backtest import gallery
from offnominal_training.backtest.job import Backtest
from offnominal_training.backtest.metrics import false_episodes
from offnominal_training.backtest.summary import headlines

MOST_ROWS = 100
MOST_CHANNELS = 12
_COLUMNS = 900
_FAULT = "#6a3fb5"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
)


@dataclass(frozen=True, slots=True)
class _Listing:
    title: str
    header: Sequence[str]
    rows: list[Sequence[str]]
    total: int


def render(result: Backtest) -> str:
    shown = (
        {"bars": gallery.bars(result), "galleries": gallery.galleries(result), "plots": [], "tables": []}
        if result.images
        else {"bars": [], "galleries": [], "plots": _plots(result), "tables": _tables(result)}
    )
    hidden = max(len(result.request.model.layout.channels) - MOST_CHANNELS, 0)
    template = _TEMPLATES.get_template("report.html")
    source = printable(result.request.path)
    return template.render(result=result, source=source, headlines=headlines(result), hidden=hidden, **shown)


def _limits(result: Backtest) -> Limits | None:
    """Each mode has its own, so none are drawn where there are several."""
    first, *others = result.request.model.mode_models
    return None if others else first.limits.folded(result.request.monitor.reject)


def _plots(result: Backtest) -> list[Markup]:
    steps, episodes, zone = result.replay.steps, result.episodes, ZoneInfo(result.request.monitor.timezone)
    extent = int(steps.times[0]), int(steps.times[-1])
    alarmed = episodes.alarmed >= 0
    flagged = _shading(steps.times, episodes.first[~alarmed], episodes.last[~alarmed], AMBER, "review")
    flagged += _shading(steps.times, episodes.first[alarmed], episodes.last[alarmed], RED, "alarm")
    flagged += [
        Span(each.started, each.ended, GREY, each.summary) for each in result.replay.episodes[:MOST_ROWS]
    ]
    firsts, lasts = np.array([(fault.first, fault.last) for fault in result.faults], int).reshape(-1, 2).T
    faults = _shading(steps.times, firsts, lasts, _FAULT, "known fault")

    score = [Line("", steps.times, steps.scores)]
    levels = limit_levels(_limits(result))
    plots = [
        time_plot(
            "Score", score, levels=levels, spans=flagged, extent=extent, size=(_COLUMNS, 220), zone=zone
        )
    ]
    assert result.replay.outline is not None
    times, extremes = result.replay.outline
    channels = result.request.model.layout.channels
    blamed = Counter(driver.channel for driver in result.replay.drivers.values())
    for column in sorted(range(len(channels)), key=lambda at: -blamed[channels[at]])[:MOST_CHANNELS]:
        known = ~np.isnan(extremes[:, column])
        line = [Line("", times[known], extremes[known, column])]
        spans = flagged if result.truth is None else faults
        plots.append(
            time_plot(channels[column], line, spans=spans, extent=extent, size=(_COLUMNS, 130), zone=zone)
        )
    return plots


def _shading(times: Array, firsts: Array, lasts: Array, colour: str, label: str) -> list[Span]:
    """Stretches that lie within a pixel of each other are drawn as one."""
    starts, ends = times[firsts], times[lasts]
    apart = np.flatnonzero(starts[1:] - ends[:-1] > (times[-1] - times[0]) / _COLUMNS)
    pairs = zip([*starts[:1], *starts[apart + 1]], [*ends[apart], *ends[-1:]], strict=True)
    return [Span(int(start), int(end), colour, label) for start, end in pairs]


def _tables(result: Backtest) -> list[_Listing]:
    steps, episodes, zone = result.replay.steps, result.episodes, ZoneInfo(result.request.monitor.timezone)

    def when(start: int, end: int) -> tuple[str, str]:
        return f"{moment(int(start), zone):%Y-%m-%d %H:%M:%S}", str(Duration(int(end - start) / SECOND))

    tables = []
    if result.faults:
        rows: list[Sequence[str]] = [
            (*when(steps.times[each.first], steps.times[each.last]), each.outcome, _delay(each.delay))
            for each in sorted(result.faults, key=lambda fault: fault.outcome == "alarm")[:MOST_ROWS]
        ]
        tables.append(
            _Listing(
                "Known faults, missed first", ("Start", "Length", "Result", "Delay"), rows, len(result.faults)
            )
        )

    false = None if result.truth is None else false_episodes(result.request.model, episodes, result.truth)
    bounds = np.column_stack([episodes.first, episodes.last + 1]).ravel()
    peaks = np.fmax.reduceat(np.append(steps.scores, 0), bounds)[::2]
    rows = []
    for at in np.sort(np.lexsort([-peaks, episodes.alarmed < 0])[:MOST_ROWS]):
        first, last = episodes.first[at], episodes.last[at]
        verdict = "alarm" if episodes.alarmed[at] >= 0 else "review"
        verdict = f"false {verdict}" if false is not None and false[at] else verdict
        rows.append(
            (*when(steps.times[first], steps.times[last]), verdict, f"{peaks[at]:.4g}", result.why(at))
        )
    tables.append(
        _Listing("Episodes", ("Start", "Length", "Verdict", "Peak score", "At the peak"), rows, len(episodes))
    )

    if others := result.replay.episodes:
        rows = [(*when(each.started, each.ended), each.summary) for each in others[:MOST_ROWS]]
        tables.append(_Listing("Instruments and modes", ("Start", "Length", "What"), rows, len(others)))
    return tables


def _delay(seconds: float | None) -> str:
    return "" if seconds is None else str(Duration(seconds))
