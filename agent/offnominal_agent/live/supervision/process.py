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

from offnominal_agent.live.link import Briefing
from offnominal_agent.live.slate import Slate, new_descriptor

_WAITING_WORDS = 10_000
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(4 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(8 * 2**20)}
"""Or glibc hands each batch's arrays back to the kernel, and pays a page fault to get them again."""
log = logging.getLogger(__name__)


class Child:
    """Each direction of the link has a thread, so that a child that is stuck holds up nobody."""

    def __init__(self, briefing: Briefing, inherited: list[int], hear: Callable[[Any], None]) -> None:
        self._part = briefing.part
        self._socket, theirs = socket.socketpair()
        self._link = Connection(os.dup(self._socket.fileno()))
        # Sensor batches are too small for a thread pool, which would only spin.
        threads = {} if briefing.part == "cameras" else {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        slate = new_descriptor()
        self.slate = Slate(slate)
        with theirs, os.fdopen(slate):
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "offnominal_agent.live.child",
                    str(theirs.fileno()),
                    briefing.part,
                ],
                pass_fds=[theirs.fileno(), slate, *inherited],
                stdin=subprocess.DEVNULL,
                env=_KEEP_MEMORY | os.environ | threads,
            )
        self._words: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.tell(replace(briefing, slate=slate))
        self._listener = threading.Thread(target=self._listen, args=(hear,), daemon=True)
        self._speaker = threading.Thread(target=self._speak, daemon=True)
        self._listener.start()
        self._speaker.start()

    def tell(self, word: Any) -> None:
        if self._words.qsize() < _WAITING_WORDS:
            self._words.put(word)

    def stop(self, patience: float) -> None:
        """Lets it finish and save, and kills it if that takes too long."""
        self._words.put(None)
        try:
            self.process.wait(patience)
        except subprocess.TimeoutExpired:
            if patience:
                log.warning("%s did not stop within %g s, and is killed", self._part, patience)
            self.process.kill()
            self.process.wait()
        self._listener.join(1)
        self._speaker.join(1)
        self._link.close()
        self._socket.close()

    def _speak(self) -> None:
        with contextlib.suppress(OSError):
            while (word := self._words.get()) is not None:
                self._link.send(word)
            self._socket.shutdown(socket.SHUT_WR)

    def _listen(self, hear: Callable[[Any], None]) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                hear(self._link.recv())
