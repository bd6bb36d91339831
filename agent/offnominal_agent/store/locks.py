"""Locks between processes, on a file or a folder. A process that is killed lets go by itself."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def take(path: Path, *, wait: bool = False) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if another process has it."""
    lock = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock


@contextmanager
def locked(path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Waits until no other process holds it."""
    if (lock := take(path)) is None:
        on_wait()
        lock = take(path, wait=True)
    assert lock is not None
    try:
        yield
    finally:
        os.close(lock)
