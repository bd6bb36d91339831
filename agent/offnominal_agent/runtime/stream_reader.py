"""The process of one camera's stream: it stays connected, and hands intake a frame when the worker wants one.

A frame that the worker would only skip is never encoded or written, so a slow detector or a worker that is
down costs no disk. The decoder is C code that reads what the network sends. Here its crash ends nothing else.
"""

import logging
import os
import threading
import time
from multiprocessing.connection import Connection

from offnominal_agent.clock import now
from offnominal_agent.config.secrets import stream_of
from offnominal_agent.core.message import Message
from offnominal_agent.errors import UserError
from offnominal_agent.runtime.ipc import CONNECTING, StreamReport, WorkerConfig
from offnominal_agent.sources.stream.connection import StreamLost, WrongPassword, packets
from offnominal_agent.sources.stream.sampler import Sampler

_SILENT_SECONDS = 10
_BROKEN_SECONDS = 60
"""With packets but no whole frame. A camera that saves bandwidth sends a key frame only rarely."""
_STEADY_SECONDS = 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0
_PASSWORD_PAUSE = 30.0
"""Cameras lock out an address that keeps giving a wrong password."""
log = logging.getLogger(__name__)


class StreamReader:
    def __init__(self, name: str, settings: WorkerConfig, link: Connection) -> None:
        self._name, self._monitor, self._link = name, settings.config.monitors[name], link
        self._wanted = threading.Event()
        self._problem: str | None = CONNECTING
        self._reported_at = self._due_at = 0.0

    def run(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        pause = _FIRST_PAUSE
        while True:
            self._report(self._problem)
            began = time.monotonic()
            try:
                self._read()
            except Exception as error:  # The text of any but our own could quote the URL.
                is_safe = isinstance(error, UserError)
                self._report(str(error) if is_safe else f"reading it failed: {type(error).__name__}")
                was_steady = time.monotonic() - began > _STEADY_SECONDS
                pause = _FIRST_PAUSE if was_steady else min(2 * pause, _LONGEST_PAUSE)
                self._sleep(_PASSWORD_PAUSE if isinstance(error, WrongPassword) else pause)

    def _listen(self) -> None:
        """There is nothing to save at the end, and the other thread may be deep inside FFmpeg."""
        try:
            while True:
                self._link.recv()
                self._wanted.set()
        finally:
            os._exit(0)

    def _read(self) -> None:
        """The URL is read anew each time, so a password that is changed in its file needs no reload."""
        monitor = self._monitor
        sampler = Sampler(monitor.roi)
        began = asked_at = time.monotonic()
        for packet in packets(stream_of(monitor), monitor.stream_ca_file, _SILENT_SECONDS):
            moment, received = time.monotonic(), now()
            is_due = self._wanted.is_set() and moment >= self._due_at
            if frame := sampler.feed(packet, moment - asked_at, is_due):
                self._due_at = moment + 1 / monitor.frame_rate
                if body := sampler.encoded(frame):
                    self._wanted.clear()
                    self._link.send(Message(monitor.topics[0], body, received))
            if moment - (sampler.whole_at or began) > _BROKEN_SECONDS:
                raise StreamLost(f"no whole frame has come for {_BROKEN_SECONDS} s")
            self._report(None if sampler.whole_at else self._problem)
            asked_at = time.monotonic()

    def _sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 1))
            self._report(self._problem)

    def _report(self, problem: str | None) -> None:
        """At each change, and once a second as a sign of life."""
        if problem != self._problem and problem:
            log.warning("%s: its stream is not connected: %s", self._name, problem)
        elif problem != self._problem:
            log.info("%s: its stream is connected", self._name)
        elif time.monotonic() - self._reported_at < 1:
            return
        self._problem, self._reported_at = problem, time.monotonic()
        self._link.send(StreamReport(problem))
