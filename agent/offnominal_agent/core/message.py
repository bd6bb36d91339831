"""An MQTT message as the journal keeps it, and one that the agent sends."""

from msgspec import Struct

MAX_PAYLOAD_BYTES = 32 * 2**20
"""Intake journals only the start of a larger payload, marked `oversized`."""


class Message(Struct, array_like=True, gc=False):
    topic: str
    payload: bytes
    received: int
    """Microseconds since 1970, by this box's clock."""
    retained: bool = False
    oversized: bool = False
    queued: bool = False
    """It may have waited at the broker while the agent was away, and be older than `received` says."""


BREAK_TOPIC = ""
"""No publisher can use this topic. Intake journals it at each connection, since messages may be lost."""
SESSION_KEPT = b"kept"
"""Its payload where the broker still had our session, and so our QoS 1 messages."""


class Publication(Struct, frozen=True, array_like=True, gc=False):
    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False
    always: bool = False
    """A command to equipment, which a monitor's own setting asks for even with `publish = false`."""
    expendable: bool = False
    """A verdict: the journal can give it again, and it is the first to go from a full outbox."""
    of_part: bool = False
    """A verdict that no later one stands in for, so it goes only after the others."""


class BareVerdict(Struct, frozen=True):
    """A verdict as one word. It names no part, so only its timing ties it to one, and it is never stored."""

    topic: str
    verdict: str
    received: int
    deadline: int
    """For how long after `received` it can be taken for that part's, in microseconds."""

    def is_overdue(self, now: int) -> bool:
        return abs(now - self.received) > self.deadline

    def publication(self, now: int) -> Publication:
        """At QoS 0 and not retained, so that no broker keeps it for a PLC that is away."""
        return Publication(self.topic, b"unknown" if self.is_overdue(now) else self.verdict.encode(), qos=0)
