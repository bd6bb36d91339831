"""One agent to a journal."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from offnominal_agent.config import Config
from offnominal_agent.errors import UserError

_PATIENCE_SECONDS = 4
"""The children of an agent that was killed take a moment to save and go."""


def agent_folder(config: Config) -> Path:
    """Where the journal, the lock and the broker session's name are."""
    return config.data_dir / "agent"


@contextmanager
def held(folder: Path) -> Iterator[int]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o644)
    try:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not _try(lock):
            if time.monotonic() > deadline:
                raise UserError(f"another agent is already running on {folder.parent}. Stop it first.")
            time.sleep(0.02)
        yield lock
    finally:
        os.close(lock)


def _try(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
