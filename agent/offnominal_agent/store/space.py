"""How much of the data folder's disk must stay free."""

import shutil
from pathlib import Path

_RESERVE_BYTES = 200 * 10**6
"""Left free for the workers. If the journal took it all, they could never save, and so never empty it."""
_RESERVE_SHARE = 1 / 4
_HEADROOM_BYTES = 10**9
"""Retention keeps this much free, so that what arrives between two of its rounds stays out of the reserve."""
_HEADROOM_SHARE = 2 / 5


def is_nearly_full(folder: Path) -> bool:
    """Whether intake must pause."""
    disk = shutil.disk_usage(folder)
    return disk.free < min(_RESERVE_BYTES, disk.total * _RESERVE_SHARE)


def shortfall(folder: Path) -> int:
    """The bytes that retention should give back. It is above 0 well before the disk is nearly full."""
    disk = shutil.disk_usage(folder)
    return max(round(min(_HEADROOM_BYTES, disk.total * _HEADROOM_SHARE)) - disk.free, 0)
