"""Keeps one monitor from taking its worker, and so the other monitors, down with it.

A process that has crashed, or hangs while holding the GIL, cannot say why. So a worker notes whose code it is
running on its `Heartbeat`, a few shared bytes. The supervisor reads them, and its `CircuitBreaker` suspends
the monitor at fault. The next worker's `Guard` then leaves that detector alone.
"""

import mmap
import os
import struct
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from offnominal_agent.clock import now
from offnominal_agent.core.samples import SECOND
from offnominal_agent.errors import UserError
from offnominal_agent.runtime.incidents import Incidents

_NOTE = struct.Struct("d255p")
SUSPENSION = 600 * SECOND
_CRASHES_TO_TRIP = 3
"""One kill, by the kernel or by a person, proves nothing about what happened to be running."""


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


@dataclass
class Guard:
    """A task is a monitor's name, or MONITOR/model for the loading of its model."""

    heartbeat: Heartbeat = field(default_factory=Heartbeat)
    suspended: Mapping[str, int] = field(default_factory=dict)
    """Until when each task is left alone."""
    poisoned: set[str] = field(default_factory=set)
    """Monitors whose next messages end the process even with the detector left alone."""

    def is_suspended(self, task: str) -> bool:
        return self.suspended.get(task, 0) > now()

    def suspension(self, monitor: str) -> str | None:
        """Why the monitor's detector must not be called, while it must not."""
        hung = "it crashed or outlasted `detector_timeout`, and is left alone for a while"
        return hung if self.is_suspended(monitor) else None

    @contextmanager
    def loading_model(self, monitor: str) -> Iterator[None]:
        task = f"{monitor}/model"
        if self.is_suspended(task):
            raise UserError(f"{monitor}: loading its model hung or crashed, and will be tried again later")
        failure = None
        with self.heartbeat.running(task):
            try:
                yield
            except Exception as error:  # The process survives this one, so the note must go.
                failure = error
        if failure:
            raise failure


class CircuitBreaker:
    def __init__(self, incidents: Incidents) -> None:
        self.suspended: dict[str, int] = {}
        self.poisoned: dict[str, int] = {}
        """The journal position at which each monitor's messages are to be refused."""
        self._incidents = incidents
        self._crashes: dict[str, tuple[int, int]] = {}

    def hung(self, task: str, position: int) -> None:
        if self._is_suspended(task):
            # The next step gives up messages, which takes more proof than one slow call.
            self.crashed(task, position)
        else:
            self._trip(task, position, "hung")

    def crashed(self, task: str, position: int) -> None:
        last_position, count = self._crashes.get(task, (position, 0))
        count = count + 1 if position == last_position else 1
        self._crashes[task] = position, count % _CRASHES_TO_TRIP
        if count == _CRASHES_TO_TRIP:
            self._trip(task, position, f"crashed its worker {count} times at the same message")

    def _is_suspended(self, task: str) -> bool:
        return self.suspended.get(task, 0) > now()

    def _trip(self, task: str, position: int, deed: str) -> None:
        monitor, _, model = task.partition("/")
        if self._is_suspended(task):
            self.poisoned[monitor] = position
            text = f"{monitor} {deed} even without its detector, so the messages at that point are refused"
        else:
            culprit = "loading the model" if model else "the detector"
            text = f"{culprit} of {monitor} {deed}. It is tried again in 10 minutes, or at a reload"
        self.suspended[task] = now() + SUSPENSION
        self._incidents.post("detector", text, SUSPENSION / SECOND, about=monitor)
