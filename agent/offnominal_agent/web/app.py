"""The web port. Every request passes the same guards, and every failure becomes a clear answer."""

import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles

from offnominal_agent.config import Config
from offnominal_agent.errors import Conflict, Missing, UserError
from offnominal_agent.queries.status import AgentStatus
from offnominal_agent.web import (
    access,
    acknowledging,
    api,
    logbook,
    machines,
    model_pages,
    pages,
    report_page,
)
from offnominal_agent.web.context import RequestContext
from offnominal_agent.web.render import as_json, as_page, worded_for_page
from offnominal_agent.web.sessions import Sessions
from offnominal_agent.web.training import Retrains

Handler = Callable[[RequestContext], Response]
LARGEST_BODY = 256 * 1024
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_STATIC = StaticFiles(packages=[("offnominal_agent.web", "static")])
_PUBLIC = (
    ("GET", "/healthz", api.health),
    ("GET", "/login", pages.log_in),
    ("POST", "/api/login", api.log_in),
)
_ROUTED = (machines, report_page, pages, model_pages, acknowledging, logbook, api)


class _AnyText(PathConvertor):
    """An asset's name may hold slashes, and even line breaks."""

    regex = r"[\s\S]+"


register_url_convertor("text", _AnyText())


def create_app(config: Callable[[], Config], status: Callable[[], AgentStatus]) -> Starlette:
    sessions, retrains = Sessions(), Retrains()

    def endpoint(handler: Handler, public: bool) -> Callable[[Request], Awaitable[Response]]:
        def respond(request: Request, content: bytes) -> Response:
            with closing(RequestContext(request, content, config(), status(), sessions, retrains)) as context:
                response = _respond(context, handler, public)
            return worded_for_page(response) if "x-offnominal-page" in request.headers else response

        async def answer(request: Request) -> Response:
            try:
                response = await run_in_threadpool(respond, request, await _content(request))
            except ClientDisconnect:
                return Response(status_code=400)
            response.headers.update(_HEADERS)
            return response

        return answer

    async def unrouted(request: Request, error: Exception) -> Response:
        def refuse(context: RequestContext) -> Response:
            raise error

        return await endpoint(refuse, public=False)(request)

    async def static(request: Request) -> Response:
        access.refuse_foreign_host(config().web, request.headers)
        response = await _STATIC.get_response(request.path_params["file"], request.scope)
        response.headers.update(_HEADERS)
        return response

    routes = [
        Route(path, endpoint(handler, public=table is _PUBLIC), methods=[method])
        for table in (_PUBLIC, *(each.ROUTES for each in _ROUTED))
        for method, path, handler in table
    ]
    app = Starlette(
        routes=[*routes, Route("/static/{file}", static)], exception_handlers={HTTPException: unrouted}
    )
    # That redirect would be built from the Host header, before the guards have seen it.
    app.router.redirect_slashes = False
    return app


async def _content(request: Request) -> bytes:
    """Stops reading once it is too large."""
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > LARGEST_BODY:
            break
    return bytes(content)


def _respond(context: RequestContext, handler: Handler, public: bool) -> Response:
    try:
        _guard(context, public)
        return handler(context)
    except HTTPException as error:
        response = _refusal(context, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    except UserError as error:
        return _refusal(context, {Missing: 404, Conflict: 409}.get(type(error), 400), str(error))
    except (sqlite3.DatabaseError, OSError) as error:
        what = "the database in the data folder" if isinstance(error, sqlite3.Error) else "a file"
        advice = "Free some space if the disk is full, or restore the data folder if it is damaged."
        return _refusal(context, 503, f"{what} cannot be used: {error}. {advice}")


def _guard(context: RequestContext, public: bool) -> None:
    request = context.request
    access.refuse_foreign_host(context.config.web, request.headers)
    if request.method not in ("GET", "HEAD"):
        access.refuse_cross_site(request.headers)
    if len(context.content) > LARGEST_BODY:
        raise HTTPException(413, f"a request can hold at most {LARGEST_BODY // 1024} KiB")
    # If the file of users is damaged, nobody is known. The log-in page says why.
    with suppress(UserError):
        context.identify()
    if not context.who and not public:
        raise HTTPException(
            401,
            "log in, or send a token as `Authorization: Bearer TOKEN`. See: offnominal users --help",
            {"WWW-Authenticate": "Bearer"},
        )


def _refusal(context: RequestContext, status: int, message: str) -> Response:
    scope = context.request.scope
    if scope["path"].startswith(("/api/", "/healthz")):
        return as_json({"error": message}, status)
    if status == 401:
        wanted = b"?".join(filter(None, (scope["raw_path"], scope["query_string"])))
        return RedirectResponse(f"/login?{urlencode({'next': wanted})}", 303)
    return as_page(context, "error.html", status, message=message)
