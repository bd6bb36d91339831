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
