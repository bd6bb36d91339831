"""How much of the data folder's disk must stay free.

Retention starts to make room at the headroom, and intake pauses only at the reserve, which is smaller.
Each amount is so many bytes, or a share of a small disk.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class _Amount(NamedTuple):
    most: int
    share: float

    def on(self, folder: Path) -> int:
        return min(self.most, round(shutil.disk_usage(folder).total * self.share))


_RESERVE = _Amount(200 * 10**6, 1 / 4)
"""Left free for the workers. If the journal took it all, they could never save, and so never empty it."""
_HEADROOM = _Amount(500 * 10**6, 2 / 5)
_STRIDE = _Amount(100 * 10**6, 1 / 20)
"""Freed beyond the headroom, so that room has to be made seldom."""
_FLOOR = _Amount(200 * 10**6, 1 / 10)
_BALLAST = _Amount(32 * 10**6, 1 / 16)


def free(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def is_nearly_full(folder: Path) -> bool:
    """Whether intake must pause."""
    return free(folder) < _RESERVE.on(folder)


def spare(folder: Path) -> int:
    """What can be written before old history has to make room."""
    return free(folder) - _HEADROOM.on(folder)


def shortfall(folder: Path) -> int:
    """The bytes that retention should give back."""
    left = spare(folder)
    return 0 if left >= 0 else _STRIDE.on(folder) - left


def floor(folder: Path) -> int:
    """The bytes of recordings that are kept however full the disk is, since something else may fill it."""
    return _FLOOR.on(folder)


def tend_ballast(database: Path) -> None:
    """SQLite cannot delete on a full disk. So a file holds some room, and gives it up at that moment."""
    folder = database.parent
    ballast, size = folder / ".ballast", _BALLAST.on(folder)
    if free(folder) < size:
        ballast.unlink(missing_ok=True)
        return
    is_of_use = database.exists() and database.stat().st_size > floor(folder)
    if is_of_use and not ballast.exists() and free(folder) - size > _RESERVE.on(folder):
        with suppress(OSError), ballast.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, size)
