"""Scores what is in the journal, and saves the results together with its place in the journal.

After a crash it starts again from the last save, so each message counts exactly once.
"""

import os
import select
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from multiprocessing.connection import Connection

from offnominal_agent import kinds
from offnominal_agent.clock import now
from offnominal_agent.core.message import BREAK_TOPIC, SESSION_KEPT, Message
from offnominal_agent.core.samples import SECOND
from offnominal_agent.kinds.runner import WorkerContext
from offnominal_agent.queries.status import WorkerReport
from offnominal_agent.runtime.ipc import WorkerConfig
from offnominal_agent.runtime.watchdog import Guard, Heartbeat
from offnominal_agent.runtime.workers.cursor import JournalCursor
from offnominal_agent.runtime.workers.model_cache import ModelCache
from offnominal_agent.sources.mqtt.routing import Router
from offnominal_agent.store import shelving
from offnominal_agent.store.database import Database
from offnominal_agent.store.journal import Journal

_TICK_SECONDS = 0.25
_DRAIN_SECONDS = 3
_PAUSE = 0.1
_FLEET_PAUSE = 3.0
_FLEET = 50


class Worker:
    def __init__(self, settings: WorkerConfig, link: Connection) -> None:
        config, worker = settings.config, settings.process
        self._link, self._wakeup_fd = link, settings.wakeup_fds[worker]
        self._database, key = Database(config.data_dir), f"{settings.folder.name}/{worker}"
        self._cursor = JournalCursor(Journal(settings.folder), self._database, worker, key)
        self._guard = Guard(Heartbeat(settings.heartbeat), settings.suspended, set(settings.poisoned))
        context = WorkerContext(
            config, self._database, self._guard.heartbeat, ModelCache(config, self._guard).current
        )
        self._outbox = context.outbox
        mine = {name: each for name, each in config.monitors.items() if settings.workers[name] == worker}
        self._router = Router(mine, config.broker.prefix)
        self._runners = {name: kinds.of(monitor).runner(context, name) for name, monitor in mine.items()}
        self._refused_poison: set[str] = set()
        self._watched = 0
        self._is_awaited = settings.is_awaited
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
        ready = select.select([self._link, self._wakeup_fd], [], [], more)[0]  # type: ignore[type-var]
        if self._wakeup_fd in ready:
            os.read(self._wakeup_fd, 65_536)
        if self._link in ready:
            self._online = self._link.recv().connected

    def _score(self) -> bool:
        """Returns whether more is waiting."""
        messages = self._cursor.take(self._messages_a_read, self._portion)
        start = 0
        for end in [index for index, message in enumerate(messages) if message.topic == BREAK_TOPIC]:
            self._dispatch(messages[start:end])
            for runner in self._runners.values():
                runner.interrupt(messages[end].received, session_kept=messages[end].payload == SESSION_KEPT)
            start = end + 1
        self._dispatch(messages[start:])
        if messages:
            self._lag = max(self._lag, (now() - messages[0].received) / SECOND)
        return self._cursor.waiting

    @property
    def _messages_a_read(self) -> int:
        """Few enough to stay in the cache, and yet a good batch for each monitor."""
        return max(5000, 100 * self._watched)

    def _portion(self, messages: Sequence[Message]) -> int:
        """How many of these to score before the next chance to save and to report."""
        return len(messages)

    def _dispatch(self, messages: Sequence[Message]) -> None:
        by_monitor: defaultdict[str, list[Message]] = defaultdict(list)
        monitors = self._router.monitors
        for message in messages:
            for name in monitors(message.topic):
                by_monitor[name].append(message)
        for name, share in by_monitor.items():
            if name in self._guard.poisoned:
                self._refuse(name, len(share))
                continue
            with self._guard.heartbeat.running(name):
                self._runners[name].take(share)

    def _refuse(self, name: str, count: int) -> None:
        """For messages that are known to end the process."""
        cause = f"one of {count} messages crashed the worker each time it was read"
        self._runners[name].tally.received += count
        self._runners[name].stats.refuse({"unreadable": count}, {"unreadable": cause})
        self._refused_poison.add(name)

    def _tick(self) -> None:
        self._ticked_at = time.monotonic()
        for runner in self._runners.values():
            runner.tick(self._online)

    def _send_outbox(self) -> None:
        if self._outbox.publications:
            self._link.send(self._outbox.publications)
            self._outbox.publications = []

    def _checkpoint_due(self) -> bool:
        """Once a second, and sooner for a new alarm, but never so often that saving crowds out scoring."""
        elapsed = time.monotonic() - self._saved_at
        if elapsed >= min(max(1, 20 * self._save_cost), 10):
            return True
        if elapsed < max(0.05, 10 * self._save_cost):
            return False
        return self._outbox.urgent or (self._first_results and self._cursor.unsaved)

    def _checkpoint(self) -> None:
        self._refresh()
        began = time.monotonic()
        shelved = self._save()
        statuses = [status for runner in self._runners.values() for status in runner.statuses()]
        self._watched = len(statuses)
        for status in statuses if shelved else ():
            status.shelved_until = shelving.until(shelved, status.name)
        self._link.send(WorkerReport(self._cursor.batch, self._lag, statuses))
        self._send_outbox()
        self._lag, self._saved_at = 0.0, time.monotonic()
        self._save_cost = self._saved_at - began

    def _refresh(self) -> None:
        """Looks for new models, less often where there are so many that looking is work."""
        began = time.monotonic()
        if began >= self._refresh_at:
            for name, runner in self._runners.items():
                runner.refresh(self._guard.suspension(name))
            self._refresh_at = began + min(50 * (time.monotonic() - began), 4)

    def _save(self) -> dict[str, int]:
        """If the database cannot be written, this process ends, and the next starts from the last save."""
        shelved = shelving.shelved(self._database)
        unsaved = [runner for runner in self._runners.values() if runner.unsaved]
        if unsaved or self._cursor.unsaved:
            with self._database.writing():
                for runner in unsaved:
                    runner.save(shelved)
                self._cursor.save(self._database)
            self._first_results &= not unsaved
            self._guard.poisoned -= self._refused_poison
            self._outbox.urgent = False
        return shelved


class SlowWorker(Worker):
    """For slow kinds, such as cameras. Its monitors take turns, a small batch at a time."""

    def _pause(self, busy: float) -> float:
        return 0

    def _score(self) -> bool:
        """Also gives a turn to the monitor whose left-over work has waited longest."""
        behind = super()._score()
        if waiting := [
            (since, name) for name, runner in self._runners.items() if (since := runner.waiting_since)
        ]:
            self._runners[min(waiting)[1]].catch_up(behind)
        return behind or any(runner.waiting_since for runner in self._runners.values())

    def _portion(self, messages: Sequence[Message]) -> int:
        """All of them, or up to where a monitor has a full batch."""
        batches = {name: runner.batch_limit for name, runner in self._runners.items() if runner.batch_limit}
        by_monitor: Counter[str] = Counter()
        for count, message in enumerate(messages if batches else (), 1):
            names = self._router.monitors(message.topic)
            by_monitor.update(names)
            if any(by_monitor[name] == batches.get(name) for name in names):
                return count
        return len(messages)
