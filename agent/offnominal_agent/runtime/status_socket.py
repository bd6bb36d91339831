"""How `offnominal status` asks the running agent: a socket in its folder, which needs no port or password."""

import os
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from offnominal_agent.config import Config
from offnominal_agent.errors import UserError
from offnominal_agent.queries.broker_status import BrokerStatus
from offnominal_agent.queries.status import AgentStatus, MonitorStatus, ReceiverStatus
from offnominal_agent.runtime.shard import WHOLE, Shard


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
            with suppress(ConnectionError):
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


def answers(folder: Path) -> bool:
    return bool(_answer(folder))


def ask(folder: Path) -> AgentStatus | None:
    """None where no agent is running."""
    answer = _answer(folder)
    return msgspec.json.decode(answer, type=AgentStatus) if answer else None


def _answer(folder: Path) -> bytes:
    try:
        with _address(folder) as address, socket.socket(socket.AF_UNIX) as line:
            line.settimeout(10)
            line.connect(address)
            return line.makefile("rb").read()
    except (FileNotFoundError, ConnectionError):
        return b""
    except TimeoutError:
        raise UserError(f"the agent on {folder.parent} is running, but does not answer.") from None


def ask_all(config: Config) -> AgentStatus | None:
    """The shards on this data folder as one. A monitor that none of them has is `stopped`."""
    asked = {shard: ask(shard.folder(config.data_dir)) for shard in Shard.found_in(config.data_dir)}
    running = {shard: status for shard, status in asked.items() if status}
    if not running or WHOLE in running:
        return running.get(WHOLE)
    each = running.values()
    monitors = [monitor for status in each for monitor in status.monitors]
    count = next(iter(running)).count
    for shard in (Shard(index, count) for index in range(count)):
        if shard not in running:
            detail = f"`{shard.command}` is not running on this data folder"
            names = filter(shard.has, config.monitors)
            monitors += [MonitorStatus(name=name, state="stopped", detail=detail) for name in names]
    return AgentStatus(
        broker=min((status.broker for status in each), key=_is_well),
        processes={
            f"{name} {shard}": one for shard in running for name, one in running[shard].processes.items()
        },
        monitors=sorted(monitors, key=lambda monitor: monitor.name),
        # Only the shard that sends to a receiver knows how that goes.
        receivers=dict(
            sorted((pair for status in each for pair in status.receivers.items()), key=_knows_more)
        ),
        config_problem=next(filter(None, (status.config_problem for status in each)), None),
        notices=[notice for status in each for notice in status.notices],
    )


def _knows_more(receiver: tuple[str, ReceiverStatus]) -> tuple[bool, int]:
    return receiver[1].problem is not None, receiver[1].sent


def _is_well(broker: BrokerStatus) -> bool:
    return not (broker.problem or broker.misdelivery or broker.outbox.problem)
