"""The web port."""

from collections.abc import Callable

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from offnominal_agent.config import Config
from offnominal_agent.store import episodes
from offnominal_agent.store.database import Database
from offnominal_agent.store.status import AgentStatus


def create_app(config: Callable[[], Config], status: Callable[[], AgentStatus]) -> Starlette:
    def health(request: Request) -> Response:
        problems = status().problems()
        return JSONResponse({"ok": not problems, "problems": problems}, 503 if problems else 200)

    def list_episodes(request: Request) -> Response:
        with Database(config().data_dir) as database:
            return JSONResponse(episodes.find(database))

    return Starlette(routes=[Route("/healthz", health), Route("/api/episodes", list_episodes)])
