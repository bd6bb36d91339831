"""A back-test as one HTML file that needs nothing else."""

from collections import Counter
from collections.abc import Iterable, Iterator
from zoneinfo import ZoneInfo

import jinja2
import numpy as np
from markupsafe import Markup

from offnominal_agent.config import Duration
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.limits import Limits
from offnominal_agent.core.samples import SECOND
from offnominal_agent.plots.time_series import AMBER, GREY, RED, Line, Span, limit_levels, time_plot
from offnominal_agent.text import printable
from offnominal_training.backtest import gallery, wording
from offnominal_training.backtest.job import Backtest
from offnominal_training.backtest.run import began
from offnominal_training.backtest.wording import TextTable

MOST_ROWS = 100
MOST_CHANNELS = 12
_COLUMNS = 900
_FAULT = "#6a3fb5"
_CHANGE = "#00838f"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
)


def render(result: Backtest) -> str:
    shown = (
        {"bars": gallery.bars(result), "galleries": gallery.galleries(result), "plots": [], "tables": []}
        if result.images
        else {"bars": [], "galleries": [], "plots": _plots(result), "tables": list(_tables(result))}
    )
    return _TEMPLATES.get_template("report.html").render(
        result=result,
        source=printable(result.request.path),
        headlines=wording.headlines(result),
        failures=wording.failures(result),
        chance=wording.CHANCE,
        budgets=wording.budget_table(result),
        hidden=max(len(result.request.model.layout.channels) - MOST_CHANNELS, 0),
        **shown,
    )


def _limits(result: Backtest) -> Limits | None:
    """Each mode has its own, so none are drawn where there are several."""
    first, *others = result.request.model.mode_models
    return None if others else first.limits.folded(result.request.monitor.reject)


def _plots(result: Backtest) -> list[Markup]:
    run, zone = result.run, ZoneInfo(result.request.monitor.timezone)
    extent = int(run.steps.times[0]), int(run.steps.times[-1])
    flagged = _shading(extent, [(each.started, each.ended) for each in run.changes], _CHANGE, "change")
    flagged += _shading(extent, [(each.started, each.ended) for each in run.reviews], AMBER, "review")
    flagged += _shading(extent, [(began(each), each.ended) for each in run.alarms], RED, "alarm")
    flagged += [Span(each.started, each.ended, GREY, each.summary) for each in run.others[:MOST_ROWS]]
    known = [(each.start, each.end) for each in result.assessment.faults]
    spans = _shading(extent, known, _FAULT, "known fault") if result.truth.source else flagged

    score = [Line("", run.steps.times, run.steps.scores)]
    levels = limit_levels(_limits(result))
    plots = [
        time_plot(
            "Score", score, levels=levels, spans=flagged, extent=extent, size=(_COLUMNS, 220), zone=zone
        )
    ]
    assert result.outline is not None
    times, extremes = result.outline
    channels = result.request.model.layout.channels
    blamed = Counter(
        each.drivers[0].channel for each in run.episodes if each.drivers and each.verdict != "unknown"
    )
    for column in sorted(range(len(channels)), key=lambda at: -blamed[channels[at]])[:MOST_CHANNELS]:
        read = ~np.isnan(extremes[:, column])
        line = [Line("", times[read], extremes[read, column])]
        plots.append(
            time_plot(channels[column], line, spans=spans, extent=extent, size=(_COLUMNS, 130), zone=zone)
        )
    return plots


def _shading(
    extent: tuple[int, int], spans: Iterable[tuple[int, int]], colour: str, label: str
) -> list[Span]:
    """Stretches that overlap, or lie within a pixel of each other, are drawn as one."""
    pixel, joined = (extent[1] - extent[0]) / _COLUMNS, list[list[int]]()
    for start, end in np.clip(sorted(spans), *extent).tolist():
        if joined and start - joined[-1][1] <= pixel:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([start, end])
    return [Span(start, end, colour, label) for start, end in joined]


def _tables(result: Backtest) -> Iterator[TextTable]:
    run = result.run
    is_false = dict(zip(map(id, run.episodes), result.assessment.is_false.tolist(), strict=True))

    def when(start: int, end: int) -> tuple[str, str]:
        return wording.local(result, start), _length((end - start) / SECOND)

    def verdict(episode: Episode) -> str:
        name = "review" if episode.alarmed is None else "alarm"
        return f"false {name}" if result.truth.source and is_false[id(episode)] else name

    def worst(episodes: list[Episode]) -> list[Episode]:
        ranked = sorted(episodes, key=lambda each: (each.alarmed is None, -(each.peak or np.inf)))
        return sorted(ranked[:MOST_ROWS], key=lambda each: each.started)

    rows: list[tuple[str, ...]]
    if faults := [each for each in result.assessment.faults if not each.lead_up]:
        rows = [
            (*when(each.start, each.end), each.outcome, _length(each.delay), each.kind)
            for each in sorted(faults, key=lambda fault: fault.outcome == "alarm")[:MOST_ROWS]
        ]
        header = ("Start", "Length", "Result", "Delay", "Kind" if result.request.events else "")
        yield TextTable("Known faults, missed first", header, rows, len(faults))

    of_machine = [each for each in run.episodes if each.kind == "machine"]
    rows = [
        (
            *when(each.started, each.ended),
            verdict(each),
            "" if each.peak is None else f"{each.peak:.4g}",
            each.summary,
        )
        for each in worst(of_machine)
    ]
    yield TextTable("Episodes", ("Start", "Length", "Verdict", "Peak score", "What"), rows, len(of_machine))

    if run.changes:
        rows = [
            (
                *when(each.started, each.ended),
                "" if each.alarmed is None else f"{verdict(each)} at {wording.local(result, each.alarmed)}",
                each.summary,
            )
            for each in worst(run.changes)
        ]
        yield TextTable("Changes", ("Start", "Length", "Wear", "What"), rows, len(run.changes))

    if run.others:
        rows = [(*when(each.started, each.ended), each.summary) for each in run.others[:MOST_ROWS]]
        yield TextTable("Instruments and modes", ("Start", "Length", "What"), rows, len(run.others))


def _length(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return str(Duration(seconds)) if seconds else "0 s"
