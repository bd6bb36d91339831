"""Cuts the broker's bytes into packets, and reads those that are messages.

paho holds a packet of any size in memory, and disconnects at each redelivery of a message with a property
that it dislikes. Here an oversized payload is passed over as it arrives, and no property is judged.
"""

from collections.abc import Callable

from offnominal_agent.core.message import MAX_PAYLOAD_BYTES
from offnominal_agent.sources.mqtt.control import PUBLISH, subscription_ids, variable_integer

RETAIN, QOS, DUP = 0b0001, 0b0110, 0b1000
COPY, OVERSIZED = 0x100, 0x200
"""Not flags of MQTT: the message also comes by another subscription; only its payload's start is given."""
IsCopy = Callable[[bytes, set[int | bytes]], bool]
"""Takes a topic, and the subscription identifiers that came with it."""
OnPublish = Callable[[int, bytes, int, bytes], None]
"""Takes the flags above, the topic, the packet id (0 at QoS 0) and the payload."""
_LONGEST_HEAD = 2 + 65_535 + 2
"""A topic with its length, and a packet id."""
_START_BYTES = 4096
"""Kept of an oversized payload, since it may name a part that needs its verdict."""
_LONGEST_PACKET = MAX_PAYLOAD_BYTES + _LONGEST_HEAD


class Splitter:
    def __init__(
        self,
        on_publish: OnPublish,
        on_other: Callable[[bytes], bool],
        is_copy: IsCopy | None = None,
        *,
        modern: bool,
    ) -> None:
        """`on_other` returns whether the connection goes on."""
        self._on_publish, self._on_other, self._modern = on_publish, on_other, modern
        self._is_copy = is_copy
        self._pieces: list[bytes] = []
        self._lacking = 0
        self._oversized: tuple[int, bytes, int, bytes] | None = None

    def feed(self, data: bytes) -> None:
        """Raises ValueError or IndexError for what is not MQTT."""
        if len(data) < self._lacking:
            self._lacking -= len(data)
            if self._oversized is None:
                self._pieces.append(data)
            return
        if self._oversized:
            self._on_publish(*self._oversized)
            data, self._oversized = data[self._lacking :], None
        data = b"".join([*self._pieces, data])
        self._pieces, self._lacking = [], 0
        if rest := data[self._split(data) :]:
            self._pieces.append(rest)

    def _split(self, data: bytes) -> int:
        """Returns how many bytes it has used."""
        at, size, on_publish, modern = 0, len(data), self._on_publish, self._modern
        while at + 1 < size:
            flags, length, start = data[at], data[at + 1], at + 2
            if length > 127:
                try:
                    length, start = variable_integer(data, at + 1)
                except IndexError:
                    break
            end = start + length
            if end > size:
                return self._wait_for(data, at, start, end)
            if flags >> 4 == PUBLISH:
                topic, mid, body = _head(data, flags, start)
                if modern and data[body]:
                    if self._is_copy and self._is_copy(topic, subscription_ids(data, body)):
                        flags |= COPY
                    body = sum(variable_integer(data, body))
                elif modern:
                    body += 1
                if body > end:
                    raise ValueError("a message is shorter than its own header")
                if end - body <= MAX_PAYLOAD_BYTES:
                    on_publish(flags, topic, mid, data[body:end])
                else:
                    on_publish(flags | OVERSIZED, topic, mid, data[body : body + _START_BYTES])
            elif not self._on_other(data[at:end]):
                return size
            at = end
        return at

    def _wait_for(self, data: bytes, at: int, start: int, end: int) -> int:
        if end - start <= _LONGEST_PACKET:
            self._lacking = end - len(data)
            return at
        if data[at] >> 4 != PUBLISH:
            raise ValueError("a packet that is not a message is too long")
        if len(data) - start < 2 * _LONGEST_HEAD:
            return at
        topic, mid, body = _head(data, data[at], start)
        body = sum(variable_integer(data, body)) if self._modern else body
        self._oversized = data[at] | OVERSIZED, topic, mid, data[body : body + _START_BYTES]
        self._lacking = end - len(data)
        return len(data)


def _head(data: bytes, flags: int, start: int) -> tuple[bytes, int, int]:
    """The topic, the packet id, and where they end."""
    end = start + 2 + (data[start] << 8 | data[start + 1])
    if flags & QOS:
        return data[start + 2 : end], data[end] << 8 | data[end + 1], end + 2
    return data[start + 2 : end], 0, end
