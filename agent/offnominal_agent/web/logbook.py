"""The routes that read and write the logbook."""

from starlette.responses import Response

from offnominal_agent.core.timestamps import parse_iso
from offnominal_agent.queries.logbook import of, require_one_machine, shown
from offnominal_agent.store import labels, logbook
from offnominal_agent.web.context import Body, Id, RequestContext
from offnominal_agent.web.render import as_json


class _NewEntry(Body, frozen=True, kw_only=True):
    kind: logbook.EntryKind
    time: str | None = None
    note: labels.Note = ""


class _Retraction(Body, frozen=True, kw_only=True):
    id: Id


def entry_list(context: RequestContext) -> Response:
    name = context.monitor() if context.request.path_params else None
    return as_json([shown(entry) for entry in of(context.database, name)])


def record(context: RequestContext) -> Response:
    name, given = context.monitor(), context.body(_NewEntry)
    require_one_machine(context.config, context.database, name)
    time = parse_iso(given.time) if given.time else None
    return as_json(shown(logbook.record(context.database, name, given.kind, time, context.who, given.note)))


def retract(context: RequestContext) -> Response:
    return as_json(shown(logbook.retract(context.database, context.body(_Retraction).id, context.who)))


ROUTES = (
    ("GET", "/api/logbook", entry_list),
    ("GET", "/api/logbook/{name:text}", entry_list),
    ("POST", "/api/logbook/{name:text}", record),
    ("POST", "/api/retract", retract),
)
