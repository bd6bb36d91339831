"""Publishes over intake's connection, within the broker's terms, and follows each until it is confirmed.

The outbox is sent in order, and again from its first unconfirmed publication after a cut. States and commands
are not stored, since only the latest of each topic is of use. A PUBACK confirms a publication at QoS 1, and
the answer to a later ping confirms one at QoS 0. What the broker will not take is counted and given up.
A bare verdict is sent at once or never.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from offnominal_agent.clock import now
from offnominal_agent.core.message import BareVerdict, Publication
from offnominal_agent.queries.broker_status import OutboxStatus
from offnominal_agent.sinks.mqtt.outbox_reader import OutboxPosition, OutboxReader
from offnominal_agent.sinks.mqtt.refusals import Refusals
from offnominal_agent.sources.mqtt import control
from offnominal_agent.sources.mqtt.connection import Connection

_MOST_UNCONFIRMED = 2000
_MOST_OUTGOING_BYTES = 2**20
_QUOTA_EXCEEDED, _QUOTA_SECONDS, _QUOTA_TRIES = 0x97, 1, 10
_SHOWN_SECONDS = 600
log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Sending:
    publication: Publication
    place: OutboxPosition | None = None
    ping: int = 0
    """At QoS 0, the ping whose answer confirms it."""
    tries: int = 0
    is_settled: bool = False


class Sender:
    def __init__(
        self, data_dir: Path, destination: str, presence: str | None, on_cleared: Callable[[str], None]
    ) -> None:
        """`on_cleared` hears of each retained topic that the outbox has emptied."""
        self._presence, self._on_cleared = presence, on_cleared
        self._given_up = OutboxStatus().given_up
        self._loss, self._lost_at = "", -float("inf")
        self.backlog = OutboxReader(data_dir, destination, self._lose)
        self._refusals = Refusals()
        self._connection: Connection | None = None
        self._states: dict[str, Publication] = {}
        self._commands: dict[str, tuple[Publication, float]] = {}
        self._bare_verdicts: deque[BareVerdict] = deque(maxlen=_MOST_UNCONFIRMED)
        self._sent: deque[_Sending] = deque()
        """From the first that is not settled."""
        self._by_mid: dict[int, _Sending] = {}
        self._over_quota: deque[_Sending] = deque()
        self._ping_needed, self._resume_at = 0, 0.0
        self._is_leaving = False

    @property
    def is_idle(self) -> bool:
        return not (self._sent or self._states)

    def status(self) -> OutboxStatus:
        loss = self._loss if time.monotonic() - self._lost_at < _SHOWN_SECONDS else None
        return OutboxStatus(self.backlog.waiting, self._given_up.copy(), self.backlog.problem or loss)

    def set_states(self, states: Iterable[Publication]) -> None:
        """All of them are told again at each connection."""
        if self._connection:
            self._states |= {each.topic: each for each in states}

    def add_bare_verdicts(self, verdicts: Iterable[BareVerdict]) -> None:
        if self._connection:
            self._bare_verdicts += verdicts

    def command(self, publication: Publication, expires: float) -> None:
        self._commands[publication.topic] = publication, expires

    def leave(self) -> None:
        """Nothing more is sent, but that the agent is offline."""
        self._is_leaving, self._states, self._commands = True, {}, {}
        self._bare_verdicts.clear()
        self._announce(b"offline")

    def write(self, connection: Connection) -> None:
        if connection is not self._connection:
            self._connection, self._ping_needed = connection, 0
            self._announce(b"offline" if self._is_leaving else b"online")
        self._settle(connection)
        # What is given up takes no room, and a long run of it must not keep intake from reading.
        for _ in range(_MOST_UNCONFIRMED):
            if not (self._has_room(connection) and (sending := self._next())):
                break
            self._send(connection, sending)
        if connection.pings < self._ping_needed and connection.pongs >= connection.pings:
            connection.ping()
        self._settle(connection)

    def answered(self, mid: int, refusal: control.BrokerReason | None) -> None:
        if (sending := self._by_mid.pop(mid, None)) is None:
            return
        if refusal is None:
            self._confirm(sending)
        elif refusal.code == _QUOTA_EXCEEDED and sending.tries < _QUOTA_TRIES:
            self._over_quota.append(sending)
            self._resume_at = time.monotonic() + _QUOTA_SECONDS
        else:
            self._refusals.suspects.pop(sending.publication.topic, None)
            self._give_up(sending, "refused", str(refusal))

    def disconnected(self, connection: Connection, cause: str | None) -> str | None:
        self._settle(connection)
        unsettled = [each for each in self._sent if not each.is_settled]
        self.backlog.next.extendleft(
            (each.publication, each.place) for each in reversed(unsettled) if each.place
        )
        self._connection, self._states, self._by_mid = None, {}, {}
        self._sent, self._over_quota = deque(), deque()
        self._bare_verdicts.clear()
        culprit = cause and self._refusals.hung_up([each.publication.topic for each in unsettled], cause)
        return f"what is published to {culprit}" if culprit else None

    def _announce(self, presence: bytes) -> None:
        if self._presence:
            self.set_states([Publication(self._presence, presence, retain=True)])

    def _has_room(self, connection: Connection) -> bool:
        suspects = self._refusals.suspects
        awaits_suspect = suspects and self._sent and self._sent[-1].publication.topic in suspects
        return (
            len(self._by_mid) < connection.terms.receive_maximum
            and len(connection.outgoing) < _MOST_OUTGOING_BYTES
            and time.monotonic() >= self._resume_at
            and bool(self._over_quota or (len(self._sent) < _MOST_UNCONFIRMED and not awaits_suspect))
        )

    def _next(self) -> _Sending | None:
        """States go ahead of the outbox, so that an alarm never waits behind verdicts."""
        while self._over_quota:
            sending = self._over_quota.popleft()
            if not self._is_superseded(sending):
                return sending
            sending.is_settled = True
        if self._bare_verdicts:
            if self._must_wait(self._bare_verdicts[0].topic):
                return None
            return self._note(self._bare_verdicts.popleft().publication(now()))
        if self._states:
            topic = next(iter(self._states))
            return None if self._must_wait(topic) else self._note(self._states.pop(topic))
        while self._commands:
            if self._must_wait(topic := next(iter(self._commands))):
                return None
            command, expires = self._commands.pop(topic)
            if time.monotonic() < expires:
                return self._note(command)
        self.backlog.refill()
        if self._is_leaving or not self.backlog.next or self._must_wait(self.backlog.next[0][0].topic):
            return None
        return self._note(*self.backlog.next.popleft())

    def _must_wait(self, topic: str) -> bool:
        return bool(self._sent) and topic in self._refusals.suspects and not self._refusals.ban(topic)

    def _note(self, publication: Publication, place: OutboxPosition | None = None) -> _Sending:
        self._sent.append(_Sending(publication, place))
        return self._sent[-1]

    def _is_superseded(self, sending: _Sending) -> bool:
        """A retained message that is sent again must not replace a later one."""
        same_topic = (
            each for each in reversed(self._sent) if each.publication.topic == sending.publication.topic
        )
        return sending.publication.retain and next(same_topic) is not sending

    def _send(self, connection: Connection, sending: _Sending) -> None:
        each, terms = sending.publication, connection.terms
        if why := self._refusals.ban(each.topic):
            self._give_up(sending, "refused", why)
            self._settle(connection)
            return
        mid = connection.next_mid() if each.qos and terms.maximum_qos else 0
        retain = each.retain and bool(terms.retains)
        packet = control.publish(
            mid, self._refusals.spelling(each.topic), each.payload, retain, modern=connection.modern
        )
        if len(packet) > terms.maximum_packet:
            self._give_up(sending, "too_large", f"it takes no packet of over {terms.maximum_packet:,} bytes")
            self._settle(connection)
            return
        connection.outgoing += packet
        sending.tries += 1
        if mid:
            self._by_mid[mid] = sending
        else:
            sending.ping = self._ping_needed = connection.pings + 1

    def _settle(self, connection: Connection) -> None:
        while self._sent:
            first = self._sent[0]
            if 0 < first.ping <= connection.pongs:
                self._confirm(first)
            if not first.is_settled:
                return
            self.backlog.confirmed = self._sent.popleft().place or self.backlog.confirmed

    def _confirm(self, sending: _Sending) -> None:
        sending.is_settled, each = True, sending.publication
        self._refusals.confirmed(each.topic)
        if sending.place and each.retain and not each.payload:
            self._on_cleared(each.topic)

    def _give_up(self, sending: _Sending, reason: str, why: str) -> None:
        sending.is_settled = True
        self._lose(
            reason, 1, f"the broker does not take what is published to {sending.publication.topic}: {why}"
        )

    def _lose(self, reason: str, count: int, text: str) -> None:
        self._given_up[reason] += count
        self._loss, self._lost_at = text, time.monotonic()
        log.error("%s", text)
