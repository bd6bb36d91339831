"""The API's route for acknowledging an alarm."""

from starlette.responses import Response

from offnominal_agent.store import acknowledgements
from offnominal_agent.web.context import Body, Id, RequestContext
from offnominal_agent.web.render import as_json


class _Acknowledgement(Body, frozen=True, kw_only=True):
    work_order: str | int | None = None


def acknowledge(context: RequestContext) -> Response:
    episode, given = context.parameter("id", Id), context.body(_Acknowledgement).work_order
    order = "" if given is None else str(given)
    return as_json(acknowledgements.acknowledge(context.database, episode, context.who, order))


ROUTES = (("POST", "/api/episodes/{id}/acknowledge", acknowledge),)
