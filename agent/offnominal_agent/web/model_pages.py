"""The pages and routes for models, retraining and baselines."""

from typing import Annotated

import msgspec
from starlette.responses import Response

from offnominal_agent.core.timestamps import iso
from offnominal_agent.queries import models
from offnominal_agent.store import labels, versions
from offnominal_agent.store.audit import audit
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.web import training
from offnominal_agent.web.context import Body, Page, RequestContext, Span, parse_duration, parse_time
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
    names = sorted(models.with_assets(config))
    shown = names[(page - 1) * ROWS : page * ROWS]
    return as_page(
        context,
        "models.html",
        rows=models.overview(config, context.database, shown),
        page=page,
        more=max(len(names) - page * ROWS, 0),
    )


def model_versions(context: RequestContext) -> Response:
    name = context.monitor()
    in_use = next((each.model for each in context.status.monitors if each.name == name), None)
    return as_page(context, "versions.html", in_use=in_use, **context.models(name))


def model_details(context: RequestContext) -> Response:
    return as_json(context.models(context.monitor()))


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
    since = given.since and iso(parse_time(given.since))
    options = {"since": since, "for": str(float(parse_duration(given.length))), "note": given.note}
    training.declare_baseline(context.config, name, options, context.who)
    return as_json({"declared": True})


ROUTES = (
    ("GET", "/models", model_list),
    ("GET", "/models/{name:text}", model_versions),
    ("GET", "/api/models/{name:text}", model_details),
    ("POST", "/api/models/{name:text}", choose_model),
    ("POST", "/api/retrains/{name:text}", retrain),
    ("POST", "/api/baselines/{name:text}", declare_baseline),
)
