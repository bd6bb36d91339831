"""Listens to a broker for a while, in bounded memory, and says what was heard."""

import contextlib
import queue
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct
from paho.mqtt.client import Client, MQTTMessage

from offnominal_agent.clock import now
from offnominal_agent.config import Broker, Monitor
from offnominal_agent.core.message import Message
from offnominal_agent.core.topics import ASSET, SPARKPLUG
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.time_column import check_timezone
from offnominal_agent.onboarding.draft import SENSOR_DETECTOR, Value, checked_monitor
from offnominal_agent.onboarding.stream import Stream
from offnominal_agent.sources.mqtt.client import connect
from offnominal_agent.sources.mqtt.routing import Router

MAX_STREAMS = 10_000
MAX_FIELDS = 100_000
_MAX_TOPIC_LETTERS = 1024
_MAX_WAITING_BYTES = 32 * 2**20
_MAX_KEPT_BYTES = 32 * 2**20
_KEPT_PER_STREAM = 300
_OVERHEAD_BYTES = 200
"""Of one message in memory, beside its topic and payload."""
_SPARKPLUG_DATA = ("NBIRTH", "NDATA", "DBIRTH", "DDATA")


class Capture:
    def __init__(self, reading: Mapping[str, Value] = {}) -> None:
        """`reading` holds the settings that the user gave for reading messages."""
        self.streams: dict[str, Stream] = {}
        self.kept: dict[str, list[Message]] = defaultdict(list)
        """The first messages of each stream of readings, to try other settings on."""
        self.seconds = 0.0
        self.passed_over = 0
        """Messages past the limits on topics and fields, or that came faster than they could be read."""
        self._reading = checked_monitor("any", reading)
        check_timezone(self._reading.timezone)
        self._fields = 0
        self._kept_bytes = 0

    def hear(self, messages: Sequence[Message]) -> None:
        by_source: dict[str, list[Message]] = defaultdict(list)
        for message in messages:
            if source := _source(message.topic):
                by_source[source].append(message)
        for source, own in by_source.items():
            is_new = source not in self.streams
            if self._fields >= MAX_FIELDS or (is_new and len(self.streams) >= MAX_STREAMS):
                self.passed_over += len(own)
                continue
            if is_new:
                self.streams[source] = Stream(source, self._reading)
            stream = self.streams[source]
            self._fields -= len(stream.fields)
            stream.hear(own)
            self._fields += len(stream.fields)
            if stream.has_readings:
                self._keep(source, own)

    def _keep(self, source: str, messages: Sequence[Message]) -> None:
        kept = self.kept[source]
        for message in messages[: _KEPT_PER_STREAM - len(kept)]:
            if self._kept_bytes + _size(message) <= _MAX_KEPT_BYTES:
                self._kept_bytes += _size(message)
                kept.append(message)


def listen(broker: Broker, topic: str, seconds: float, reading: Mapping[str, Value] = {}) -> Capture:
    """Publishes nothing. Ctrl-C ends it early, with what it has heard."""
    router = Router({"all": Monitor(topic=topic, detector=SENSOR_DETECTOR)}, broker.prefix)
    asked_for_own = topic.startswith(f"{broker.prefix}/")
    capture, inbox = Capture(reading), _Inbox()

    def read_inbox() -> None:
        wanted = []
        for each in inbox.take():
            if asked_for_own or router.monitors(each.topic):
                wanted.append(each)
            elif cause := router.misdelivery(each.topic):
                raise UserError(f"{cause}.")
        capture.hear(wanted)

    with connect(broker) as client:
        client.on_message = inbox.put
        _subscribe(client, router.subscriptions)
        started = time.monotonic()
        with contextlib.suppress(KeyboardInterrupt):
            while (left := started + seconds - time.monotonic()) > 0:
                time.sleep(min(left, 0.2))
                read_inbox()
        capture.seconds = time.monotonic() - started
    read_inbox()
    capture.passed_over += inbox.dropped
    return capture


class _Inbox:
    """paho's thread puts, and the caller's takes. Each counter has one writer."""

    def __init__(self) -> None:
        self.dropped = 0
        self._waiting: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._bytes_in = self._bytes_out = 0

    def put(self, client: Client, userdata: Any, arrived: MQTTMessage) -> None:
        message = Message(arrived.topic, bytes(arrived.payload), now(), bool(arrived.retain))
        if self._bytes_in - self._bytes_out > _MAX_WAITING_BYTES or len(message.topic) > _MAX_TOPIC_LETTERS:
            self.dropped += 1
            return
        self._bytes_in += _size(message)
        self._waiting.put(message)

    def take(self) -> list[Message]:
        messages = [self._waiting.get() for _ in range(self._waiting.qsize())]
        self._bytes_out += sum(map(_size, messages))
        return messages


def _subscribe(client: Client, filters: Sequence[str]) -> None:
    answers: queue.SimpleQueue[list[Any]] = queue.SimpleQueue()
    client.on_subscribe = lambda client, userdata, mid, reasons, properties: answers.put(reasons)
    client.subscribe([(each, 0) for each in filters])
    try:
        refused = any(reason.is_failure for reason in answers.get(timeout=10))
    except queue.Empty:
        refused = True
    if refused:
        raise UserError(
            f"the broker would not let us subscribe to {', '.join(filters)}. Try a narrower topic."
        )


def _source(topic: str) -> str | None:
    """The topic, as a monitor would name it. None for Sparkplug's commands, deaths and host states."""
    levels = topic.split("/")
    if ASSET in topic or levels[0] == "$share":
        # A monitor's topic cannot spell these.
        return None
    if levels[0] != SPARKPLUG:
        return topic
    if len(levels) not in (4, 5) or levels[2] not in _SPARKPLUG_DATA:
        return None
    return "/".join([*levels[:2], "+", *levels[3:]])


def _size(message: Message) -> int:
    return len(message.topic) + len(message.payload) + _OVERHEAD_BYTES


class FieldReport(Struct):
    name: str
    latest: float | None
    readings: int
    missing: int
    per_second: float


class TopicReport(Struct):
    topic: str
    kind: str
    messages: int
    retained: int
    per_second: float
    skew_seconds: float | None
    fields: list[FieldReport]
    refused: dict[str, int]
    examples: dict[str, str]
    notes: list[str]


class SniffReport(Struct):
    seconds: float
    passed_over: int
    topics: list[TopicReport]


def report(capture: Capture) -> SniffReport:
    topics = [_of_stream(stream, capture.seconds) for _, stream in sorted(capture.streams.items())]
    return SniffReport(round(capture.seconds, 2), capture.passed_over, topics)


def _of_stream(stream: Stream, seconds: float) -> TopicReport:
    # The broker's stored copy says nothing of how often a source speaks.
    fresh = stream.messages - stream.retained
    share = fresh / stream.messages / seconds
    fields = [
        FieldReport(name, field.latest, field.readings, field.missing, field.readings * share)
        for name, field in stream.fields.items()
    ]
    return TopicReport(
        topic=stream.topic,
        kind=stream.kind.name,
        messages=stream.messages,
        retained=stream.retained,
        per_second=fresh / seconds,
        skew_seconds=stream.skew,
        fields=fields,
        refused=dict(stream.refused),
        examples=stream.examples,
        notes=list(stream.notes.values()),
    )
