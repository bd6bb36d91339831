"""The JSON API. docs/api.md describes each route."""

from typing import Annotated, Any, Literal

import msgspec
from starlette.responses import Response

from offnominal_agent.config import Duration
from offnominal_agent.core.timestamps import iso
from offnominal_agent.errors import UserError
from offnominal_agent.store import episodes, labels, shelves, trend, users, versions
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.clock import now
from offnominal_agent.web import downloads, groups, models, monitors, training
from offnominal_agent.web.figures import HOUR
from offnominal_agent.web.pages import Hours
from offnominal_agent.web.render import as_json
from offnominal_agent.web.sessions import LIFETIME
from offnominal_agent.web.visit import Body, Id, Page, Visit, parse_time

Limit = Annotated[int, msgspec.Meta(ge=1, le=10_000)]
_Span = Annotated[str, msgspec.Meta(max_length=40)] | float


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
    group: groups.Key
    seen: Id


class _Undo(Body, frozen=True, kw_only=True):
    revision: Id


class _Shelving(Body, frozen=True, kw_only=True):
    duration: _Span
    note: labels.Note = ""


class _Choice(Body, frozen=True, kw_only=True):
    version: Annotated[str, msgspec.Meta(min_length=1)]
    force: bool = False


class _Baseline(Body, frozen=True, kw_only=True):
    since: str = ""
    length: _Span = "1d"
    note: labels.Note = ""


class _Credentials(Body, frozen=True, kw_only=True):
    name: Annotated[str, msgspec.Meta(max_length=200)]
    password: Annotated[str, msgspec.Meta(max_length=users.LONGEST_PASSWORD)]


def health(visit: Visit) -> Response:
    problems = visit.status.problems()
    detail = {"problems": problems} if visit.who else {}
    return as_json({"ok": not problems} | detail, 503 if problems else 200)


def log_in(visit: Visit) -> Response:
    given, request = visit.body(_Credentials), visit.request
    address = request.client.host if request.client else ""
    key = visit.sessions.log_in(users.read(visit.config.data_dir), given.name, given.password, address)
    response = as_json({"name": given.name})
    # Behind a proxy that holds the certificate, only the browser's Origin shows that the page is on TLS.
    secure = bool(visit.config.web.cert_file) or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(visit.cookie, key, LIFETIME, secure=secure, httponly=True, samesite="lax")
    return response


def log_out(visit: Visit) -> Response:
    visit.sessions.log_out(visit.request.cookies.get(visit.cookie, ""))
    response = as_json({})
    response.delete_cookie(visit.cookie)
    return response


def monitor_list(visit: Visit) -> Response:
    return as_json(monitors.views(visit))


def monitor_trend(visit: Visit) -> Response:
    minutes = trend.read(visit.database, visit.monitor(), now() - visit.parameter("hours", Hours, 6) * HOUR)
    return as_json([{"time": iso(time), "peak": peak, "mean": mean} for time, peak, mean in minutes])


def episode_list(visit: Visit) -> Response:
    limit = visit.parameter("limit", Limit, 1000)
    return _paged(visit, episodes.search(visit.database, visit.wanted(), limit + 1), limit)


def episode(visit: Visit) -> Response:
    database, record = visit.database, visit.episode()
    evidence = episodes.evidence(database, record["id"])
    steps = evidence and {
        "times": [iso(time) for time in evidence.times],
        "scores": evidence.scores.tolist(),
        "actual": dict(zip(evidence.channels, evidence.actual.T.tolist(), strict=False)),
        "expected": dict(zip(evidence.channels, evidence.expected.T.tolist(), strict=False)),
    }
    pictures, similar = episodes.picture_names(database, record["id"]), groups.precedents(database, record)
    return as_json(record | {"evidence": steps, "pictures": pictures, "similar": similar})


def label_episode(visit: Visit) -> Response:
    given, number = visit.body(_Decision), visit.parameter("id", Id)
    return as_json(labels.label_as_seen(visit.database, number, given.as_label, visit.who, given.seen))


def queue(visit: Visit) -> Response:
    with visit.database.reading():
        return as_json(groups.read(visit.database, visit.wanted(), visit.parameter("page", Page, 1)))


def label_group(visit: Visit) -> Response:
    given = visit.body(_GroupDecision)
    return as_json(groups.label(visit.database, given.group, given.seen, given.as_label, visit.who))


def undo(visit: Visit) -> Response:
    return as_json(labels.undo(visit.database, visit.body(_Undo).revision, visit.who))


def shelve(visit: Visit) -> Response:
    name, given = visit.monitor(), visit.body(_Shelving)
    shelves.shelve(visit.database, name, _duration(given.duration), visit.who, given.note)
    until = shelves.shelved(visit.database).get(name)
    return as_json({"shelved_until": until and iso(until)})


def audit(visit: Visit) -> Response:
    limit = visit.parameter("limit", Limit, 1000)
    chosen = (visit.parameter("monitor"), visit.parameter("episode", Id), visit.parameter("before_id", Id))
    return _paged(visit, labels.trail(visit.database, limit + 1, *chosen), limit)


def model_versions(visit: Visit) -> Response:
    return as_json(models.describe(visit, visit.monitor()))


def choose_model(visit: Visit) -> Response:
    name, given = visit.monitor(), visit.body(_Choice)
    bundles, monitor = Bundles(visit.config.data_dir, name), visit.config.monitor(name)
    versions.promote(visit.database, bundles, monitor, given.version, visit.who, force=given.force)
    return as_json({"current": given.version})


def retrain(visit: Visit) -> Response:
    name = visit.monitor()
    with visit.database.writing():
        labels.audit(visit.database, visit.who, "retrain", name)
        visit.retrains.start(visit.config, name)
    return as_json({"retraining": True}, 202)


def declare_baseline(visit: Visit) -> Response:
    name, given = visit.monitor(), visit.body(_Baseline)
    since = given.since and iso(parse_time(given.since))
    options = {"since": since, "for": str(float(_duration(given.length))), "note": given.note}
    training.declare_baseline(visit.config, name, options, visit.who)
    return as_json({"declared": True})


def _duration(written: str | float) -> Duration:
    try:
        duration = Duration.parse(written)
    except ValueError as error:
        raise UserError(str(error)) from None
    if duration > 366 * 86_400:
        raise UserError(f'"{written}" is too long a time')
    return duration


def _paged(visit: Visit, found: list[dict[str, Any]], limit: int) -> Response:
    """`found` holds one more than the limit, if there are more."""
    response = as_json(found[:limit])
    if len(found) > limit:
        following = visit.request.url.include_query_params(before_id=found[limit - 1]["id"])
        response.headers["Link"] = f'<{following.path}?{following.query}>; rel="next"'
    return response


ROUTES = (
    ("POST", "/api/logout", log_out),
    ("GET", "/api/monitors", monitor_list),
    ("GET", "/api/trends/{name:text}", monitor_trend),
    ("POST", "/api/shelves/{name:text}", shelve),
    ("GET", "/api/episodes", episode_list),
    ("GET", "/api/episodes.csv", downloads.episodes_csv),
    ("GET", "/api/episodes/{id}", episode),
    ("GET", "/api/episodes/{id}/pictures/{picture}", downloads.picture),
    ("POST", "/api/episodes/{id}/label", label_episode),
    ("GET", "/api/queue", queue),
    ("POST", "/api/queue/label", label_group),
    ("POST", "/api/undo", undo),
    ("GET", "/api/audit", audit),
    ("GET", "/api/audit.csv", downloads.audit_csv),
    ("GET", "/api/models/{name:text}", model_versions),
    ("POST", "/api/models/{name:text}", choose_model),
    ("POST", "/api/retrains/{name:text}", retrain),
    ("POST", "/api/baselines/{name:text}", declare_baseline),
)
