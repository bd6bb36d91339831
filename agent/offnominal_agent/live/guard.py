"""Keeps one monitor from taking its worker, and so the other monitors, down with it."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from offnominal_agent.config import Monitor
from offnominal_agent.core.message import Message
from offnominal_agent.errors import UserError
from offnominal_agent.live.feed import Feed
from offnominal_agent.live.slate import Slate
from offnominal_agent.store.clock import now
from offnominal_agent.store.database import Database

_FIRST_SLICE = 16


@dataclass
class Guard:
    slate: Slate = field(default_factory=Slate)
    suspended: Mapping[str, int] = field(default_factory=dict)
    """Until when each task is left alone. A task is a monitor's name, or `loading` of it."""
    poisoned: Collection[str] = ()
    """Monitors whose next messages end the process even with the detector left alone."""

    @contextmanager
    def loading_model(self, monitor: str) -> Iterator[None]:
        if self.suspended.get(loading(monitor), 0) > now():
            raise UserError(f"{monitor}: loading its model hung or crashed, and will be tried again later")
        failure = None
        with self.slate.noting(loading(monitor)):
            try:
                yield
            except Exception as error:  # The process survives this one, so the note must go.
                failure = error
        if failure:
            raise failure


GUARD = Guard()
"""This process's. A worker's is filled in from its briefing."""


def loading(monitor: str) -> str:
    return f"{monitor}/model"


class GuardedFeed:
    """A feed that takes a backlog in slices, and can refuse messages that it cannot survive."""

    def __init__(self, name: str, monitor: Monitor, feed: Feed[Any]) -> None:
        self._name, self._monitor, self._feed = name, monitor, feed
        self._poisoned = name in GUARD.poisoned
        self._set_aside = False
        self._slice = _FIRST_SLICE

    def __getattr__(self, name: str) -> Any:
        return getattr(self._feed, name)

    def take(self, messages: Sequence[Message]) -> None:
        """`detector_timeout` holds for each slice, so that a long queue is not taken for a hang."""
        if self._poisoned:
            self._refuse(messages)
            return
        start = 0
        while start < len(messages):
            # A camera must see all that waits, to skip to the newest frame.
            part = messages if self._monitor.kind == "frames" else messages[start : start + self._slice]
            began = time.monotonic()
            self._feed.take(part)
            GUARD.slate.renew()
            start += len(part)
            fitting = len(part) * self._monitor.detector_timeout / 20 / max(time.monotonic() - began, 1e-6)
            self._slice = max(1, int(min(fitting, max(self._slice, 8 * len(part)))))

    def save(self, database: Database, shelved: Collection[str]) -> None:
        self._feed.save(database, shelved)
        self._poisoned &= not self._set_aside

    def _refuse(self, messages: Sequence[Message]) -> None:
        ledger = self._feed.ledger
        ledger.books.tally.received += len(messages)
        cause = f"one of {len(messages)} messages crashed the worker each time it was read"
        ledger.refuse({"unreadable": len(messages)}, {"unreadable": cause})
        self._set_aside = True
