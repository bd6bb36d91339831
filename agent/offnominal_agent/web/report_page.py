"""The report on a period, as a page, as JSON, and as a file that stands alone."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

from markupsafe import Markup
from starlette.responses import Response

from offnominal_agent.clock import now
from offnominal_agent.config import Config, Duration
from offnominal_agent.core.samples import DAY
from offnominal_agent.queries import monitors
from offnominal_agent.queries.report import USUAL_PERIOD, Report, report
from offnominal_agent.store.database import Database
from offnominal_agent.web.context import RequestContext, parse_time
from offnominal_agent.web.render import as_json, as_page, as_text

_DATE_LETTERS = len("2026-03-02")


def for_period(
    config: Config, database: Database, since: str | None, until: str | None, only: str | None
) -> Report:
    """A date alone as `until` takes in the whole of that day."""
    if only:
        monitors.require(config, database, only)
    end = parse_time(until) + DAY * (len(until) == _DATE_LETTERS) if until else now()
    with database.reading():
        return report(config, database, parse_time(since) if since else end - USUAL_PERIOD, end, now(), only)


def as_file(found: Report) -> str:
    style = files("offnominal_agent.web").joinpath("static/report.css").read_text()
    return as_text("report_file.html", style=Markup(style), **_values(found))


def span(seconds: float | None) -> str:
    return "–" if seconds is None else str(Duration(float(f"{seconds:.3g}")))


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
