"""A few shared bytes on which a worker notes whose code it is running.

A process that has crashed, or hangs while holding the GIL, cannot say why. The supervisor reads it here.
"""

import mmap
import os
import struct
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

_NOTE = struct.Struct("d255p")


def new_descriptor() -> int:
    if sys.platform == "linux":
        # In memory, so that it works on a full disk.
        descriptor = os.memfd_create("heartbeat")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, _NOTE.size)
    return descriptor


class Heartbeat:
    def __init__(self, descriptor: int = -1) -> None:
        self._bytes = mmap.mmap(descriptor, _NOTE.size)

    @contextmanager
    def running(self, task: str) -> Iterator[None]:
        """The note stays if the task raises."""
        _, outer = self.read()
        _NOTE.pack_into(self._bytes, 0, time.monotonic(), task.encode())
        yield
        _NOTE.pack_into(self._bytes, 0, time.monotonic(), outer.encode())

    def renew(self) -> None:
        """The task has made progress, so its time starts again."""
        _NOTE.pack_into(self._bytes, 0, time.monotonic(), self.read()[1].encode())

    def read(self) -> tuple[float, str]:
        """When the note last changed, and the task, which is empty between tasks."""
        since, task = _NOTE.unpack_from(self._bytes)
        return since, task.decode(errors="replace")
