"""The agent's lasting session at the broker: connecting, subscribing, and saying what went wrong."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, ConnectFlags
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from offnominal_agent.config import Broker
from offnominal_agent.core.message import Publication
from offnominal_agent.sources.mqtt.buffered import BufferedClient, BufferedSocket
from offnominal_agent.sources.mqtt.client import address, secure
from offnominal_agent.sources.mqtt.packets import OnPublish, Splitter, acknowledgement
from offnominal_agent.store.files import write_atomically

DROPPED_TOPIC = "$SYS/broker/publish/messages/dropped"
IN_FLIGHT = 10_000
"""What the broker may send ahead of our acknowledgements. It spares a broker's own queue in a burst."""
_SESSION_SECONDS = 30 * 86_400
_OUTBOX = 10_000
_FILTERS_A_PACKET = 100
_UNSUPPORTED_PROTOCOL_VERSION = 132
log = logging.getLogger(__name__)


class Session:
    def __init__(
        self,
        broker: Broker,
        client_id: str,
        subscriptions: Sequence[str],
        folder: Path,
        on_open: Callable[[bool], None],
        on_message: OnPublish,
    ) -> None:
        """`on_open` is told whether the broker still had our session."""
        self.problem: str | None = "connecting"
        self.connected = self.subscribing = False
        self._broker, self._client_id, self._subscriptions = broker, client_id, subscriptions
        self._on_open, self._on_message = on_open, on_message
        self._presence = f"{broker.prefix}/agents/{client_id}"
        self._client: BufferedClient | None = None
        self._modern = broker.protocol != "3.1.1"
        self._outbox: deque[Publication] = deque(maxlen=_OUTBOX)
        self._unconfirmed: dict[int, Publication] = {}
        self._asked: dict[int | None, Sequence[str]] = {}
        self._opened_at = self._retry_at = 0.0
        self._short_lives = self._unanswered = 0
        self._filters_file = folder / "subscriptions"
        self._leaving: int | None = None

    @property
    def wire(self) -> BufferedSocket | None:
        return self._client.wire if self._client else None

    def connect_if_due(self) -> None:
        if self._client or time.monotonic() < self._retry_at:
            return
        self._opened_at = time.monotonic()
        client = self._new_client()
        lasting: dict[str, Any] = {}
        if self._modern:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval, properties.ReceiveMaximum = _SESSION_SECONDS, IN_FLIGHT
            lasting = {"clean_start": False, "properties": properties}
        try:
            client.connect(*address(self._broker), keepalive=round(self._broker.keepalive), **lasting)
        except OSError as error:
            self.drop(f"cannot reach {self._broker.url}: {error.strerror or error}")
        else:
            self._client = client
            self._splitter = Splitter(self._on_message, self._handle, modern=self._modern)

    def read(self) -> None:
        """Passes on each message that has arrived."""
        assert self._client is not None
        try:
            data = self._client.arrived()
        except OSError as error:
            # Some brokers that lack MQTT 5 hang up without a word.
            self._unanswered = 0 if self.connected else self._unanswered + 1
            lost = f"lost the connection to {self._broker.url}: {error.strerror or error}"
            self.drop(lost, was_cut=True, older_protocol=self._modern and self._unanswered > 1)
            return
        try:
            self._splitter.feed(data)
        except (ValueError, IndexError, KeyError) as error:
            self.drop(f"could not read a packet from the broker: {error}", older_protocol=self._modern)

    def _handle(self, packet: bytes) -> bool:
        client = self._client
        assert client is not None
        if (code := client.handle(packet)) == MQTTErrorCode.MQTT_ERR_PROTOCOL and self._client:
            raise ValueError("it is malformed")
        if self._client and (code or not client.socket()):
            self.drop(f"lost the connection to {self._broker.url}: the broker ended it", was_cut=True)
        return self._client is not None

    def acknowledge(self, mids: Sequence[int]) -> None:
        if self._client:
            self._client.wire.outgoing += b"".join(map(acknowledgement, mids))

    def publish(self, publications: Sequence[Publication]) -> None:
        self._outbox.extend(publications)

    def write(self) -> None:
        client = self._client
        if client is None:
            return
        while (
            self.connected
            and self._outbox
            and len(self._unconfirmed) < 20
            and len(client.wire.outgoing) < 2**20
        ):
            item = self._outbox.popleft()
            sent = client.publish(item.topic, item.payload, item.qos, item.retain)
            if item.qos:
                self._unconfirmed[sent.mid] = item
        client.loop_write()
        if client.loop_misc() or not client.socket():
            self.drop(f"{self._broker.url} stopped answering")
        else:
            client.wire.flush()

    def close(self) -> None:
        if self._client and self.connected:
            if self._broker.publish:
                self._client.publish(self._presence, "offline", retain=True)
            self._client.disconnect()

    def stay_away(self, problem: str, seconds: float) -> None:
        """Meanwhile the broker queues our messages."""
        if self._client:
            self.drop(problem)
        self.problem, self._retry_at = problem, time.monotonic() + seconds

    def drop(self, problem: str, *, was_cut: bool = False, older_protocol: bool = False) -> None:
        """Ends this connection, and tries again after a pause that grows while connections keep failing."""
        self._short_lives = self._short_lives + 1 if time.monotonic() - self._opened_at < 10 else 0
        if self.connected and self._short_lives >= 3 and was_cut:
            problem += f'. If this keeps happening, another client is using the id "{self._client_id}"'
        if self._client:
            self._client.wire.close()
        if self._broker.protocol == "auto":
            self._modern = not older_protocol
        self._outbox.extendleft(reversed(self._unconfirmed.values()))
        self._unconfirmed.clear()
        if problem != self.problem:
            log.warning("%s", problem)
        self._client, self.connected, self.problem = None, False, problem
        self._retry_at = time.monotonic() + min(0.1 * 2 ** min(self._short_lives, 5), 2)

    def _new_client(self) -> BufferedClient:
        client = BufferedClient(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            clean_session=None if self._modern else False,
            protocol=MQTTProtocolVersion.MQTTv5 if self._modern else MQTTProtocolVersion.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        secure(client, self._broker)
        if self._broker.publish:
            client.will_set(self._presence, "offline", qos=1, retain=True)
        client.on_connect, client.on_subscribe = self._connected, self._subscribed
        client.on_unsubscribe, client.on_publish = self._unsubscribed, self._confirmed
        return client

    def _connected(
        self, client: Client, userdata: Any, flags: ConnectFlags, reason: ReasonCode, _: Any
    ) -> None:
        if reason.is_failure:
            too_new = reason.value == _UNSUPPORTED_PROTOCOL_VERSION
            self.drop(f"{self._broker.url} refused the connection: {reason}", older_protocol=too_new)
            return
        self._on_open(flags.session_present)
        self.connected, self.problem, self._asked = True, "subscribing", {}
        self.subscribing, self._unanswered = True, 0
        self._unsubscribe_old(client)
        how: Any = 1
        if self._modern:
            how = SubscribeOptions(
                qos=1, noLocal=True, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB
            )
        for start in range(0, len(self._subscriptions), _FILTERS_A_PACKET):
            filters = self._subscriptions[start : start + _FILTERS_A_PACKET]
            self._asked[client.subscribe([(each, how) for each in filters])[1]] = filters
        client.subscribe(DROPPED_TOPIC)
        if self._broker.publish:
            self._outbox.appendleft(Publication(self._presence, b"online", retain=True))

    def _unsubscribe_old(self, client: Client) -> None:
        """A session keeps the filters of earlier configs, and one that overlaps would double messages."""
        path = self._filters_file
        known = set(path.read_text("utf-8", "replace").split("\0")) - {""} if path.exists() else set()
        if not known.issuperset(self._subscriptions):
            self._note_filters(sorted(known.union(self._subscriptions)))
        if old := sorted(known.difference(self._subscriptions)):
            self._leaving = client.unsubscribe(old)[1]

    def _unsubscribed(self, client: Client, userdata: Any, mid: int, reasons: Any, _: Any) -> None:
        if mid == self._leaving:
            self._note_filters(self._subscriptions)

    def _note_filters(self, filters: Sequence[str]) -> None:
        write_atomically(self._filters_file, "\0".join(filters).encode())

    def _subscribed(self, client: Client, userdata: Any, mid: int, reasons: list[ReasonCode], _: Any) -> None:
        for topic, reason in zip(self._asked.pop(mid, ()), reasons, strict=False):
            if reason.is_failure:
                self.subscribing = False
                self.problem = f"the broker refused the subscription to {topic}: {reason}"
                log.error("%s", self.problem)
            elif reason.value == 0:
                log.warning("the broker grants only QoS 0 for %s, so messages can be lost", topic)
        if not self._asked and self.subscribing:
            self.subscribing, self.problem = False, None
            log.info("connected to %s, and subscribed", self._broker.url)

    def _confirmed(self, client: Client, userdata: Any, mid: int, reason: Any, _: Any) -> None:
        self._unconfirmed.pop(mid, None)
