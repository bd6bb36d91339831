"""The overview, each machine's page, and a monitor's assets side by side."""

import csv
from typing import Annotated, Any

from msgspec import Meta
from starlette.responses import Response

from offnominal_agent.clock import now
from offnominal_agent.config import asset_name, configured_name
from offnominal_agent.core.timestamps import iso
from offnominal_agent.errors import Missing
from offnominal_agent.queries import monitors, sisters
from offnominal_agent.queries.status import MonitorStatus
from offnominal_agent.store import episodes, logbook, past_episodes, shelving, summaries
from offnominal_agent.web import channel_plots, plots
from offnominal_agent.web.channel_plots import DaysShown
from offnominal_agent.web.context import Page, RequestContext
from offnominal_agent.web.pages import ROWS
from offnominal_agent.web.render import as_json, as_page

Hours = Annotated[int, Meta(ge=1, le=30 * 24)]
Days = Annotated[int, Meta(ge=1, le=366)]
_USUAL_DAYS = 30


def overview(context: RequestContext) -> Response:
    return _overview(context, monitors.views(context.status, context.database))


def _overview(
    context: RequestContext, every: list[monitors.MonitorView], whole: str | None = None
) -> Response:
    text, tile = context.parameter("find", default="").strip().casefold(), context.parameter("state")
    found = [each for each in every if text in each.name.casefold() and tile in (None, *monitors.tiles(each))]
    page = context.parameter("page", Page, 1)
    shown = found[(page - 1) * ROWS : page * ROWS]
    return as_page(
        context,
        "overview.html",
        whole=whole,
        shelf=_shelf(context, whole or ""),
        rows=[(each, plots.trend_sparkline(context.database, each)) for each in shown],
        tally=monitors.tally(every),
        waiting=sum(sum(each.waiting.values()) for each in every),
        page=page,
        more=max(len(found) - page * ROWS, 0),
    )


def monitor(context: RequestContext) -> Response:
    name, database = context.monitor(), context.database
    every = monitors.views(context.status, database)
    view = next((each for each in every if each.name == name), None)
    if view is None:
        return _overview(context, [each for each in every if configured_name(each.name) == name], name)
    statuses = {each.name: each for each in context.status.monitors}
    hours, entries = context.parameter("hours", Hours, 6), logbook.entries(database, name)
    channels, period = summaries.channels(database, name), _period(context, [statuses[name]])
    channel = _chosen(context, channels, _latest_driver(context, name))
    settings = context.config.monitor(name)
    return as_page(
        context,
        "monitor.html",
        monitor=view,
        shelf=_shelf(context, name),
        # Messages are counted before it is known which asset they are about.
        tally=statuses.get(configured_name(name), statuses[name]).tally,
        hours=hours,
        plot=plots.trend_plot(database, view, hours),
        channels=channels,
        channel=channel,
        days=period.days,
        channel_plots=channel
        and channel_plots.of_machine(database, settings, name, channel, period, entries),
        episodes=episodes.find(database, monitor=name, limit=10),
        logbook=entries,
    )


def side_by_side(context: RequestContext) -> Response:
    found = _compared(context)
    assets, settings = found.pop("assets"), context.config.monitor(found["whole"])
    written = " ".join(context.parameter("assets", default="").splitlines())
    asked = {name.strip().casefold() for name in next(csv.reader([written], skipinitialspace=True), [])} - {
        ""
    }
    if unknown := asked - {asset_name(name).casefold() for name in assets}:
        raise Missing(f'{found["whole"]} has no asset "{min(unknown)}". Put a name with a comma in quotes.')
    channel = found["channel"] = _chosen(
        context, found["channels"], *(each.channel for each in found["differences"])
    )
    odd = [each.monitor for each in found["differences"] if each.channel == channel]
    chosen = [name for name in assets if asset_name(name).casefold() in asked] or [*odd, *assets]
    drawn = list(dict.fromkeys(chosen))[: len(channel_plots.COLOURS)]
    period = found.pop("period")
    return as_page(
        context,
        "sisters.html",
        count=len(assets),
        fewest=sisters.FEWEST_ASSETS,
        days=period.days,
        legend=channel_plots.legend(drawn),
        plots=channel and channel_plots.side_by_side(context.database, settings, drawn, channel, period),
        **found,
    )


def differences(context: RequestContext) -> Response:
    return as_json(_compared(context)["differences"])


def channel_means(context: RequestContext) -> Response:
    name = context.monitor()
    channels = summaries.channels(context.database, name)
    if not (channel := _chosen(context, channels)):
        return as_json({"channels": [], "channel": None, "hours": []})
    period = _period(context, [each for each in context.status.monitors if each.name == name])
    times, actual, expected = summaries.hourly(
        context.database, [name], [channel], period.last, period.days + 1
    )
    rows = zip(times.tolist(), actual.ravel().tolist(), expected.ravel().tolist(), strict=True)
    hours = [{"time": iso(time), "actual": own, "expected": usual} for time, own, usual in rows if own == own]
    return as_json({"channels": channels, "channel": channel, "hours": hours})


def _compared(context: RequestContext) -> dict[str, Any]:
    whole, database = configured_name(context.monitor()), context.database
    statuses = [each for each in context.status.monitors if each.name.startswith(f"{whole}.")]
    assets = [each.name for each in sorted(statuses, key=lambda each: -(each.attention or 0))]
    channels = sorted({name for asset in assets[:10] for name in summaries.channels(database, asset)})
    first, period = context.parameter("channel"), _period(context, statuses)
    ordered = sorted(channels, key=lambda name: name != first)
    found, compared = sisters.differences(
        database, context.config.monitor(whole), assets, ordered, period.last
    )
    values = {"whole": whole, "assets": assets, "channels": channels, "period": period}
    return values | {"differences": found, "compared": compared}


def _period(context: RequestContext, statuses: list[MonitorStatus]) -> DaysShown:
    """Up to now, by the middle one of the sources' clocks."""
    times = sorted(each.source_time(now()) for each in statuses) or [now()]
    return DaysShown(times[len(times) // 2], context.parameter("days", Days, _USUAL_DAYS))


def _chosen(context: RequestContext, channels: list[str], *likeliest: str | None) -> str | None:
    asked: str | None = context.parameter("channel")
    if asked and asked not in channels:
        raise Missing(f'no readings of a channel "{asked[:80]}" have been scored.')
    return next((name for name in (asked, *likeliest, *channels) if name in channels), None)


def _latest_driver(context: RequestContext, name: str) -> str | None:
    found = sorted(past_episodes.latest(context.database, name, 0, 1), key=lambda each: each.open)
    return next((driver.channel for each in found[::-1] for driver in each.drivers), None)


def _shelf(context: RequestContext, name: str) -> dict[str, str | None]:
    """When its own shelving ends, and when that of its monitor does, if it is an asset."""
    shelved = shelving.shelved(context.database)
    ends = {
        "own": shelved.get(name),
        "shared": shelved.get(configured_name(name)) if asset_name(name) else None,
    }
    return {whose: iso(end) if end else None for whose, end in ends.items()}


ROUTES = (
    ("GET", "/", overview),
    ("GET", "/monitors/{name:text}", monitor),
    ("GET", "/sisters/{name:text}", side_by_side),
    ("GET", "/api/sisters/{name:text}", differences),
    ("GET", "/api/channels/{name:text}", channel_means),
)
