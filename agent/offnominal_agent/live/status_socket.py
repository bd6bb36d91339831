"""How `offnominal status` asks the running agent: a socket in its folder, which needs no port or password."""

import os
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from offnominal_agent.store.status import AgentStatus


@contextmanager
def _address(folder: Path) -> Iterator[str]:
    """A socket's path may have about 100 bytes, and a data folder's may have more."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        short = Path(f"/proc/self/fd/{handle}")
        yield str((short if short.exists() else folder) / "status")
    finally:
        os.close(handle)


@contextmanager
def answering(folder: Path, status: Callable[[], AgentStatus]) -> Iterator[None]:
    class Answer(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            self.request.sendall(msgspec.json.encode(status()))

    (folder / "status").unlink(missing_ok=True)
    with _address(folder) as address, socketserver.ThreadingUnixStreamServer(address, Answer) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
            (folder / "status").unlink(missing_ok=True)


def ask(folder: Path) -> AgentStatus | None:
    """None where no agent is running."""
    try:
        with _address(folder) as address, socket.socket(socket.AF_UNIX) as line:
            line.settimeout(10)
            line.connect(address)
            return msgspec.json.decode(line.makefile("rb").read(), type=AgentStatus)
    except (FileNotFoundError, ConnectionRefusedError):
        return None
