"""The pages and routes for models, retraining and baselines."""

from typing import Annotated, Any

import msgspec
from starlette.responses import Response

from offnominal_agent.config import configured_name
from offnominal_agent.core.timestamps import parse_iso
from offnominal_agent.queries import models, next_steps
from offnominal_agent.store import labels, logbook, versions
from offnominal_agent.store.audit import audit
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.web.context import Body, Page, RequestContext, Span, parse_duration
from offnominal_agent.web.pages import ROWS
from offnominal_agent.web.render import as_json, as_page


class _Choice(Body, frozen=True, kw_only=True):
    version: Annotated[str, msgspec.Meta(min_length=1)]
    force: bool = False


class _Declaration(Body, frozen=True, kw_only=True):
    since: str = ""
    length: Span = "1d"
    note: labels.Note = ""


def model_list(context: RequestContext) -> Response:
    config, page = context.config, context.parameter("page", Page, 1)
    assets = models.assets_of(config, context.database)
    names = sorted({*config.monitors, *(name for each in config.monitors for name in assets.get(each, []))})
    shown = names[(page - 1) * ROWS : page * ROWS]
    return as_page(
        context,
        "models.html",
        rows=models.overview(config, context.database, shown),
        assets=assets,
        without_commands=next_steps.without_commands,
        page=page,
        more=max(len(names) - page * ROWS, 0),
    )


def model_versions(context: RequestContext) -> Response:
    name = context.monitor()
    found = _details(context, name)
    machines = [each for each in context.status.monitors if each.state != "assets"]
    in_use = {each.model for each in machines if name in (each.name, configured_name(each.name))}
    # An outcome that has since been recorded for each machine says more than a run's last lines do.
    started = context.retrains.started.get(name, 0)
    outcomes = [each["last_retrain"] for each in found["assets"] or [found]]
    if all(each and parse_iso(each["at"]) >= started for each in outcomes):
        found["retrain_failure"] = None
    return as_page(
        context,
        "versions.html",
        in_use=in_use,
        without_commands=next_steps.without_commands,
        after_failure=next_steps.on_page(["failed"]),
        **found,
    )


def model_details(context: RequestContext) -> Response:
    return as_json(_details(context, context.monitor()))


def _details(context: RequestContext, name: str) -> dict[str, Any]:
    """A retrain of a monitor is one of each of its assets."""
    return context.models(name) | {"retraining": context.retrains.running in (name, configured_name(name))}


def choose_model(context: RequestContext) -> Response:
    name, given = context.monitor(), context.body(_Choice)
    bundles, monitor = Bundles(context.config.data_dir, name), context.config.monitor(name)
    switched = versions.promote(
        context.database, bundles, monitor, given.version, context.who, force=given.force
    )
    return as_json({"current": given.version, "notes": switched.notes})


def retrain(context: RequestContext) -> Response:
    name = context.monitor()
    with context.database.writing():
        audit(context.database, context.who, "retrain", name)
        context.retrains.start(context.config, name)
    return as_json({"retraining": True}, 202)


def declare_baseline(context: RequestContext) -> Response:
    name, given = context.monitor(), context.body(_Declaration)
    since = parse_iso(given.since) if given.since else None
    length = parse_duration(given.length)
    logbook.declare_baseline(context.database, name, since, length, context.who, given.note)
    return as_json({"declared": True})


def withdraw_baseline(context: RequestContext) -> Response:
    name = context.monitor()
    context.body(Body)
    return as_json({"withdrawn": list(logbook.withdraw_baseline(context.database, name, context.who))})


ROUTES = (
    ("GET", "/models", model_list),
    ("GET", "/models/{name:text}", model_versions),
    ("GET", "/api/models/{name:text}", model_details),
    ("POST", "/api/models/{name:text}", choose_model),
    ("POST", "/api/retrains/{name:text}", retrain),
    ("POST", "/api/baselines/{name:text}", declare_baseline),
    ("POST", "/api/withdraw/{name:text}", withdraw_baseline),
)
