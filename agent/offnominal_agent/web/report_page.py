"""The report on a period, as a page, as JSON, and as a file that stands alone."""

from collections.abc import Callable
from datetime import date, timedelta
from importlib.resources import files
from typing import Any

from markupsafe import Markup
from starlette.responses import Response

from offnominal_agent.clock import now
from offnominal_agent.config import Config
from offnominal_agent.core.samples import DAY, SECOND
from offnominal_agent.core.timestamps import moment, parse_iso, spelled
from offnominal_agent.queries import monitors
from offnominal_agent.queries.report import USUAL_PERIOD, Report, report
from offnominal_agent.store.database import Database
from offnominal_agent.web.context import RequestContext
from offnominal_agent.web.render import as_json, as_page, as_text

_LATEST = 300 * 365 * DAY
"""A later end means the same, and may be more than a calendar holds."""


def for_period(
    config: Config, database: Database, since: str | None, until: str | None, only: str | None
) -> Report:
    """A date alone as `until` takes in the whole of that day."""
    if only:
        monitors.require(config, database, only)
    end = min(_end_of(until), _LATEST) if until else now()
    start = max(parse_iso(since) if since else end - USUAL_PERIOD, 0)
    with database.reading():
        return report(config, database, start, end, now(), only)


def _end_of(until: str) -> int:
    try:
        day = date.fromisoformat(until)
    except ValueError:
        return parse_iso(until)
    return parse_iso(str(min(day, moment(_LATEST).date()) + timedelta(days=1)))


def as_file(found: Report) -> str:
    style = files("offnominal_agent.web").joinpath("static/report.css").read_text()
    return as_text("report_file.html", style=Markup(style), **_values(found))


def span(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    return spelled(round(seconds) * SECOND)


def _values(found: Report) -> dict[str, Any]:
    return {"report": found, "span": span}


def _asked(answer: Callable[[RequestContext, Report], Response]) -> Callable[[RequestContext], Response]:
    def handler(context: RequestContext) -> Response:
        wanted = (context.parameter(name) for name in ("since", "until", "monitor"))
        return answer(context, for_period(context.config, context.database, *wanted))

    return handler


ROUTES = (
    ("GET", "/report", _asked(lambda context, found: as_page(context, "report.html", **_values(found)))),
    ("GET", "/api/report", _asked(lambda _, found: as_json(found))),
)
