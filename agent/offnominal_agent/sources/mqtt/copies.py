"""Drops the copies of a message on crossing filters, where the broker has no subscription identifiers.

Such a broker sends a message once, as RabbitMQ does, or once for each filter, as NATS does. The agent finds
out which by subscribing twice to its own presence. If that comes twice, then of every N equal messages on a
topic that N filters match, one is kept. Until that is known, all are.
"""

import time
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

from offnominal_agent.sources.mqtt.filters import covers
from offnominal_agent.store.files import write_atomically

_BACKLOG_SECONDS = 60
"""What was queued before the filters crossed comes only once, and is given this long to arrive."""
_MOST_AWAITED = 100_000


class CountedCopies:
    def __init__(self, crossing: Collection[str], folder: Path) -> None:
        self.is_due = False
        """Whether `is_copy` is worth asking."""
        self._crossing, self._mark = sorted(crossing), folder / "broker-sends-copies"
        """The file holds the filters of which it is known, since a backlog arrives before the presence."""
        self._known = "\0".join(self._crossing).encode()
        self._matching = lru_cache(maxsize=_MOST_AWAITED)(self._count_matching)
        self._heard: dict[tuple[str, int], int] = {}
        """How many have come of each message that has more copies to come."""
        self._presences, self._trusted_at = 0, 0.0
        self._is_marked = self._is_stopped = False

    def start(self, session_present: bool) -> None:
        self._is_marked = session_present and self._mark.exists() and self._mark.read_bytes() == self._known
        if not self._is_marked:
            self._mark.unlink(missing_ok=True)
        self._presences, self._is_stopped, self.is_due = 0, False, self._is_marked
        self._trusted_at = time.monotonic() + _BACKLOG_SECONDS * session_present

    def stop(self) -> None:
        """One of the filters has been refused."""
        self._mark.unlink(missing_ok=True)
        self._is_stopped, self.is_due = True, False

    def heard_presence(self) -> None:
        self._presences += 1
        self.is_due |= self._presences == 2 and not self._is_stopped

    def is_copy(self, topic: str, checksum: int) -> bool:
        if not self._is_marked:
            if time.monotonic() < self._trusted_at:
                return False
            write_atomically(self._mark, self._known)
            self._is_marked = True
        if (copies := self._matching(topic)) < 2:
            return False
        if len(self._heard) >= _MOST_AWAITED:
            self._heard.clear()
        heard = self._heard.pop((topic, checksum), 0) + 1
        if heard < copies:
            self._heard[topic, checksum] = heard
        return heard > 1

    def _count_matching(self, topic: str) -> int:
        return sum(covers(each, topic) for each in self._crossing)
