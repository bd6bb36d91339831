"""Scores what is in the journal, and saves the results together with its place in the journal.

After a crash it starts again from the last save, so each message counts exactly once.
"""

import os
import select
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

from offnominal_agent.config import configured_name
from offnominal_agent.core.message import BREAK_TOPIC, Message
from offnominal_agent.core.samples import SECOND
from offnominal_agent.live.link import Briefing
from offnominal_agent.live.routing import Router, worker_for
from offnominal_agent.live.scoring.backlog import Backlog
from offnominal_agent.live.scoring.feed import Feed, Station
from offnominal_agent.live.scoring.guard import Guard
from offnominal_agent.live.slate import Slate
from offnominal_agent.store import shelves
from offnominal_agent.store.clock import now
from offnominal_agent.store.database import Database
from offnominal_agent.store.journal import Journal
from offnominal_agent.store.status import WorkerReport

F = TypeVar("F", bound=Feed[Any])

_TICK_SECONDS = 0.25
_DRAIN_SECONDS = 3
_PAUSE = 0.1
_FLEET_PAUSE = 3.0
_FLEET = 50


class Worker(Generic[F]):
    def __init__(self, briefing: Briefing, link: Connection, feed: Callable[[Station, str], F]) -> None:
        config, part = briefing.config, briefing.part
        self._link, self._bell = link, briefing.bells[part]
        self._database, key = Database(config.data_dir), f"{briefing.folder.name}/{part}"
        self._backlog = Backlog(Journal(briefing.folder), self._database, part, key)
        guard = Guard(Slate(briefing.slate), briefing.suspended, set(briefing.poisoned))
        station = Station(config, self._database, guard)
        self._news = station.news
        mine = {name: each for name, each in config.monitors.items() if worker_for(each) == part}
        self._router = Router(mine, config.broker.prefix)
        self._feeds = {name: feed(station, name) for name in mine}
        self._watched = 0
        self._is_awaited = any(each.publishes_verdicts for each in mine.values())
        self._online, self._lag = False, 0.0
        self._saved_at = self._save_cost = self._ticked_at = self._refresh_at = 0.0
        self._first_results = True

    def run(self) -> None:
        self._checkpoint()
        try:
            while True:
                began = time.monotonic()
                more = self._score()
                if not more and began - self._ticked_at >= _TICK_SECONDS:
                    self._tick()
                busy = time.monotonic() - began
                self._send_outbox()
                if self._checkpoint_due():
                    self._checkpoint()
                self._wait(0 if more else self._pause(busy), 0 if more else 0.1)
        except EOFError:
            deadline = time.monotonic() + _DRAIN_SECONDS
            while self._score() and time.monotonic() < deadline:
                pass
            self._save()

    def _pause(self, busy: float) -> float:
        """Under load a pause lets each monitor's batch grow, which costs far less a message.

        There is none where a line may be waiting for each verdict.
        """
        is_swamped_fleet = self._watched >= _FLEET and busy > 2 * _PAUSE
        return 0 if self._is_awaited else min(5 * busy, _FLEET_PAUSE if is_swamped_fleet else _PAUSE)

    def _wait(self, least: float, more: float) -> None:
        if least:
            select.select([self._link], [], [], least)
        ready = select.select([self._link, self._bell], [], [], more)[0]  # type: ignore[type-var]
        if self._bell in ready:
            os.read(self._bell, 65_536)
        if self._link in ready:
            self._online = self._link.recv().connected

    def _score(self) -> bool:
        """Returns whether more is waiting."""
        messages = self._backlog.take(self._messages_a_read, self._portion)
        start = 0
        for end in [index for index, message in enumerate(messages) if message.topic == BREAK_TOPIC]:
            self._deal(messages[start:end])
            for feed in self._feeds.values():
                feed.interrupt(messages[end].received)
            start = end + 1
        self._deal(messages[start:])
        if messages:
            self._lag = max(self._lag, (now() - messages[0].received) / SECOND)
        return self._backlog.waiting

    @property
    def _messages_a_read(self) -> int:
        """Few enough to stay in the cache, and yet a good batch for each monitor."""
        return max(5000, 100 * self._watched)

    def _portion(self, messages: Sequence[Message]) -> int:
        """How many of these to score before the next chance to save and to report."""
        return len(messages)

    def _deal(self, messages: Sequence[Message]) -> None:
        dealt: defaultdict[str, list[Message]] = defaultdict(list)
        monitors = self._router.monitors
        for message in messages:
            for name in monitors(message.topic):
                dealt[name].append(message)
        for name, share in dealt.items():
            self._feeds[name].take(share)

    def _tick(self) -> None:
        self._ticked_at = time.monotonic()
        for feed in self._feeds.values():
            feed.tick(self._online)

    def _send_outbox(self) -> None:
        if self._news.outbox:
            self._link.send(self._news.outbox)
            self._news.outbox = []

    def _checkpoint_due(self) -> bool:
        """Once a second, and sooner for news, but never so often that saving crowds out scoring."""
        elapsed = time.monotonic() - self._saved_at
        if elapsed >= min(max(1, 20 * self._save_cost), 10):
            return True
        if elapsed < max(0.05, 10 * self._save_cost):
            return False
        return self._news.urgent or (self._first_results and self._backlog.unsaved)

    def _checkpoint(self) -> None:
        self._refresh()
        began = time.monotonic()
        shelved = self._save()
        statuses = [status for feed in self._feeds.values() for status in feed.statuses()]
        self._watched = len(statuses)
        for status in statuses if shelved else ():
            status.shelved_until = shelved.get(status.name) or shelved.get(configured_name(status.name))
        self._link.send(WorkerReport(self._backlog.batch, self._lag, statuses))
        self._send_outbox()
        self._lag, self._saved_at = 0.0, time.monotonic()
        self._save_cost = self._saved_at - began

    def _refresh(self) -> None:
        """Looks for new models, less often where there are so many that looking is work."""
        began = time.monotonic()
        if began >= self._refresh_at:
            for feed in self._feeds.values():
                feed.refresh()
            self._refresh_at = began + min(50 * (time.monotonic() - began), 4)

    def _save(self) -> dict[str, int]:
        """If the database cannot be written, this process ends, and the next starts from the last save."""
        shelved = shelves.shelved(self._database)
        unsaved = [feed for feed in self._feeds.values() if feed.unsaved]
        if unsaved or self._backlog.unsaved:
            with self._database.writing():
                for feed in unsaved:
                    feed.save(shelved)
                self._backlog.save(self._database)
            self._first_results &= not unsaved
            self._news.urgent = False
        return shelved
