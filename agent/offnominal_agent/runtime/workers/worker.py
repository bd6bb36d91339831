"""Scores what is in the journal, and saves the results together with its place in the journal.

After a crash it starts again from the last save, so each message counts exactly once.
What is to be published enters the outbox with that save. Only verdicts go there sooner, since a line may be
waiting for each: a crash before the save then publishes them twice, and never loses one.
"""

import logging
import os
import select
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from multiprocessing.connection import Connection
from operator import attrgetter

from offnominal_agent.clock import now
from offnominal_agent.core.message import BREAK_TOPIC, SESSION_KEPT, Message, Publication
from offnominal_agent.core.samples import SECOND
from offnominal_agent.kinds.runner import WorkerContext
from offnominal_agent.queries.status import WorkerReport
from offnominal_agent.runtime.ipc import BareVerdicts, Command, FramesWanted, WorkerConfig, wake
from offnominal_agent.runtime.watchdog import Guard, Heartbeat
from offnominal_agent.runtime.workers.cursor import JournalCursor
from offnominal_agent.runtime.workers.model_cache import ModelCache
from offnominal_agent.runtime.workers.runners import Runners
from offnominal_agent.sources.mqtt.routing import RouterWithHistory
from offnominal_agent.store import outbox, shelving
from offnominal_agent.store.database import Database
from offnominal_agent.store.journal import Journal
from offnominal_agent.text import printable

_TICK_SECONDS = 0.25
_DRAIN_SECONDS = 3
_ASK_AGAIN_SECONDS = 1
_PAUSE = 0.1
_FLEET_PAUSE = 3.0
_FLEET = 50
_COMMAND_SECONDS = 60
"""For so long after the message that called for it, a command to equipment may still be sent."""
log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: WorkerConfig, link: Connection) -> None:
        config, worker = settings.config, settings.process
        self._link, self._wakeup_fd = link, settings.wakeup_fds[worker]
        self._database, key = Database(config.data_dir), f"{settings.folder.name}/{worker}"
        self._router = RouterWithHistory(config.monitors, config.broker.prefix, settings.former_topics)
        journal = Journal(settings.folder)
        self._cursor = JournalCursor(journal, self._database, worker, key, self._router.ends)
        self._guard = Guard(Heartbeat(settings.heartbeat), settings.suspended, set(settings.poisoned))
        context = WorkerContext(
            config, self._database, self._guard.heartbeat, ModelCache(config, self._guard).current
        )
        self._track_records = context.track_records
        self._outbox, self._outbox_fd = context.outbox, settings.outbox_fd
        self._destination = outbox.of_agent(settings.folder) if config.broker.publish else None
        mine = [name for name in config.monitors if settings.workers[name] == worker]
        self._era = self._router.era_of(journal.following(worker, self._cursor.batch))
        self._runners = Runners(context, mine, self._router, self._era, self._save, self._refresh_one)
        self._unstored: list[Publication] = []
        self._unrouted = 0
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
                self._store_verdicts()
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
        messages = self._cursor.take(self._messages_a_read, self._prepare)
        start = 0
        for end in [index for index, message in enumerate(messages) if message.topic == BREAK_TOPIC]:
            self._dispatch(messages[start:end])
            for runner in self._runners.values():
                runner.interrupt(messages[end].received, session_kept=messages[end].payload == SESSION_KEPT)
            self._collect(messages[end].received)
            start = end + 1
        self._dispatch(messages[start:])
        if messages:
            self._lag = max(self._lag, (now() - messages[0].received) / SECOND)
        return self._cursor.waiting

    @property
    def _messages_a_read(self) -> int:
        """Few enough to stay in the cache, and yet a good batch for each monitor."""
        return max(5000, 100 * self._watched)

    def _prepare(self, messages: Sequence[Message]) -> int:
        self._era = self._router.era_of(self._cursor.read_to)
        return self._portion(messages[: self._runners.prepare(messages, self._era)])

    def _portion(self, messages: Sequence[Message]) -> int:
        """How many of these to score before the next chance to save and to report."""
        return len(messages)

    def _dispatch(self, messages: Sequence[Message]) -> None:
        by_monitor: defaultdict[str, list[Message]] = defaultdict(list)
        takers, era = self._router.takers, self._era
        for message in messages:
            for name in takers(message.topic, era):
                by_monitor[name].append(message)
        mine = {name: share for name, share in by_monitor.items() if name in self._runners}
        if len(messages) > max(map(len, mine.values()), default=0):
            self._count_unrouted(messages)
        for name, share in mine.items():
            if name in self._guard.poisoned:
                self._refuse(name, share)
                continue
            with self._guard.heartbeat.running(name):
                self._runners[name].take(share)
            self._collect(share[-1].received)

    def _count_unrouted(self, messages: Sequence[Message]) -> None:
        for topic, count in Counter(map(attrgetter("topic"), messages)).items():
            if self._runners.keys().isdisjoint(self._router.takers(topic, self._era)):
                self._unrouted += count
                log.warning(
                    "no monitor takes %s any more, so %d messages are not scored", printable(topic), count
                )

    def _refuse(self, name: str, messages: Sequence[Message]) -> None:
        """For messages that are known to end the process."""
        cause = f"one of {len(messages)} messages crashed the worker each time it was read"
        self._runners[name].refuse_unread(messages, cause)
        self._collect(messages[-1].received)
        self._refused_poison.add(name)

    def _tick(self) -> None:
        self._ticked_at = time.monotonic()
        for runner in self._runners.values():
            runner.tick(self._online)
        self._collect(now())

    def _collect(self, called_for: int) -> None:
        """Takes what the runners have to publish. A stored command could outlast its cause, so none is."""
        bare, self._outbox.bare_verdicts = self._outbox.bare_verdicts, []
        if bare and self._destination:
            self._link.send(BareVerdicts(bare))
        made, self._outbox.publications = self._outbox.publications, []
        expires = time.monotonic() + _COMMAND_SECONDS - abs(now() - called_for) / SECOND
        for each in made:
            if not each.always:
                self._unstored.append(each)
            elif time.monotonic() < expires:
                self._link.send(Command(each, expires))

    def _store_verdicts(self) -> None:
        verdicts = [each for each in self._unstored if each.expendable]
        self._unstored = [each for each in self._unstored if not each.expendable]
        if verdicts and self._destination:
            with self._database.writing_unsynced():
                outbox.add(self._database, verdicts, self._destination)
            wake(self._outbox_fd)

    def _checkpoint_due(self) -> bool:
        """Once a second, and sooner for a new alarm, but never so often that saving crowds out scoring."""
        elapsed = time.monotonic() - self._saved_at
        if elapsed >= min(max(1, 20 * self._save_cost), 10):
            return True
        if elapsed < max(0.05, 10 * self._save_cost):
            return False
        return self._outbox.urgent or (self._first_results and self._cursor.unsaved)

    def _checkpoint(self) -> None:
        if not self._cursor.waiting:
            self._runners.return_to_config()
        self._refresh()
        began = time.monotonic()
        shelved = self._save()
        statuses = [status for runner in self._runners.values() for status in runner.statuses()]
        self._watched = len(statuses)
        for status in statuses if shelved else ():
            status.shelved_until = shelving.until(shelved, status.name)
        self._link.send(WorkerReport(self._cursor.batch, self._lag, statuses, self._unrouted))
        self._lag, self._unrouted, self._saved_at = 0.0, 0, time.monotonic()
        self._save_cost = self._saved_at - began

    def _refresh(self) -> None:
        """Looks for new models, less often where there are so many that looking is work."""
        began = time.monotonic()
        if began >= self._refresh_at:
            self._track_records.refresh(self._database)
            for name in self._runners:
                self._refresh_one(name)
            self._refresh_at = began + min(50 * (time.monotonic() - began), 4)

    def _refresh_one(self, name: str) -> None:
        self._runners[name].refresh(self._guard.suspension(name))

    def _save(self) -> dict[str, int]:
        """If the database cannot be written, this process ends, and the next starts from the last save."""
        shelved = shelving.shelved(self._database)
        unsaved = [runner for runner in self._runners.values() if runner.unsaved]
        if unsaved or self._cursor.unsaved or self._unstored or self._outbox.publications:
            with self._database.writing():
                for runner in unsaved:
                    runner.save(shelved)
                self._collect(now())
                if self._destination:
                    outbox.add(self._database, self._unstored, self._destination)
                self._cursor.save(self._database)
            if self._unstored:
                self._unstored = []
                wake(self._outbox_fd)
            self._first_results &= not unsaved
            self._guard.poisoned -= self._refused_poison
            self._outbox.urgent = False
        return shelved


class SlowWorker(Worker):
    """For slow kinds, such as cameras. Its monitors take turns, a small batch at a time."""

    def __init__(self, settings: WorkerConfig, link: Connection) -> None:
        super().__init__(settings, link)
        self._streams = [name for name in self._runners if settings.config.monitors[name].has_stream]
        self._asked: dict[str, tuple[int, float]] = {}
        """For each stream: how many frames it had sent when it was last asked for one, and when that was."""

    def _pause(self, busy: float) -> float:
        return 0

    def _ask_for_frames(self) -> None:
        """Call it when the journal is empty. It asks again now and then, as a process may have restarted."""
        wanted, moment = [], time.monotonic()
        for name in self._streams:
            runner = self._runners[name]
            count, asked_at = self._asked.get(name, (-1, 0.0))
            is_due = count != runner.tally.received or moment - asked_at > _ASK_AGAIN_SECONDS
            if is_due and not runner.waiting_since:
                self._asked[name] = runner.tally.received, moment
                wanted.append(name)
        if wanted:
            self._link.send(FramesWanted(wanted))

    def _score(self) -> bool:
        """Also gives a turn to the monitor whose left-over work has waited longest."""
        behind = super()._score()
        if not behind:
            self._ask_for_frames()
        if waiting := [
            (since, name) for name, runner in self._runners.items() if (since := runner.waiting_since)
        ]:
            self._runners[min(waiting)[1]].catch_up(behind)
            self._collect(now())
        return behind or bool(waiting)

    def _portion(self, messages: Sequence[Message]) -> int:
        """All of them, or up to where a monitor has a full batch."""
        batches = {name: runner.batch_limit for name, runner in self._runners.items() if runner.batch_limit}
        by_monitor: Counter[str] = Counter()
        for count, message in enumerate(messages if batches else (), 1):
            names = self._router.takers(message.topic, self._era).keys()
            by_monitor.update(names)
            if any(by_monitor[name] == batches.get(name) for name in names):
                return count
        return len(messages)
