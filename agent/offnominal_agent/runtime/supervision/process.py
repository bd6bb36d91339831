"""A child process, as the supervisor holds it."""

import contextlib
import logging
import os
import queue
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from msgspec.structs import replace

from offnominal_agent.runtime.ipc import WorkerConfig
from offnominal_agent.runtime.watchdog import Heartbeat, new_descriptor

_WAITING_MESSAGES = 10_000
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(4 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(8 * 2**20)}
"""Or glibc hands each batch's arrays back to the kernel, and pays a page fault to get them again."""
log = logging.getLogger(__name__)


class Child:
    """Each direction of the link has a thread, so that a child that is stuck holds up nobody."""

    def __init__(self, settings: WorkerConfig, inherited: list[int], hear: Callable[[Any], None]) -> None:
        self._name = settings.process
        self._socket, theirs = socket.socketpair()
        self._link = Connection(os.dup(self._socket.fileno()))
        # Sensor batches are too small for a thread pool, which would only spin.
        threads = {} if settings.is_slow else {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        heartbeat = new_descriptor()
        self.heartbeat = Heartbeat(heartbeat)
        with theirs, os.fdopen(heartbeat):
            self.popen = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "offnominal_agent.runtime.child",
                    str(theirs.fileno()),
                    settings.process,
                ],
                pass_fds=[theirs.fileno(), heartbeat, *inherited],
                stdin=subprocess.DEVNULL,
                env=_KEEP_MEMORY | os.environ | threads,
            )
        self._messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.tell(replace(settings, heartbeat=heartbeat))
        self._listener = threading.Thread(target=self._listen, args=(hear,), daemon=True)
        self._speaker = threading.Thread(target=self._speak, daemon=True)
        self._listener.start()
        self._speaker.start()

    def tell(self, message: Any) -> None:
        if self._messages.qsize() < _WAITING_MESSAGES:
            self._messages.put(message)

    def stop(self, patience: float) -> None:
        """Lets it finish and save, and kills it if that takes too long."""
        self._messages.put(None)
        try:
            self.popen.wait(patience)
        except subprocess.TimeoutExpired:
            if patience:
                log.warning("%s did not stop within %g s, and is killed", self._name, patience)
            self.popen.kill()
            self.popen.wait()
        self._listener.join(1)
        self._speaker.join(1)
        self._link.close()
        self._socket.close()

    def _speak(self) -> None:
        with contextlib.suppress(OSError):
            while (message := self._messages.get()) is not None:
                self._link.send(message)
            self._socket.shutdown(socket.SHUT_WR)

    def _listen(self, hear: Callable[[Any], None]) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                hear(self._link.recv())
