"""Gives up the filters of earlier configs, which a session keeps, without giving up their backlog.

NATS queues for each subscription, and deletes the queue with it. So under MQTT 3.1.1, which is all that NATS
speaks, an old filter stays for as long as its messages come as fast as a backlog does.
"""

import logging
import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from offnominal_agent.sources.mqtt import control
from offnominal_agent.sources.mqtt.connection import Connection
from offnominal_agent.sources.mqtt.filters import covers
from offnominal_agent.store.files import write_atomically
from offnominal_agent.text import listed

_LOOK_SECONDS, _BACKLOG_MESSAGES = 1, 100
_QUIET_LOOKS = 2
"""In a row, with fewer messages than that. One could be intake's own stall."""
_HANG_UPS = 3
_LONGEST_STAY_SECONDS = 120
log = logging.getLogger(__name__)


class OldFilters:
    def __init__(self, filters: Sequence[str], folder: Path) -> None:
        self.staying: list[str] = []
        self._filters, self._file = filters, folder / "subscriptions"
        self._leaving: set[int] = set()
        self._is_old = lru_cache(maxsize=100_000)(self._matches)
        self._count = self._quiet_looks = self._hang_ups = 0
        self._look_at = self._leave_at = 0.0

    @property
    def is_pending(self) -> bool:
        return bool(self.staying or self._leaving)

    def start(self, connection: Connection) -> None:
        path = self._file
        known = set(path.read_text("utf-8", "replace").split("\0")) - {""} if path.exists() else set()
        if not known.issuperset(self._filters):
            self._note(sorted(known.union(self._filters)))
        self.staying, self._leaving = sorted(known.difference(self._filters)), set()
        self._count = self._quiet_looks = 0
        self._look_at = time.monotonic() + _LOOK_SECONDS
        self._leave_at = time.monotonic() + _LONGEST_STAY_SECONDS
        if connection.modern or not connection.terms.session_present:
            self._leave(connection)

    def heard(self, topic: str) -> None:
        self._count += self._is_old(topic)

    def leave_if_drained(self, connection: Connection) -> None:
        if not self.staying or time.monotonic() < self._look_at:
            return
        self._quiet_looks = self._quiet_looks + 1 if self._count < _BACKLOG_MESSAGES else 0
        if self._quiet_looks >= _QUIET_LOOKS:
            self._leave(connection)
        elif time.monotonic() >= self._leave_at:
            log.warning(
                "messages still come fast on %s. On NATS, any that wait are lost", listed(self.staying)
            )
            self._leave(connection)
        self._count, self._look_at = 0, time.monotonic() + _LOOK_SECONDS

    def unsubscribed(self, mid: int) -> None:
        if self._leaving == {mid}:
            self._note(self._filters)
        self._leaving.discard(mid)

    def hung_up(self) -> None:
        """A broker may hang up at the mention of a filter that it never granted."""
        self._hang_ups += bool(self._leaving)
        if self._leaving and self._hang_ups == _HANG_UPS:
            log.warning("the broker does not let us unsubscribe from the filters of an earlier config")
            self._note(self._filters)

    def _leave(self, connection: Connection) -> None:
        for some in control.in_packets(self.staying, connection.terms):
            log.info("unsubscribing from %s", listed(some))
            self._leaving.add(mid := connection.next_mid())
            connection.outgoing += control.unsubscribe(mid, some, modern=connection.modern)
        self.staying = []

    def _matches(self, topic: str) -> bool:
        return any(covers(each, topic) for each in self.staying)

    def _note(self, filters: Sequence[str]) -> None:
        write_atomically(self._file, "\0".join(filters).encode())
