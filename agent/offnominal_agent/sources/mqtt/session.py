"""The agent's lasting session at the broker: connecting, reconnecting, and saying what went wrong."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from offnominal_agent.config import Broker, Duration
from offnominal_agent.core.message import Publication
from offnominal_agent.sources.mqtt import control
from offnominal_agent.sources.mqtt.client import broker_password
from offnominal_agent.sources.mqtt.connection import Connection
from offnominal_agent.sources.mqtt.packets import OnPublish, Splitter
from offnominal_agent.sources.mqtt.subscriptions import Subscriptions

_ANSWER_SECONDS = 5
"""For an answer to MQTT 5 where 3.1.1 is still to be tried. Otherwise the broker has `keepalive`."""
_MORE_TRIES = 3
_SHORT_SECONDS = 10
_EVICTIONS = 4
"""So many short connections in a row, ended without a word, suggest a twin. A refusal is found sooner."""
_LONGEST_KEEPALIVE = 65_535
_UNSUPPORTED_PROTOCOL_VERSION, _TAKEN_OVER, _NO_RETAIN, _NO_QOS = 0x84, 0x8E, 0x9A, 0x9B
log = logging.getLogger(__name__)


class SessionPublisher(Protocol):
    def write(self, connection: Connection) -> None:
        """Called often, once the subscriptions stand."""

    def answered(self, mid: int, refusal: control.BrokerReason | None) -> None: ...

    def disconnected(self, connection: Connection, cause: str | None) -> str | None:
        """With a `cause` the broker ended it. Returns what it may have been refusing."""


class Session:
    def __init__(
        self,
        broker: Broker,
        client_id: str,
        filters: Sequence[str],
        folder: Path,
        on_open: Callable[[bool], None],
        on_message: OnPublish,
        publisher: SessionPublisher,
    ) -> None:
        """`on_open` is told whether the broker still had our session."""
        self.problem: str | None = "connecting"
        self.connection: Connection | None = None
        self.is_ready = False
        """Connected and subscribed."""
        self.expiry: int | None = None
        """For how many seconds the broker keeps the session, where that is known."""
        self._broker, self._client_id, self._publisher = broker, client_id, publisher
        self._presence = presence_topic(broker, client_id)
        self._subscriptions = Subscriptions(filters, folder, self._presence)
        self.copies, self.old_filters = self._subscriptions.copies, self._subscriptions.old
        self._on_open, self._on_message = on_open, on_message
        self._modern = broker.protocol != "3.1.1"
        self._will_qos, self._will_is_retained = 1, True
        self._is_accepted = self._knows_5 = False
        self._opened_at = self._retry_at = 0.0
        self._short_lives = self._unanswered = self._evictions = 0

    def connect_if_due(self) -> None:
        if self.connection or time.monotonic() < self._retry_at:
            return
        greeting, crossings = self._greeting(), self._subscriptions.crossings
        self._opened_at = time.monotonic()
        try:
            self.connection = Connection(self._broker, modern=self._modern)
        except OSError as error:
            self._drop(f"cannot reach {self._broker.url}: {error.strerror or error}")
            return
        self.connection.outgoing += control.connect(greeting, modern=self._modern)
        is_copy = crossings.is_copy if crossings.identifiers else None
        self._splitter = Splitter(self._on_message, self._handle, is_copy, modern=self._modern)

    def read(self) -> None:
        """Passes on each message that has arrived."""
        assert self.connection is not None
        try:
            data = self.connection.arrived()
        except OSError as error:
            self._hung_up(str(error.strerror or error))
            return
        try:
            self._splitter.feed(data)
        except (ValueError, IndexError) as error:
            self._drop(f"could not read a packet from the broker: {error}", older_protocol=self._modern)

    def acknowledge(self, mids: Sequence[int]) -> None:
        if self.connection:
            self.connection.outgoing += b"".join(map(control.acknowledgement, mids))

    def write(self) -> None:
        if (connection := self.connection) is None:
            return
        if self._is_accepted and not self.is_ready:
            self.old_filters.leave_if_drained(connection)
            if self._subscriptions.stand:
                self.is_ready, self.problem = True, self._subscriptions.refusal
                log.info("connected to %s, and subscribed", self._broker.url)
        if self.is_ready:
            self._publisher.write(connection)
        if not self._is_accepted and time.monotonic() - self._opened_at > self._patience:
            protocol = "5" if self._modern else "3.1.1"
            self._got_no_answer(f"{self._broker.url} does not answer MQTT {protocol}", tries=1)
        elif self._is_accepted and not connection.keep_alive(connection.terms.keepalive or self._keepalive):
            self._drop(f"{self._broker.url} stopped answering")
        else:
            connection.flush()

    def close(self, *, has_said_goodbye: bool) -> None:
        """Otherwise the broker is left to publish the last will."""
        if connection := self.connection:
            connection.outgoing += control.GOODBYE if self.is_ready and has_said_goodbye else b""
            connection.close()

    def stay_away(self, problem: str, seconds: float) -> None:
        """Meanwhile the broker queues our messages."""
        if self.connection:
            self._drop(problem)
        self.problem, self._retry_at = problem, time.monotonic() + seconds

    @property
    def _keepalive(self) -> int:
        return min(max(round(self._broker.keepalive), 1), _LONGEST_KEEPALIVE)

    @property
    def _patience(self) -> int:
        has_fallback = self._modern and self._broker.protocol == "auto"
        return _ANSWER_SECONDS if has_fallback else max(self._keepalive, _ANSWER_SECONDS)

    def _greeting(self) -> control.Greeting:
        broker = self._broker
        will = (
            Publication(self._presence, b"offline", self._will_qos, self._will_is_retained)
            if self._presence
            else None
        )
        username, password = (broker.username, broker_password(broker)) if broker.username else (None, None)
        return control.Greeting(self._client_id, self._keepalive, username, password, will)

    def _handle(self, packet: bytes) -> bool:
        """Returns whether the connection goes on."""
        connection, kind = self.connection, packet[0] >> 4
        assert connection is not None
        body = packet[control.variable_integer(packet, 1)[1] :]
        if kind == control.PUBACK:
            self._publisher.answered(*control.read_puback(body))
        elif kind == control.PINGRESP:
            connection.pongs += 1
        elif kind == control.CONNACK:
            reason, connection.terms = control.read_connack(body, modern=connection.modern)
            if reason.code:
                self._refused(reason)
            else:
                self._accepted(connection)
        elif kind == control.SUBACK:
            reasons = control.read_suback(body, modern=connection.modern)
            self._subscriptions.subscribed(int.from_bytes(body[:2]), reasons)
        elif kind == control.UNSUBACK:
            self.old_filters.unsubscribed(int.from_bytes(body[:2]))
        elif kind == control.DISCONNECT:
            self._dismissed(control.read_disconnect(body))
        else:
            raise ValueError(f"a client is never sent one of type {kind}")
        return self.connection is not None

    def _accepted(self, connection: Connection) -> None:
        terms = connection.terms
        self._on_open(terms.session_present)
        self._is_accepted, self.problem, self._unanswered = True, "subscribing", 0
        self._knows_5 = connection.modern
        asked = control.SESSION_SECONDS if connection.modern else None
        self.expiry = asked if terms.session_expiry is None else terms.session_expiry
        if self.expiry is not None and self.expiry < control.SESSION_SECONDS:
            log.warning("the broker queues for an absent agent for only %s", Duration(self.expiry))
        if not terms.retains and self._broker.publish:
            log.warning("the broker retains nothing, so a late subscriber sees no state until it changes")
        self._subscriptions.start(connection)

    def _refused(self, reason: control.BrokerReason) -> None:
        self._will_is_retained &= reason.code != _NO_RETAIN
        self._will_qos *= reason.code != _NO_QOS
        too_new = reason.code == _UNSUPPORTED_PROTOCOL_VERSION
        self._drop(
            f"{self._broker.url} refused the connection: {reason}", older_protocol=too_new and self._modern
        )

    def _dismissed(self, reason: control.BrokerReason) -> None:
        problem = f"{self._broker.url} ended the connection: {reason}"
        if reason.code == _TAKEN_OVER:
            problem += f', so another client is using the id "{self._client_id}"'
        elif refused := self._refusing(str(reason)):
            problem += f". It may be refusing {refused}"
        self._drop(problem)

    def _hung_up(self, cause: str) -> None:
        problem = f"lost the connection to {self._broker.url}: {cause}"
        if not self._is_accepted:
            # Some brokers that lack MQTT 5 hang up without a word.
            self._got_no_answer(problem, tries=2)
            return
        refused = self._refusing("it hangs up")
        evictions = self._evictions + 1 if time.monotonic() - self._opened_at < _SHORT_SECONDS else 0
        if refused:
            problem += f". It may be refusing {refused}"
        if evictions >= _EVICTIONS:
            problem += f'. If this keeps happening, another client is using the id "{self._client_id}"'
        self._drop(problem)
        self._evictions = evictions

    def _got_no_answer(self, problem: str, tries: int) -> None:
        """After so many `tries`, 3.1.1 is tried. Where MQTT 5 has worked, the line is the likelier cause."""
        self._unanswered += 1
        is_due = self._unanswered >= tries + _MORE_TRIES * self._knows_5
        self._drop(problem, older_protocol=self._modern and is_due)

    def _refusing(self, cause: str) -> str | None:
        assert self.connection is not None
        if self.is_ready:
            return self._publisher.disconnected(self.connection, cause)
        return self._subscriptions.hung_up()

    def _drop(self, problem: str, *, older_protocol: bool = False) -> None:
        """Ends this connection, and tries again after a pause that grows while connections keep failing."""
        self._short_lives = (
            self._short_lives + 1 if time.monotonic() - self._opened_at < _SHORT_SECONDS else 0
        )
        self._evictions = 0
        if self.connection:
            self._publisher.disconnected(self.connection, None)
            self.connection.close()
        # A broker that has just accepted 3.1.1 is not asked for 5 again, which could take seconds each time.
        if self._broker.protocol == "auto" and (older_protocol or not self._is_accepted):
            self._modern = not older_protocol
            problem += ". Trying MQTT 3.1.1" if older_protocol else ""
        if problem != self.problem:
            log.warning("%s", problem)
        self.connection, self.problem = None, problem
        self._is_accepted = self.is_ready = False
        self._retry_at = time.monotonic() + min(0.1 * 2 ** min(self._short_lives, 5), 2)


def presence_topic(broker: Broker, client_id: str) -> str | None:
    return f"{broker.prefix}/agents/{client_id}" if broker.publish else None
