"""The pages. They only read: their buttons call the JSON API."""

from typing import Annotated
from urllib.parse import urlencode

from msgspec import Meta
from starlette.responses import RedirectResponse, Response

from offnominal_agent.config import configured_name
from offnominal_agent.store import episodes, facts, labels, shelves, users
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.web import figures, groups, models, monitors
from offnominal_agent.web.render import as_page
from offnominal_agent.web.visit import Id, Page, Visit

ROWS = 50
Hours = Annotated[int, Meta(ge=1, le=30 * 24)]


def overview(visit: Visit) -> Response:
    return _overview(visit, monitors.views(visit))


def _overview(visit: Visit, every: list[monitors.View], whole: str | None = None) -> Response:
    text, standing = visit.parameter("find", default="").casefold(), visit.parameter("state")
    found = [each for each in every if text in each.name.casefold() and standing in (None, each.standing)]
    page = visit.parameter("page", Page, 1)
    shown = found[(page - 1) * ROWS : page * ROWS]
    return as_page(
        visit,
        "overview.html",
        whole=whole,
        shelved=whole in shelves.shelved(visit.database),
        rows=[(each, figures.trend_sparkline(visit.database, each)) for each in shown],
        tally=monitors.tally(every),
        waiting=sum(sum(each.waiting.values()) for each in every),
        page=page,
        more=max(len(found) - page * ROWS, 0),
    )


def monitor(visit: Visit) -> Response:
    name, every = visit.monitor(), monitors.views(visit)
    view = next((each for each in every if each.name == name), None)
    if view is None:
        return _overview(visit, [each for each in every if configured_name(each.name) == name], name)
    hours = visit.parameter("hours", Hours, 6)
    return as_page(
        visit,
        "monitor.html",
        monitor=view,
        shelved=name in shelves.shelved(visit.database),
        tally=next(each.tally for each in visit.status.monitors if each.name == name),
        hours=hours,
        plot=figures.trend_plot(visit.database, view, hours),
        episodes=episodes.find(visit.database, monitor=name, limit=10),
    )


def queue(visit: Visit) -> Response:
    database, page = visit.database, visit.parameter("page", Page, 1)
    with database.reading():
        found = groups.read(database, visit.wanted(), page)
        newest = [group.newest["id"] for group in found.groups]
        return as_page(
            visit,
            "queue.html",
            queue=found,
            page=page,
            sparklines={each: figures.episode_sparkline(database, each) for each in newest},
            pictured={each for each in newest if "frame" in episodes.picture_names(database, each)},
        )


def episode_list(visit: Visit) -> Response:
    found = episodes.search(visit.database, visit.wanted(), ROWS + 1)
    pictured = {each["id"] for each in found if "frame" in episodes.picture_names(visit.database, each["id"])}
    return as_page(visit, "episodes.html", episodes=found[:ROWS], more=len(found) > ROWS, pictured=pictured)


def episode(visit: Visit) -> Response:
    database = visit.database
    with database.reading():
        record = visit.episode()
        return as_page(
            visit,
            "episode.html",
            episode=record,
            revision=database.revision(),
            plots=figures.episode_plots(database, record),
            pictures=episodes.picture_names(database, record["id"]),
            group=None if record["label"] else groups.around(database, record),
            precedents=groups.precedents(database, record),
            trail=labels.trail(database, 20, episode=record["id"]),
            kinds=labels.fault_kinds(database),
        )


def next_episode(visit: Visit) -> Response:
    only = visit.parameter("monitor")
    following = groups.following(visit.database, visit.episode(), only)
    query = f"?{urlencode({'monitor': only})}" if only else ""
    return RedirectResponse(f"/episodes/{following}{query}" if following else f"/queue{query}", 303)


def model_list(visit: Visit) -> Response:
    config, page = visit.config, visit.parameter("page", Page, 1)
    assets = [name for name in Bundles.names(config.data_dir) if configured_name(name) in config.monitors]
    names = sorted({*config.monitors, *assets})
    shown = names[(page - 1) * ROWS : page * ROWS]
    return as_page(
        visit,
        "models.html",
        rows=[
            (
                name,
                Bundles(config.data_dir, name).current(),
                facts.read(visit.database, name, facts.Retrain),
                facts.read(visit.database, name, facts.Drift),
            )
            for name in shown
        ],
        page=page,
        more=max(len(names) - page * ROWS, 0),
    )


def model_versions(visit: Visit) -> Response:
    name = visit.monitor()
    in_use = next((each.model for each in visit.status.monitors if each.name == name), None)
    return as_page(visit, "versions.html", in_use=in_use, **models.describe(visit, name))


def audit(visit: Visit) -> Response:
    monitor, before_id = visit.parameter("monitor"), visit.parameter("before_id", Id)
    found = labels.trail(visit.database, ROWS + 1, monitor, before_id=before_id)
    return as_page(visit, "audit.html", trail=found[:ROWS], more=len(found) > ROWS)


def log_in(visit: Visit) -> Response:
    if visit.who:
        return RedirectResponse("/", 303)
    return as_page(visit, "login.html", has_users=bool(users.read(visit.config.data_dir)))


ROUTES = (
    ("GET", "/", overview),
    ("GET", "/monitors/{name:text}", monitor),
    ("GET", "/queue", queue),
    ("GET", "/episodes", episode_list),
    ("GET", "/episodes/{id}", episode),
    ("GET", "/episodes/{id}/next", next_episode),
    ("GET", "/models", model_list),
    ("GET", "/models/{name:text}", model_versions),
    ("GET", "/audit", audit),
)
