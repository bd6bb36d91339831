"""The pages. They only read: their buttons call the JSON API."""

from typing import Any
from urllib.parse import urlencode

from starlette.responses import RedirectResponse, Response

from offnominal_agent import kinds
from offnominal_agent.config import configured_name
from offnominal_agent.store import episodes, labels, review_queue, users
from offnominal_agent.store.audit import trail
from offnominal_agent.store.episode_list import latest
from offnominal_agent.web import plots
from offnominal_agent.web.context import Id, Page, RequestContext
from offnominal_agent.web.render import as_page

ROWS = 50


def queue(context: RequestContext) -> Response:
    database, page = context.database, context.parameter("page", Page, 1)
    with database.reading():
        found = review_queue.read(database, context.wanted(), page)
        newest = [group.newest["id"] for group in found.groups]
        return as_page(
            context,
            "queue.html",
            queue=found,
            page=page,
            sparklines={each: plots.episode_sparkline(database, each) for each in newest},
            acted_on={group.newest["id"] for group in found.groups if _acts_at_once(context, group.newest)},
            pictured={each for each in newest if "frame" in episodes.picture_names(database, each)},
            **_monitor_filter(context),
        )


def episode_list(context: RequestContext) -> Response:
    database, page = context.database, context.parameter("page", Page, 1)
    with database.reading():
        found, total = latest(database, context.wanted(), (page - 1) * ROWS, ROWS)
        return as_page(
            context,
            "episodes.html",
            episodes=found,
            total=total,
            page=page,
            more=max(total - page * ROWS, 0),
            pictured={
                each["id"] for each in found if "frame" in episodes.picture_names(database, each["id"])
            },
            **_monitor_filter(context),
        )


def _monitor_filter(context: RequestContext) -> dict[str, Any]:
    return {"monitor_names": context.monitor_names, "wanted_monitor": context.wanted_monitor()}


def episode(context: RequestContext) -> Response:
    database = context.database
    with database.reading():
        record = context.episode()
        return as_page(
            context,
            "episode.html",
            episode=record,
            acts_at_once=_acts_at_once(context, record),
            revision=database.revision(),
            plots=plots.episode_plots(database, record),
            pictures=episodes.picture_names(database, record["id"]),
            group=None if record["label"] else review_queue.around(database, record),
            precedents=review_queue.precedents(database, record),
            trail=trail(database, 20, episode=record["id"]),
            kinds=labels.fault_kinds(database),
        )


def _acts_at_once(context: RequestContext, episode: episodes.Record) -> bool:
    """Whether the running agent acts on a label, which it does for an open episode of a series."""
    settings = context.config.monitors.get(configured_name(episode["monitor"]))
    return bool(episode["open"] and settings and kinds.of(settings).is_continuous)


def next_episode(context: RequestContext) -> Response:
    only = context.wanted_monitor()
    following = review_queue.following(context.database, context.episode(), only)
    query = f"?{urlencode({'monitor': only})}" if only else ""
    return RedirectResponse(f"/episodes/{following}{query}" if following else f"/queue{query}", 303)


def audit(context: RequestContext) -> Response:
    monitor, before_id = context.wanted_monitor(), context.parameter("before_id", Id)
    found = trail(context.database, ROWS + 1, monitor, before_id=before_id)
    return as_page(
        context, "audit.html", trail=found[:ROWS], more=len(found) > ROWS, **_monitor_filter(context)
    )


def log_in(context: RequestContext) -> Response:
    if context.who:
        return RedirectResponse("/", 303)
    return as_page(context, "login.html", has_users=bool(users.read(context.config.data_dir)))


ROUTES = (
    ("GET", "/queue", queue),
    ("GET", "/episodes", episode_list),
    ("GET", "/episodes/{id}", episode),
    ("GET", "/episodes/{id}/next", next_episode),
    ("GET", "/audit", audit),
)
