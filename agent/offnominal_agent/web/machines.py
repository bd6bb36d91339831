"""The overview, and each machine's page."""

from typing import Annotated

from msgspec import Meta
from starlette.responses import Response

from offnominal_agent.config import configured_name
from offnominal_agent.queries import monitors
from offnominal_agent.store import episodes, shelving
from offnominal_agent.web import plots
from offnominal_agent.web.context import Page, RequestContext
from offnominal_agent.web.pages import ROWS
from offnominal_agent.web.render import as_page

Hours = Annotated[int, Meta(ge=1, le=30 * 24)]


def overview(context: RequestContext) -> Response:
    return _overview(context, monitors.views(context.status, context.database))


def _overview(
    context: RequestContext, every: list[monitors.MonitorView], whole: str | None = None
) -> Response:
    text, standing = context.parameter("find", default="").casefold(), context.parameter("state")
    found = [each for each in every if text in each.name.casefold() and standing in (None, each.standing)]
    page = context.parameter("page", Page, 1)
    shown = found[(page - 1) * ROWS : page * ROWS]
    return as_page(
        context,
        "overview.html",
        whole=whole,
        shelved=whole in shelving.shelved(context.database),
        rows=[(each, plots.trend_sparkline(context.database, each)) for each in shown],
        tally=monitors.tally(every),
        waiting=sum(sum(each.waiting.values()) for each in every),
        page=page,
        more=max(len(found) - page * ROWS, 0),
    )


def monitor(context: RequestContext) -> Response:
    name, every = context.monitor(), monitors.views(context.status, context.database)
    view = next((each for each in every if each.name == name), None)
    if view is None:
        return _overview(context, [each for each in every if configured_name(each.name) == name], name)
    hours = context.parameter("hours", Hours, 6)
    return as_page(
        context,
        "monitor.html",
        monitor=view,
        shelved=name in shelving.shelved(context.database),
        tally=next(each.tally for each in context.status.monitors if each.name == name),
        hours=hours,
        plot=plots.trend_plot(context.database, view, hours),
        episodes=episodes.find(context.database, monitor=name, limit=10),
    )


ROUTES = (
    ("GET", "/", overview),
    ("GET", "/report", overview),
    ("GET", "/monitors/{name:text}", monitor),
)
