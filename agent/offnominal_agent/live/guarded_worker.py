"""A worker whose monitors the supervisor can time, and tell apart after a crash."""

from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any, cast

from offnominal_agent.live.feed import Feed
from offnominal_agent.live.guard import GUARD, GuardedFeed
from offnominal_agent.live.link import Briefing
from offnominal_agent.live.slate import Slate
from offnominal_agent.live.worker import Worker


class GuardedWorker(Worker):
    def __init__(self, briefing: Briefing, link: Connection) -> None:
        GUARD.slate = Slate(briefing.slate)
        GUARD.suspended, GUARD.poisoned = briefing.suspended, briefing.poisoned
        super().__init__(briefing, link)
        for name, feed in self._feeds.items():
            self._feeds[name] = cast(Feed[Any], GuardedFeed(name, briefing.config.monitors[name], feed))

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        with GUARD.slate.noting(name):
            yield

    def _restart_timer(self) -> None:
        GUARD.slate.renew()

    def _watchdog(self) -> None:
        """The supervisor does this, by the slate."""
