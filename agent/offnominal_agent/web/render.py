"""Answers as HTML and as JSON."""

import time
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
import msgspec
from starlette.responses import HTMLResponse, Response

from offnominal_agent.clock import now
from offnominal_agent.config import Duration
from offnominal_agent.core.timestamps import iso, local
from offnominal_agent.store import episodes
from offnominal_agent.web.context import LOCAL, RequestContext
from offnominal_agent.web.wording import readable

WORDS = {
    "anomaly": "Alarm",
    "review": "Review",
    "unknown": "Not watching",
    "degraded": "Sensor fault",
    "change": "Lasting change",
    "instrument": "Sensor fault",
    "mode": "New mode or conditions",
    "sensor": "Sensor problem",
    "none": "No label",
    "stale": "No data",
    "waiting": "Waiting for data",
    "worker_down": "Not scoring",
}
"""The page's words, where they are not the API's."""


def as_json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def worded_for_page(answer: Response) -> Response:
    """The sentences in an answer of the API, as the page's script is to show them."""
    fields = msgspec.json.decode(answer.body) if answer.media_type == "application/json" else None
    if isinstance(fields, dict):
        fields |= {name: readable(fields[name]) for name in ("error", "done") if fields.get(name)}
        fields |= {"notes": list(map(readable, fields.get("notes") or ()))}
        answer.body = msgspec.json.encode(fields)
        answer.headers["Content-Length"] = str(len(answer.body))
    return answer


def as_page(context: RequestContext, template: str, status: int = 200, **values: Any) -> Response:
    query = dict(context.request.query_params)

    def link(path: str = "", **changes: object) -> str:
        """This page's query with some changes, for paging and filters."""
        return f"{path}?{urlencode({key: value for key, value in (query | changes).items() if value})}"

    shared = {
        "who": context.who,
        "logged_in": context.who not in ("", LOCAL),
        "problems": context.status.problems() if context.who else [],
        "configured": list(context.config.monitors) if context.who else [],
        "zone": " or ".join(dict.fromkeys(time.tzname)),
        "drawn_at": iso(now()),
        "query": query,
        "link": link,
    }
    return HTMLResponse(_TEMPLATES.get_template(template).render(shared | values), status)


def as_text(template: str, **values: Any) -> str:
    """For a page that is saved as a file."""
    return _TEMPLATES.get_template(template).render(values)


def _lasted(episode: dict[str, Any]) -> str:
    span = datetime.fromisoformat(episode["ended"]) - datetime.fromisoformat(episode["started"])
    return f"{span.days} days" if span.days > 2 else str(span).split(".")[0]


def _figure(number: float | None, digits: int = 3, unit: str = "", sign: str = "") -> str:
    if number is None:
        return "–"
    is_long = 10**digits - 0.5 <= abs(number) < 1e9
    written = f"{number:{sign},.0f}" if is_long else f"{number:{sign}.{digits}g}"
    return f"{written} {unit}".rstrip()


def cause_of(episode: episodes.Record) -> str:
    """Its kind, or "limit" or "conditions" for the two that are told in words of their own."""
    if episodes.is_fixed_limit(episode["kind"], episode["model"], episode["peak"]):
        return "limit"
    return "conditions" if episode["kind"] == "mode" and episode["drivers"] else str(episode["kind"])


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "local": local,
    "readable": readable,
    "lasted": _lasted,
    "duration": lambda seconds: str(Duration(seconds)),
    "figure": _figure,
    "cause": cause_of,
    "word": lambda name: WORDS.get(name) or name.replace("_", " ").capitalize(),
    "counted": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
    "sentence": lambda text: text[:1].upper() + text[1:],
    "segment": lambda name: quote(name, safe=""),
    "json": lambda value: msgspec.json.encode(value).decode(),
}
