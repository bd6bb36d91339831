"""How much memory one command may fill with what it has read of a history."""

import os
from contextlib import suppress
from pathlib import Path

_SHARE = 1 / 2
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def room() -> int:
    """In bytes. The agent may be running on the same box."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        total = min(total, int(_CONTAINER_LIMIT.read_text()))
    return round(total * _SHARE)
