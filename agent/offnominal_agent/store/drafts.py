"""Hidden folders for work that is not yet whole. None outlasts its process for long.

A folder goes when its work ends, or on SIGTERM or SIGHUP. One that `kill -9` or a power cut has left is no
longer locked, so whoever next makes a folder beside it removes it.
"""

import fcntl
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_PREFIX = ".offnominal-draft-"
_ENDINGS = (signal.SIGTERM, signal.SIGHUP)


@contextmanager
def folder(parent: Path) -> Iterator[Path]:
    """An empty one, on the same file system as `parent`."""
    remove_abandoned(parent)
    draft, lock = _claim(parent)
    earlier = {number: signal.getsignal(number) for number in _ENDINGS}

    def remove() -> None:
        lock.close()
        shutil.rmtree(draft, ignore_errors=True)

    def end(number: int, frame: object) -> None:
        remove()
        signal.signal(number, earlier[signal.Signals(number)])
        signal.raise_signal(number)

    # A program that handles a signal itself may go on, and the folder is then still needed.
    fatal = [number for number, handler in earlier.items() if _is_fatal(handler)]
    with _handling(fatal, end):
        try:
            (draft / "work").mkdir()
            yield draft / "work"
        finally:
            remove()


@contextmanager
def undisturbed() -> Iterator[None]:
    """For a few renames that must all happen. A signal to stop waits for them."""
    waiting: list[int] = []
    try:
        with _handling((*_ENDINGS, signal.SIGINT), lambda number, _: waiting.append(number)):
            yield
    finally:
        for number in waiting:
            signal.raise_signal(number)


def remove_abandoned(parent: Path) -> None:
    for draft in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), (draft / "lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(draft)


def _is_fatal(handler: object) -> bool:
    """An outer folder's handler ends the process too."""
    return handler == signal.SIG_DFL or getattr(handler, "__module__", None) == __name__


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    is_allowed = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handler) for number in numbers if is_allowed}
    try:
        yield
    finally:
        for number, former in earlier.items():
            signal.signal(number, former)


def _claim(parent: Path) -> tuple[Path, BinaryIO]:
    """Until a new folder is locked, another process may take it for an abandoned one."""
    while True:
        draft = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        try:
            lock = (draft / "lock").open("ab")
        except FileNotFoundError:
            continue
        # Some network shares have no locks, and there nothing is ever taken for abandoned.
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        if os.fstat(lock.fileno()).st_nlink:
            return draft, lock
        lock.close()
