"""Scores what is in the journal, and saves the results together with its place in the journal.

After a crash it starts again from the last save, so each message counts exactly once.
"""

import os
import select
import time
from collections import Counter
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

from offnominal_agent.config import configured_name
from offnominal_agent.core.message import BREAK_TOPIC, Message
from offnominal_agent.core.samples import SECOND
from offnominal_agent.live.backlog import Backlog
from offnominal_agent.live.feed import Feed
from offnominal_agent.live.guard import GUARD, GuardedFeed
from offnominal_agent.live.link import Briefing
from offnominal_agent.live.routing import Router, worker_for
from offnominal_agent.live.sensors import SensorFeed
from offnominal_agent.live.slate import Slate
from offnominal_agent.store import shelves
from offnominal_agent.store.clock import now
from offnominal_agent.store.database import Database
from offnominal_agent.store.journal import Journal
from offnominal_agent.store.status import WorkerReport

if TYPE_CHECKING:
    from offnominal_agent.live.cameras import CameraFeed

_TICK_SECONDS = 0.25
_DRAIN_SECONDS = 3


class Worker:
    def __init__(self, briefing: Briefing, link: Connection) -> None:
        config, self._part, self._link = briefing.config, briefing.part, link
        self._config, self._bell = config, briefing.bells[briefing.part]
        GUARD.slate, GUARD.suspended, GUARD.poisoned = (
            Slate(briefing.slate),
            briefing.suspended,
            briefing.poisoned,
        )
        self._database, key = Database(config.data_dir), f"{briefing.folder.name}/{self._part}"
        self._backlog = Backlog(Journal(briefing.folder), self._database, self._part, key)
        mine = {name: each for name, each in config.monitors.items() if worker_for(each) == self._part}
        self._router = Router(mine, config.broker.prefix)
        self._cameras: dict[str, CameraFeed] = {}
        self._feeds = {name: GuardedFeed(name, mine[name], self._feed(name)) for name in mine}
        self._online, self._lag = False, 0.0
        self._saved_at = self._save_cost = self._ticked_at = 0.0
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
                self._wait(0 if more else busy)
        except EOFError:
            deadline = time.monotonic() + _DRAIN_SECONDS
            while self._score() and time.monotonic() < deadline:
                pass
            self._save()

    def _feed(self, name: str) -> Feed[Any]:
        if self._config.monitors[name].kind != "frames":
            return SensorFeed(self._config, name, self._database)
        from offnominal_agent.live.cameras import CameraFeed

        self._cameras[name] = CameraFeed(self._config, name, self._database, GUARD.slate.renew)
        return self._cameras[name]

    def _wait(self, busy: float) -> None:
        # Under heavy load a pause lets each monitor's batch grow, which costs far less a message.
        pause = min(2 * busy, 2.0) if busy > 0.05 and not self._cameras else 0
        if pause:
            select.select([self._link], [], [], pause)
        ready = select.select([self._link, self._bell], [], [], 0.1 if busy else 0)[0]  # type: ignore[type-var]
        if self._bell in ready:
            os.read(self._bell, 65_536)
        if self._link in ready:
            self._online = self._link.recv().connected

    def _score(self) -> bool:
        """Returns whether more is waiting."""
        messages = self._backlog.take(self._portion)
        start = 0
        for end in [index for index, message in enumerate(messages) if message.topic == BREAK_TOPIC]:
            self._deal(messages[start:end])
            for feed in self._feeds.values():
                feed.interrupt(messages[end].received)
            start = end + 1
        self._deal(messages[start:])
        if messages:
            self._lag = max(self._lag, (now() - messages[0].received) / SECOND)
        video_waits = self._catch_up()
        return self._backlog.waiting or video_waits

    def _portion(self, messages: Sequence[Message]) -> int:
        """All of them, or up to where a camera has a full batch of parts."""
        batches = {name: feed.batch for name, feed in self._cameras.items() if not feed.video}
        dealt: Counter[str] = Counter()
        for count, message in enumerate(messages if batches else (), 1):
            names = self._router.monitors(message.topic)
            dealt.update(names)
            if any(dealt[name] == batches.get(name) for name in names):
                return count
        return len(messages)

    def _catch_up(self) -> bool:
        """Gives the video monitor that has waited longest its turn. Returns whether any still waits."""
        waiting = [(since, name) for name, feed in self._cameras.items() if (since := feed.waiting_since)]
        if waiting:
            _, name = min(waiting)
            with GUARD.slate.noting(name):
                self._cameras[name].catch_up(self._backlog.waiting)
        return any(feed.waiting_since for feed in self._cameras.values())

    def _deal(self, messages: Sequence[Message]) -> None:
        dealt: dict[str, list[Message]] = {}
        for message in messages:
            for name in self._router.monitors(message.topic):
                dealt.setdefault(name, []).append(message)
        for name, share in dealt.items():
            with GUARD.slate.noting(name):
                self._feeds[name].take(share)

    def _tick(self) -> None:
        self._ticked_at = time.monotonic()
        for name, feed in self._feeds.items():
            with GUARD.slate.noting(name):
                feed.tick(self._online)

    def _send_outbox(self) -> None:
        outbox = []
        for feed in self._feeds.values():
            for ledger in feed.ledgers:
                outbox += ledger.outbox
                ledger.outbox = []
        if outbox:
            self._link.send(outbox)

    def _checkpoint_due(self) -> bool:
        """Once a second, and sooner for news, but never so often that saving crowds out scoring."""
        elapsed = time.monotonic() - self._saved_at
        if elapsed >= min(max(1, 20 * self._save_cost), 10):
            return True
        if elapsed < max(0.05, 10 * self._save_cost):
            return False
        ledgers = (ledger for feed in self._feeds.values() for ledger in feed.ledgers)
        return any(ledger.urgent or (self._first_results and ledger.unsaved) for ledger in ledgers)

    def _checkpoint(self) -> None:
        for name, feed in self._feeds.items():
            feed.refresh(GUARD.suspended.get(name, 0) > now())
        began = time.monotonic()
        shelved = self._save()
        statuses = [status for feed in self._feeds.values() for status in feed.statuses()]
        for status in statuses:
            status.shelved_until = shelved.get(status.name) or shelved.get(configured_name(status.name))
        self._link.send(WorkerReport(self._backlog.batch, self._lag, statuses))
        self._send_outbox()
        self._lag, self._saved_at = 0.0, time.monotonic()
        self._save_cost = self._saved_at - began

    def _save(self) -> dict[str, int]:
        """If the database cannot be written, this process ends, and the next starts from the last save."""
        shelved = shelves.shelved(self._database)
        unsaved = [feed for feed in self._feeds.values() if any(ledger.unsaved for ledger in feed.ledgers)]
        if unsaved or self._backlog.unsaved:
            with self._database.writing():
                for feed in unsaved:
                    feed.save(self._database, shelved)
                self._backlog.save(self._database)
            self._first_results &= not unsaved
        return shelved
