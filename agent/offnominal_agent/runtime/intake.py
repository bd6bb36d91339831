"""Takes messages from the broker into the journal, and acknowledges each only once it is on the disk."""

import logging
import os
import select
import sqlite3
import time
import zlib
from functools import lru_cache
from itertools import islice
from multiprocessing.connection import Connection
from typing import Any

from offnominal_agent.clock import now
from offnominal_agent.core.message import BREAK_TOPIC, SESSION_KEPT, Message
from offnominal_agent.queries.broker_status import BrokerStatus
from offnominal_agent.runtime.ipc import BareVerdicts, Cleared, Command, Saved, WorkerConfig, wake
from offnominal_agent.sinks.mqtt.sender import Sender
from offnominal_agent.sources.mqtt.packets import COPY, OVERSIZED, RETAIN
from offnominal_agent.sources.mqtt.queued import BrokerQueue
from offnominal_agent.sources.mqtt.repeats import Repeats
from offnominal_agent.sources.mqtt.routing import RouterWithHistory
from offnominal_agent.sources.mqtt.session import Session, presence_topic
from offnominal_agent.sources.mqtt.subscriptions import DROPPED_TOPIC, VERSION_TOPIC
from offnominal_agent.store import outbox, space
from offnominal_agent.store.journal import Journal, client_id

_BATCH_MESSAGES = 2000
_BATCH_BYTES = 2**20
_BATCH_SECONDS = 0.05
_AWAITED_BATCH_SECONDS = 0.014
"""Where verdicts are published, since a line may be waiting for each."""
_LULL_SECONDS = 0.002
"""So long a pause ends a batch early: the broker may be waiting for acknowledgements before it sends more."""
_LEAST_WINDOW = 10
_BACKLOG_BYTES = 2 * 10**9
_GOODBYE_SECONDS = 1
_SPARE_PAGES = 16_384
log = logging.getLogger(__name__)


class Intake:
    def __init__(self, settings: WorkerConfig, link: Connection) -> None:
        config = settings.config
        self._link, self._wakeup_fds, self._outbox_fd = link, settings.wakeup_fds, settings.outbox_fd
        self._workers = settings.workers
        self._router = RouterWithHistory(config.monitors, config.broker.prefix, settings.former_topics)
        self._journal = Journal(settings.folder)
        self._journal.start_after(max([0, *settings.positions.values(), *self._router.ends]))
        self._status = BrokerStatus(unrouted=self._journal.keep_only(self._wakeup_fds, settings.positions))
        self._status.is_used = config.uses_broker
        if self._status.unrouted:
            log.warning("%d messages in the journal were for monitors that are gone", self._status.unrouted)
        self._scored = {worker: settings.positions.get(worker, 0) for worker in self._wakeup_fds}
        self._trimmed: dict[str, int] = {}
        self._patience = _AWAITED_BATCH_SECONDS if settings.is_awaited else _BATCH_SECONDS
        self._is_awaited, self._queue = settings.is_awaited, BrokerQueue()
        self._routes = lru_cache(maxsize=100_000)(self._route)
        kept_id, self._first_session = client_id(settings.folder)
        name = config.broker.client_id or kept_id
        self._presence = presence_topic(config.broker, name)
        self._cleared: list[str] = []
        self._sender = Sender(
            config.data_dir, outbox.of_agent(settings.folder), self._presence, self._cleared.append
        )
        filters = self._router.current.subscriptions
        self._session = Session(
            config.broker, name, filters, settings.folder, self._opened, self._arrived, self._sender
        )
        self._repeats = Repeats(settings.folder)
        self._copies, self._old_filters = self._session.copies, self._session.old_filters
        self._window = 0
        """How many messages had come at the last lull: perhaps all that the broker sends ahead."""
        self._start_batch()

    def run(self) -> None:
        reported_at, reported = 0.0, ""
        try:
            while True:
                if time.monotonic() - reported_at > 1 or reported != str(self._session.problem):
                    reported_at, reported = time.monotonic(), str(self._session.problem)
                    self._report()
                self._turn()
        except (EOFError, ConnectionError):
            self._leave()

    def _leave(self) -> None:
        """It waits a moment for confirmations, so that the next start publishes nothing twice."""
        session, deadline = self._session, time.monotonic() + _GOODBYE_SECONDS
        self._commit()
        self._sender.leave()
        session.write()
        while session.connection and not self._sender.is_idle and time.monotonic() < deadline:
            if select.select([session.connection], [], [], 0.05)[0]:
                session.read()
                self._commit()
            session.write()
        session.close(has_said_goodbye=self._sender.is_idle)
        self._sender.backlog.close()

    def _turn(self) -> None:
        session = self._session
        if self._status.is_used:
            session.connect_if_due()
        if self._queue.is_draining and session.connection and session.is_ready and not self._count:
            self._queue.probe(session.connection)
        session.write()
        ready = self._readable(0 if self._count else 0.1)
        if self._count and not ready:
            # Waking costs far more than a message does, so the naps grow for as long as messages keep coming.
            time.sleep(max(min(self._age, self._patience - self._age), _LULL_SECONDS))
            if not (ready := self._readable(0)):
                self._window = self._count
        if session.connection in ready:
            session.read()
        if self._link in ready:
            self._hear(self._link.recv())
        if self._outbox_fd in ready:
            os.read(self._outbox_fd, 65_536)
            self._sender.backlog.has_grown = True
        while self._cleared:
            self._link.send(Cleared(self._cleared.pop()))
        is_full = self._count >= _BATCH_MESSAGES or self._bytes >= _BATCH_BYTES or self._age >= self._patience
        # Packet ids mean nothing on the next connection, so a batch never outlives its own.
        if not ready or is_full or not session.connection or self._count == self._window >= _LEAST_WINDOW:
            self._commit()

    def _readable(self, seconds: float) -> list[Any]:
        wire = self._session.connection
        sources: list[Any] = [self._link, self._outbox_fd, *filter(None, [wire])]
        return select.select(sources, [wire] if wire and wire.outgoing else [], [], seconds)[0]

    @property
    def _age(self) -> float:
        """Of the batch, in seconds."""
        return time.monotonic() - self._began

    def _start_batch(self) -> None:
        self._batch: dict[str, list[Message]] = {worker: [] for worker in self._wakeup_fds}
        self._receipts: dict[int, int] = {}
        self._mids: list[int] = []
        self._count = self._bytes = 0
        self._began = 0.0

    def _note_arrival(self) -> None:
        if not self._count:
            self._began = time.monotonic()
        self._count += 1

    def _opened(self, session_present: bool) -> None:
        self._status.connections += 1
        if not session_present:
            self._journal.forget_receipts()
            if not self._first_session:
                self._status.sessions_lost += 1
                log.warning("the broker had lost our session, and with it any messages queued for us")
        self._first_session = False
        self._queue = BrokerQueue(session_present and self._is_awaited)
        self._repeats.expect(self._journal.receipts(), session_present)
        self._note_arrival()
        for messages in self._batch.values():
            messages.append(Message(BREAK_TOPIC, SESSION_KEPT if session_present else b"", now()))
        # A worker must find this in the journal by the time that it hears of the connection.
        self._commit()

    def _route(self, raw_topic: bytes) -> tuple[str, int, set[str]]:
        """The topic as text, its checksum, and the workers that want it."""
        topic = raw_topic.decode(errors="replace")
        workers = {self._workers[name] for name in self._router.takers(topic, self._router.era_of())}
        if (
            not workers
            and not self._status.misdelivery
            and (cause := self._router.current.misdelivery(topic))
        ):
            self._status.misdelivery = cause
            log.error("%s", cause)
        elif workers and "." in topic:
            self._status.misdelivery = None
        return topic, zlib.crc32(raw_topic), workers

    def _arrived(self, flags: int, raw_topic: bytes, mid: int, payload: bytes) -> None:
        topic, topic_checksum, workers = self._routes(raw_topic)
        if not mid and topic in (DROPPED_TOPIC, VERSION_TOPIC, self._presence):
            self._hear_of_broker(topic, payload, flags)
            return
        self._note_arrival()
        if mid:
            self._mids.append(mid)
            self._queue.heard += 1
            receipt = zlib.crc32(payload, topic_checksum)
            if self._repeats.expected and self._repeats.is_repeat(flags, mid, receipt):
                self._status.redelivered += 1
                return
            self._receipts[mid] = receipt
        if self._old_filters.staying:
            self._old_filters.heard(topic)
        if flags & COPY or (self._copies.is_due and self._copies.is_copy(topic, zlib.crc32(payload))):
            return
        self._status.received += 1
        self._status.unrouted += not workers
        self._bytes += len(payload)
        is_queued = self._queue.is_draining and mid != 0
        message = Message(topic, payload, now(), flags & RETAIN != 0, flags & OVERSIZED != 0, is_queued)
        for worker in workers:
            self._batch[worker].append(message)

    def _take_frame(self, frame: Message) -> None:
        """Of a stream."""
        if not self._status.pause:
            self._note_arrival()
            self._bytes += len(frame.payload)
            for worker in self._routes(frame.topic.encode())[2]:
                self._batch[worker].append(frame)

    def _hear_of_broker(self, topic: str, body: bytes, flags: int) -> None:
        if topic == VERSION_TOPIC:
            self._repeats.note_version(body)
        elif topic == DROPPED_TOPIC:
            self._status.dropped_by_broker = int(body) if len(body) < 20 and body.isdigit() else None
        elif body == b"online" and not flags & RETAIN:
            self._copies.heard_presence()

    def _commit(self) -> None:
        """If the journal cannot be written this process ends, and the broker keeps the messages."""
        if not self._count:
            return
        batches = {worker: messages for worker, messages in self._batch.items() if messages}
        self._journal.append(batches, self._receipts)
        for worker in batches:
            wake(self._wakeup_fds[worker])
        self._session.acknowledge(self._mids)
        self._start_batch()

    def _hear(self, message: Any) -> None:
        if isinstance(message, Saved):
            self._scored[message.worker] = message.batch
        elif isinstance(message, Command):
            self._sender.command(message.publication, message.expires)
        elif isinstance(message, BareVerdicts):
            self._sender.add_bare_verdicts(message.verdicts)
        elif isinstance(message, Message):
            self._take_frame(message)
        else:
            self._sender.set_states(message)

    def _report(self) -> None:
        shortage = self._shortage()
        self._trim(shortage is not None)
        self._status.pause = shortage and f"intake has paused: {shortage}"
        if shortage:
            self._commit()
            self._session.stay_away(f"intake has paused, and the broker queues: {shortage}", 1.5)
        # Rows may have been added by a process that has no pipe to say so.
        self._sender.backlog.has_grown = True
        self._status.connected = self._session.is_ready
        self._status.problem = self._session.problem if self._status.is_used else self._status.pause
        self._status.session_expiry, self._status.outbox = self._session.expiry, self._sender.status()
        self._link.send(self._status)

    def _trim(self, short_of_room: bool) -> None:
        try:
            if self._scored != self._trimmed:
                self._journal.trim(self._scored)
                self._trimmed = self._scored.copy()
            # Emptied pages are kept for the next messages, but a backlog's worth goes back, bit by bit.
            list(islice(self._journal.shrink(0 if short_of_room else _SPARE_PAGES), 2))
        except sqlite3.OperationalError:
            # Deleting needs room too.
            if not short_of_room:
                raise

    def _shortage(self) -> str | None:
        if space.is_nearly_full(self._journal.path.parent):
            return f"the disk that holds {self._journal.path.parent} is full, or nearly"
        if self._journal.bytes_used() > _BACKLOG_BYTES:
            return f"{_BACKLOG_BYTES / 1e9:g} GB of messages are waiting to be scored"
        return None
