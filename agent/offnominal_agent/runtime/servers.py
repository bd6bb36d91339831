"""The two HTTP ports: the review page with its API, and the metrics."""

import socket
import threading
from collections.abc import Callable

import uvicorn
from prometheus_client import CollectorRegistry, make_asgi_app
from starlette.types import ASGIApp

from offnominal_agent.config import Config
from offnominal_agent.queries.status import AgentStatus
from offnominal_agent.runtime.metrics import StatusCollector
from offnominal_agent.web.app import create_app


class Servers:
    """Serves each port from a thread. `config` gives the config in force, which a reload changes."""

    def __init__(
        self,
        config: Callable[[], Config],
        status: Callable[[], AgentStatus],
        web: socket.socket,
        metrics: socket.socket,
    ) -> None:
        settings = config().web
        self._running: list[tuple[uvicorn.Server, threading.Thread]] = []
        registry = CollectorRegistry()
        registry.register(StatusCollector(status, config().data_dir, settings))
        self._serve(make_asgi_app(registry), metrics)
        self._serve(
            create_app(config, status), web, ssl_certfile=settings.cert_file, ssl_keyfile=settings.key_file
        )

    def stop(self) -> None:
        for server, _ in self._running:
            server.should_exit = True
        for _, thread in self._running:
            thread.join(2)

    def _serve(self, app: ASGIApp, listener: socket.socket, **tls: object) -> None:
        # Or each answer waits 40 ms between its head and its body. asyncio sets this only on its own sockets.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        quiet = {"log_config": None, "access_log": False, "server_header": False, "proxy_headers": False}
        settings = uvicorn.Config(app, ws="none", lifespan="off", timeout_graceful_shutdown=1, **quiet, **tls)  # type: ignore[arg-type]
        settings.load()
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        self._running.append((server, thread))
