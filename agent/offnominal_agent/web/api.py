"""The JSON API. docs/api.md describes each route."""

from typing import Annotated, Any, Literal

import msgspec
from starlette.responses import Response

from offnominal_agent.clock import now
from offnominal_agent.core.samples import HOUR
from offnominal_agent.core.timestamps import iso
from offnominal_agent.kinds import forgetting
from offnominal_agent.queries import monitors
from offnominal_agent.store import episodes, labels, review_queue, shelving, trend, users
from offnominal_agent.store.audit import trail
from offnominal_agent.web import downloads
from offnominal_agent.web.context import Body, Id, Page, RequestContext, Span, parse_duration
from offnominal_agent.web.machines import Hours
from offnominal_agent.web.render import as_json
from offnominal_agent.web.sessions import LIFETIME

Limit = Annotated[int, msgspec.Meta(ge=1, le=10_000)]


class _Decision(Body, frozen=True, kw_only=True):
    label: Literal["normal", "fault", "sensor"] | None
    fault_kind: labels.FaultKind | None = None
    note: labels.Note | None = None
    seen: Id | None = None

    @property
    def as_label(self) -> labels.Label:
        return labels.Label(self.label, self.fault_kind or None, self.note or None)


class _GroupDecision(_Decision, frozen=True, kw_only=True):
    label: Literal["normal", "fault", "sensor"]
    group: review_queue.Key
    seen: Id
    episode: Id | None = None


class _Undo(Body, frozen=True, kw_only=True):
    revision: Id


class _Shelving(Body, frozen=True, kw_only=True):
    duration: Span
    note: labels.Note = ""


class _Credentials(Body, frozen=True, kw_only=True):
    name: Annotated[str, msgspec.Meta(max_length=200)]
    password: Annotated[str, msgspec.Meta(max_length=users.LONGEST_PASSWORD)]


def health(context: RequestContext) -> Response:
    problems = context.status.problems()
    detail = {"problems": problems} if context.who else {}
    return as_json({"ok": not problems} | detail, 503 if problems else 200)


def log_in(context: RequestContext) -> Response:
    given, request = context.body(_Credentials), context.request
    address = request.client.host if request.client else ""
    key = context.sessions.log_in(users.read(context.config.data_dir), given.name, given.password, address)
    response = as_json({"name": given.name})
    # Behind a proxy that holds the certificate, only the browser's Origin shows that the page is on TLS.
    secure = bool(context.config.web.cert_file) or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(context.cookie, key, LIFETIME, secure=secure, httponly=True, samesite="lax")
    return response


def log_out(context: RequestContext) -> Response:
    context.sessions.log_out(context.request.cookies.get(context.cookie, ""))
    response = as_json({})
    response.delete_cookie(context.cookie)
    return response


def monitor_list(context: RequestContext) -> Response:
    return as_json(monitors.views(context.status, context.database))


def monitor_trend(context: RequestContext) -> Response:
    minutes = trend.read(
        context.database, context.monitor(), now() - context.parameter("hours", Hours, 6) * HOUR
    )
    return as_json([{"time": iso(time), "peak": peak, "mean": mean} for time, peak, mean in minutes])


def episode_list(context: RequestContext) -> Response:
    limit = context.parameter("limit", Limit, 1000)
    return _paged(context, episodes.search(context.database, context.wanted(), limit + 1), limit)


def episode(context: RequestContext) -> Response:
    database, record = context.database, context.episode()
    evidence = episodes.evidence(database, record["id"])
    steps = evidence and {
        "times": [iso(time) for time in evidence.times],
        "scores": evidence.scores.tolist(),
        "actual": dict(zip(evidence.channels, evidence.actual.T.tolist(), strict=False)),
        "expected": dict(zip(evidence.channels, evidence.expected.T.tolist(), strict=False)),
    }
    pictures, similar = (
        episodes.picture_names(database, record["id"]),
        review_queue.precedents(database, record),
    )
    return as_json(record | {"evidence": steps, "pictures": pictures, "similar": similar})


def label_episode(context: RequestContext) -> Response:
    given, number = context.body(_Decision), context.parameter("id", Id)
    return as_json(labels.label_as_seen(context.database, number, given.as_label, context.who, given.seen))


def queue(context: RequestContext) -> Response:
    with context.database.reading():
        return as_json(
            review_queue.read(context.database, context.wanted(), context.parameter("page", Page, 1))
        )


def label_group(context: RequestContext) -> Response:
    given, database = context.body(_GroupDecision), context.database
    change = review_queue.label(database, given.group, given.seen, given.as_label, context.who, given.episode)
    spared = review_queue.labelled_since(database, given.group, given.seen, change.revision)
    notes = {"notes": [f"Meanwhile {'; '.join(spared)}."]} if spared else {}
    return as_json(msgspec.structs.asdict(change) | notes)


def undo(context: RequestContext) -> Response:
    return as_json(labels.undo(context.database, context.body(_Undo).revision, context.who))


def shelve(context: RequestContext) -> Response:
    name, given = context.monitor(), context.body(_Shelving)
    shelving.shelve(context.database, name, parse_duration(given.duration), context.who, given.note)
    until = shelving.shelved(context.database).get(name)
    return as_json({"shelved_until": until and iso(until)})


def forget(context: RequestContext) -> Response:
    config, live = context.config, {each.name for each in context.status.monitors}
    context.body(Body)
    names = forgetting.named_by(config, context.database, context.monitor(), live)
    forgetting.ask(config, context.database, names, context.who, is_running=True)
    return as_json({"forgetting": names}, 202)


def audit_trail(context: RequestContext) -> Response:
    limit = context.parameter("limit", Limit, 1000)
    chosen = (
        context.wanted_monitor(),
        context.parameter("episode", Id),
        context.parameter("before_id", Id),
    )
    return _paged(context, trail(context.database, limit + 1, *chosen), limit)


def _paged(context: RequestContext, found: list[dict[str, Any]], limit: int) -> Response:
    """`found` holds one more than the limit, if there are more."""
    response = as_json(found[:limit])
    if len(found) > limit:
        following = context.request.url.include_query_params(before_id=found[limit - 1]["id"])
        response.headers["Link"] = f'<{following.path}?{following.query}>; rel="next"'
    return response


ROUTES = (
    ("POST", "/api/logout", log_out),
    ("GET", "/api/monitors", monitor_list),
    ("GET", "/api/trends/{name:text}", monitor_trend),
    ("POST", "/api/shelves/{name:text}", shelve),
    ("POST", "/api/forget/{name:text}", forget),
    ("GET", "/api/episodes", episode_list),
    ("GET", "/api/episodes.csv", downloads.episodes_csv),
    ("GET", "/api/episodes/{id}", episode),
    ("GET", "/api/episodes/{id}/pictures/{picture}", downloads.picture),
    ("POST", "/api/episodes/{id}/label", label_episode),
    ("GET", "/api/queue", queue),
    ("POST", "/api/queue/label", label_group),
    ("POST", "/api/undo", undo),
    ("GET", "/api/audit", audit_trail),
    ("GET", "/api/audit.csv", downloads.audit_csv),
)
