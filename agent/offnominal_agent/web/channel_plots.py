"""A channel against its expected value over days to a year, for one machine or for several side by side."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from offnominal_agent.config import Monitor, asset_name
from offnominal_agent.core.samples import DAY
from offnominal_agent.plots.time_series import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    RED,
    Level,
    Line,
    Mark,
    Span,
    time_plot,
)
from offnominal_agent.store import past_episodes, summaries
from offnominal_agent.store.database import Database
from offnominal_agent.store.logbook import Entry
from offnominal_agent.store.past_episodes import PastEpisode
from offnominal_detectors.contract import Floats

COLOURS = (RED, BLUE, GREEN, AMBER, "#5b3fa0", "#00838f", "#ad1457", GREY)
_SIZE = (900, 200)
_HOURLY_DAYS = 31
_MOST_EPISODES = 400
_LABELLED = {"fault": ("Fault", RED), "normal": ("Normal", GREEN), "sensor": ("Sensor problem", "#5b3fa0")}


class DaysShown(NamedTuple):
    """The days up to a time by the source's clock."""

    last: int
    days: int

    @property
    def extent(self) -> tuple[int, int]:
        return self.last - self.days * DAY, self.last + DAY // 48


def of_machine(
    database: Database,
    settings: Monitor,
    name: str,
    channel: str,
    period: DaysShown,
    entries: Sequence[Entry],
) -> list[Markup]:
    times, [actual], [expected] = _means(database, [name], channel, period)
    episodes = past_episodes.latest(database, name, period.extent[0], _MOST_EPISODES)
    spans = [_span(each) for each in episodes if each.kind != "change" or _names(each, channel)]
    marks = [_label_mark(each) for each in episodes if each.label] + [_entry_mark(each) for each in entries]
    lines = [Line("actual", times, actual)]
    if has_expected := np.isfinite(expected).any():
        lines.append(Line("expected", times, expected, GREY, dashed=True))
    sets = [("", lines), (" less expected", [Line("", times, actual - expected)])][: 1 + has_expected]
    return [_plot(settings, channel, ending, own, period, spans, marks) for ending, own in sets]


def side_by_side(
    database: Database, settings: Monitor, names: Sequence[str], channel: str, period: DaysShown
) -> list[Markup]:
    """The page has the legend, since assets' names may be long."""
    times, actual, expected = _means(database, names, channel, period)
    sets = [("", actual), (" less expected", actual - expected)][: 1 + np.isfinite(expected).any()]
    lines = (
        (ending, [Line("", times, own, colour) for own, colour in zip(values, COLOURS, strict=False)])
        for ending, values in sets
    )
    return [_plot(settings, channel, ending, own, period, (), ()) for ending, own in lines]


def legend(names: Sequence[str]) -> list[tuple[str, Markup]]:
    key = Markup(
        '<svg width="22" height="10" aria-label="{}"><path d="M1 5h20" stroke="{}" stroke-width="3"/></svg>'
    )
    return [
        (name, key.format(asset_name(name), colour)) for name, colour in zip(names, COLOURS, strict=False)
    ]


def _means(
    database: Database, names: Sequence[str], channel: str, period: DaysShown
) -> tuple[Floats, Floats, Floats]:
    times, actual, expected = summaries.hourly(database, names, [channel], period.last, period.days + 1)
    if period.days <= _HOURLY_DAYS:
        return times, actual[:, 0], expected[:, 0]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        actual, expected = (
            np.nanmean(each.reshape(len(names), -1, 24), axis=2) for each in (actual, expected)
        )
    return np.minimum(times[12::24], period.last), actual, expected


def _plot(
    settings: Monitor,
    channel: str,
    ending: str,
    lines: list[Line],
    period: DaysShown,
    spans: Sequence[Span],
    marks: Sequence[Mark],
) -> Markup:
    unit = settings.unit_of(channel)
    title = f"{channel}{ending}{f' ({unit})' if unit else ''}"
    levels = [Level("", 0)] if ending else []
    return time_plot(
        title, lines, levels=levels, spans=spans, marks=marks, extent=period.extent, size=_SIZE, zone=None
    )


def _names(episode: PastEpisode, channel: str) -> bool:
    """Changes last for weeks, and those of other channels would shade the whole plot."""
    return any(channel.partition(", ")[0] == driver.channel for driver in episode.drivers)


def _span(episode: PastEpisode) -> Span:
    mild = BLUE if episode.kind == "change" else AMBER
    colour = {"anomaly": RED, "review": mild}.get(episode.verdict, GREY)
    return Span(episode.started, episode.ended, colour, episode.summary, f"/episodes/{episode.id}")


def _label_mark(episode: PastEpisode) -> Mark:
    word, colour = _LABELLED[episode.label or ""]
    return Mark(episode.started, "●", colour, ": ".join(filter(None, (word, episode.fault_kind))))


def _entry_mark(entry: Entry) -> Mark:
    word, sign, colour = ("Repair", "▼", GREEN) if entry.kind == "repair" else ("Missed failure", "✕", RED)
    return Mark(entry.time, sign, colour, ": ".join(filter(None, (word, entry.note[:200]))), is_ruled=True)
