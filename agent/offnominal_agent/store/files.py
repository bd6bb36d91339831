"""Changing files so that no other process sees half of a change, and locks that end with their process."""

import fcntl
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from offnominal_agent.store import drafts

LONGEST_FILE_NAME = 255


def file_name(name: str, longest: int = LONGEST_FILE_NAME) -> str:
    """Any text as one level of a path: percent-encoded, and cut short with a hash where that is too long."""
    encoded = quote(name, safe="")
    if len(encoded) <= longest:
        return encoded
    # Percent-encoding leaves no "+", so no other name can give this one.
    ending = f"+{hashlib.sha256(name.encode()).hexdigest()[:32]}"
    return encoded[: longest - len(ending)] + ending


def write_atomically(path: Path, body: bytes) -> None:
    with replacing(path) as file:
        file.write(body)


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """After a crash or a power cut the file holds all that was written, or what it held before."""
    with drafts.folder(path.parent) as scratch:
        draft = scratch / "file"
        draft.touch(mode)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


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
