"""Brings the session's subscriptions into line with the config, at each connection."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

from offnominal_agent.sources.mqtt import control
from offnominal_agent.sources.mqtt.connection import Connection
from offnominal_agent.sources.mqtt.copies import CountedCopies
from offnominal_agent.sources.mqtt.filters import Crossings, is_wild
from offnominal_agent.sources.mqtt.old_filters import OldFilters
from offnominal_agent.text import listed

DROPPED_TOPIC, VERSION_TOPIC = "$SYS/broker/publish/messages/dropped", "$SYS/broker/version"
_SYS_SECONDS = 5
_HANG_UPS = 2
"""After so many, a subscription that the agent can do without is left out."""
log = logging.getLogger(__name__)


class Subscriptions:
    """The broker's own topics are asked for last and alone, since RabbitMQ refuses one by hanging up."""

    def __init__(self, filters: Sequence[str], folder: Path, presence: str | None) -> None:
        self.crossings = Crossings(filters)
        self.copies = CountedCopies(self.crossings.identifiers, folder)
        self._presence = presence
        self._optional: list[str] = []
        self._rejoining: set[int] = set()
        self._rejoin_hang_ups = 0
        self.refusal: str | None = None
        self._filters, self.old = filters, OldFilters(filters, folder)
        self._asked: dict[int, Sequence[str]] = {}
        self._sys_mid: int | None = None
        self._sys_asked_at = 0.0
        self._sys_hang_ups = 0

    @property
    def stand(self) -> bool:
        """The broker has answered, though perhaps with a `refusal`."""
        awaits_sys = self._sys_mid and time.monotonic() - self._sys_asked_at < _SYS_SECONDS
        return not (self._asked or awaits_sys or self.old.is_pending)

    def start(self, connection: Connection) -> None:
        self._connection, self.refusal, self._sys_mid = connection, None, None
        self._asked, self._rejoining = {}, set()
        self._optional = [VERSION_TOPIC, DROPPED_TOPIC]
        self.old.start(connection)
        # RabbitMQ 3.10 ignores an UNSUBSCRIBE for what only an earlier connection subscribed to.
        if self._rejoin_hang_ups < _HANG_UPS:
            for some in control.in_packets(self.old.staying, connection.terms):
                self._rejoining.add(self._subscribe(some, 1))
        wanted = self._filters
        if not connection.terms.has_wildcards and (wild := list(filter(is_wild, wanted))):
            self._refused(
                f"the broker has no wildcard subscriptions, so name each topic of {listed(wild, 5)}"
            )
            wanted = [each for each in wanted if not is_wild(each)]
        identifiers = self.crossings.identifiers if connection.terms.has_subscription_ids else {}
        if self.crossings.identifiers and not identifiers:
            self._count_copies()
        else:
            self.copies.stop()
        self.crossings.all_granted = True
        for each in wanted:
            if each in identifiers:
                self._ask([each], identifiers[each])
        for some in control.in_packets(
            [each for each in wanted if each not in identifiers], self._connection.terms
        ):
            self._ask(some)
        self._ask_for_sys_if_last()

    def subscribed(self, mid: int, reasons: Sequence[control.BrokerReason]) -> None:
        if mid == self._sys_mid:
            self._sys_mid, self._sys_hang_ups = None, 0
        self._rejoining.discard(mid)
        if mid not in self._asked:
            return
        for topic, reason in zip(self._asked.pop(mid), reasons, strict=False):
            if reason.is_failure:
                self._refused(f"the broker refused the subscription to {topic}: {reason}")
                self._keep_all_copies(topic)
            elif reason.code == 0:
                log.warning("the broker grants only QoS 0 for %s, so messages can be lost", topic)
        self._ask_for_sys_if_last()

    def hung_up(self) -> str | None:
        """The broker has ended the connection without a word. Returns what it may have been refusing."""
        self.old.hung_up()
        if self._rejoining:
            self._rejoin_hang_ups += 1
            return "a topic of an earlier config"
        if self._asked:
            return f"the subscription to {listed(next(iter(self._asked.values())))}"
        if not self._sys_mid:
            return None
        self._sys_hang_ups += 1
        if self._sys_hang_ups == _HANG_UPS:
            log.info("the broker does not let us read $SYS, so the agent goes on without")
        return "the subscription to $SYS"

    def _count_copies(self) -> None:
        self.copies.start(self._connection.terms.session_present)
        if self._presence:
            self._optional += [self._presence, f"{self._presence}/#"]
        else:
            crossing = listed(list(self.crossings.identifiers), 5)
            log.warning(
                "%s overlap. With publish = false, any copy sent for each counts as a message", crossing
            )

    def _ask(self, filters: Sequence[str], identifier: int | None = None) -> None:
        self._asked[self._subscribe(filters, 1, identifier)] = filters

    def _subscribe(self, filters: Sequence[str], qos: int, identifier: int | None = None) -> int:
        connection, mid = self._connection, self._connection.next_mid()
        connection.outgoing += control.subscribe(mid, filters, qos, identifier, modern=connection.modern)
        return mid

    def _ask_for_sys_if_last(self) -> None:
        if not self._asked and self._sys_hang_ups < _HANG_UPS:
            self._sys_mid = self._subscribe(self._optional, 0)
            self._sys_asked_at = time.monotonic()

    def _refused(self, problem: str) -> None:
        self.refusal = problem
        log.error("%s", problem)

    def _keep_all_copies(self, refused: str) -> None:
        """Without their identifiers, what the others queue meanwhile is kept after a restart too."""
        if refused in self.crossings.identifiers and self.crossings.all_granted:
            self.crossings.all_granted = False
            self.copies.stop()
            for some in control.in_packets(
                [each for each in self.crossings.identifiers if each != refused], self._connection.terms
            ):
                self._ask(some)
