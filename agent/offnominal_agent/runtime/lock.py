"""One agent to a journal, and no two agents with the same monitor on one data folder."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from offnominal_agent.errors import UserError
from offnominal_agent.runtime.shard import Shard
from offnominal_agent.runtime.status_socket import answers
from offnominal_agent.store.files import locked, take

_PATIENCE_SECONDS = 45
"""The children of an agent that was killed keep its lock while they save and go."""


@contextmanager
def held(data_dir: Path, shard: Shard) -> Iterator[int]:
    folder = shard.folder(data_dir)
    with excluding(data_dir, but_siblings_of=shard):
        folder.mkdir(exist_ok=True)
        lock = take(folder / "lock")
    assert lock is not None
    try:
        yield lock
    finally:
        os.close(lock)


@contextmanager
def excluding(data_dir: Path, but_siblings_of: Shard | None = None) -> Iterator[None]:
    """Refuses if an agent is running, and keeps any from starting meanwhile."""
    data_dir.mkdir(parents=True, exist_ok=True)
    with locked(data_dir):
        for other in Shard.found_in(data_dir):
            if but_siblings_of is None or other == but_siblings_of or other.count != but_siblings_of.count:
                _wait_until_gone(data_dir, other)
        yield


def _wait_until_gone(data_dir: Path, shard: Shard) -> None:
    folder = shard.folder(data_dir)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (lock := take(folder / "lock")) is None:
        if answers(folder) or time.monotonic() > deadline:
            raise UserError(
                f"another agent is already running on {data_dir} ({shard.command}). Stop it first."
            )
        time.sleep(0.02)
    os.close(lock)
