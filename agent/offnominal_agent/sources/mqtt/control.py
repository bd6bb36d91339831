"""The packets that the agent writes, and the broker's answers to them, in MQTT 5 and 3.1.1."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paho.mqtt.reasoncodes import ReasonCode

from offnominal_agent.core.message import Publication
from offnominal_agent.text import printable

CONNACK, PUBLISH, PUBACK, SUBACK, UNSUBACK, PINGRESP, DISCONNECT = 2, 3, 4, 9, 11, 13, 14
PING, GOODBYE = b"\xc0\0", b"\xe0\0"
PACKET_IDS = 65_535
IN_FLIGHT = 10_000
"""What the broker may send ahead of our acknowledgements. It spares a broker's own queue in a burst."""
SESSION_SECONDS = 30 * 86_400
_FILTERS_A_PACKET = 8
"""AWS IoT takes no more."""
_SUBSCRIBE_OVERHEAD = 16
_NO_LOCAL = 0b100
"""For the monitors' filters. Retain handling stays 0, so that each SUBSCRIBE brings the retained messages."""

_SUBSCRIPTION_ID, _SESSION_EXPIRY, _REASON_STRING, _RECEIVE_MAXIMUM, _USER_PROPERTY = 11, 17, 31, 33, 38
_NUMBER_SIZES = (
    dict.fromkeys((1, 23, 25, 36, 37, 40, 41, 42), 1)
    | dict.fromkeys((19, 33, 34, 35), 2)
    | dict.fromkeys((2, 17, 24, 39), 4)
)
"""By property. The others hold text or bytes after their length."""
_TERMS = {
    17: "session_expiry",
    19: "keepalive",
    33: "receive_maximum",
    36: "maximum_qos",
    37: "retains",
    39: "maximum_packet",
    40: "has_wildcards",
    41: "has_subscription_ids",
}
_OLD_REFUSALS = {1: 0x84, 2: 0x85, 3: 0x88, 4: 0x86, 5: 0x87}
"""The return codes of MQTT 3.1.1, as reason codes."""


class Terms(NamedTuple):
    """What the broker's CONNACK allows. Where it says nothing, these hold."""

    session_present: bool = False
    session_expiry: int | None = None
    keepalive: int | None = None
    receive_maximum: int = 65_535
    maximum_qos: int = 1
    retains: int = 1
    maximum_packet: int = 2**28
    has_wildcards: int = 1
    has_subscription_ids: int = 1


_OLD_TERMS = Terms(receive_maximum=100, has_subscription_ids=0)
"""MQTT 3.1.1 cannot say how many publications a broker takes at once. AWS IoT's limit is 100."""


class BrokerReason(NamedTuple):
    packet: int
    code: int
    words: str = ""
    """The broker's own."""

    @property
    def is_failure(self) -> bool:
        return self.code >= 0x80

    def __str__(self) -> str:
        try:
            name = str(ReasonCode(self.packet, identifier=self.code))
        except (KeyError, ValueError):
            name = "Unknown reason"
        return f"{name} (reason code 0x{self.code:02X}){self.words and f': {self.words}'}"


class Greeting(NamedTuple):
    client_id: str
    keepalive: int
    username: str | None
    password: str | None
    will: Publication | None


def connect(greeting: Greeting, *, modern: bool) -> bytes:
    """It asks for the session to be kept."""
    flags, fields = 0, _text(greeting.client_id)
    if will := greeting.will:
        flags |= 0b100 | will.qos << 3 | will.retain << 5
        fields += _properties(b"", modern) + _text(will.topic) + _counted(will.payload)
    for flag, credential in ((0x80, greeting.username), (0x40, greeting.password)):
        if credential is not None:
            flags |= flag
            fields += _text(credential)
    asked = _property(_SESSION_EXPIRY, SESSION_SECONDS) + _property(_RECEIVE_MAXIMUM, IN_FLIGHT)
    head = _text("MQTT") + bytes([5 if modern else 4, flags]) + greeting.keepalive.to_bytes(2)
    return _packet(0x10, head + _properties(asked, modern) + fields)


def in_packets(filters: Sequence[str], terms: Terms) -> Iterator[list[str]]:
    """As many at a time as one SUBSCRIBE or UNSUBSCRIBE may hold."""
    some: list[str] = []
    for each in filters:
        size = _SUBSCRIBE_OVERHEAD + sum(len(one.encode()) + 3 for one in (*some, each))
        if some and (len(some) == _FILTERS_A_PACKET or size > terms.maximum_packet):
            yield some
            some = []
        some.append(each)
    if some:
        yield some


def subscribe(mid: int, filters: Sequence[str], qos: int, identifier: int | None, *, modern: bool) -> bytes:
    options = bytes([qos | (_NO_LOCAL if modern and qos else 0)])
    marked = bytes([_SUBSCRIPTION_ID]) + _variable(identifier) if identifier else b""
    wanted = b"".join(_text(each) + options for each in filters)
    return _packet(0x82, mid.to_bytes(2) + _properties(marked, modern) + wanted)


def unsubscribe(mid: int, filters: Sequence[str], *, modern: bool) -> bytes:
    return _packet(0xA2, mid.to_bytes(2) + _properties(b"", modern) + b"".join(map(_text, filters)))


def publish(mid: int, topic: str, payload: bytes, retain: bool, *, modern: bool) -> bytes:
    """At QoS 1, or at QoS 0 if the packet id is 0."""
    head = _text(topic) + (mid.to_bytes(2) if mid else b"") + (b"\0" if modern else b"")
    return _packet(0x30 | (0b10 if mid else 0) | retain, head + payload)


def acknowledgement(mid: int) -> bytes:
    """A PUBACK packet, which is the same in both versions of MQTT."""
    return (0x4002_0000 | mid).to_bytes(4)


def read_connack(body: bytes, *, modern: bool) -> tuple[BrokerReason, Terms]:
    present, code = bool(body[0] & 1), body[1]
    if not modern or code in _OLD_REFUSALS:
        return BrokerReason(CONNACK, _OLD_REFUSALS.get(code, code)), _OLD_TERMS._replace(
            session_present=present
        )
    stated = {_TERMS[key]: value for key, value in _read_properties(body, 2) if key in _TERMS}
    return BrokerReason(CONNACK, code, _words(body, 2)), Terms(present, **stated)  # type: ignore[arg-type]


def read_puback(body: bytes) -> tuple[int, BrokerReason | None]:
    """The packet id, and the reason if it is a refusal."""
    mid = body[0] << 8 | body[1]
    return mid, BrokerReason(PUBACK, body[2], _words(body, 3)) if len(body) > 2 and body[2] >= 0x80 else None


def read_suback(body: bytes, *, modern: bool) -> list[BrokerReason]:
    """One for each filter."""
    if not modern:
        return [BrokerReason(SUBACK, code) for code in body[2:]]
    length, start = variable_integer(body, 2)
    return [BrokerReason(SUBACK, code, _words(body, 2)) for code in body[start + length :]]


def read_disconnect(body: bytes) -> BrokerReason:
    return BrokerReason(DISCONNECT, body[0] if body else 0, _words(body, 1))


def subscription_ids(data: bytes, at: int) -> set[int | bytes]:
    """Among the properties that start there."""
    return {value for key, value in _read_properties(data, at) if key == _SUBSCRIPTION_ID}


def variable_integer(data: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for shift in (0, 7, 14, 21):
        value |= (data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            return value, at
    raise ValueError("a length has more than four bytes")


def _read_properties(data: bytes, at: int) -> Iterator[tuple[int, int | bytes]]:
    """A short packet may leave them out. Text stays undecoded, so none is refused for what it holds."""
    length, at = variable_integer(data, at) if at < len(data) else (0, at)
    end = at + length
    while at < end:
        key, start = data[at], at + 1
        if key == _SUBSCRIPTION_ID:
            identifier, at = variable_integer(data, start)
            yield key, identifier
        elif key in _NUMBER_SIZES:
            at = start + _NUMBER_SIZES[key]
            yield key, int.from_bytes(data[start:at])
        else:
            at = _end_of_counted(data, _end_of_counted(data, start) if key == _USER_PROPERTY else start)
            yield key, data[start + 2 : at]


def _end_of_counted(data: bytes, at: int) -> int:
    return at + 2 + int.from_bytes(data[at : at + 2])


def _words(body: bytes, at: int) -> str:
    words = dict(_read_properties(body, at)).get(_REASON_STRING)
    return printable(words.decode(errors="replace")[:300]) if isinstance(words, bytes) else ""


def _packet(flags: int, body: bytes) -> bytes:
    return bytes([flags]) + _variable(len(body)) + body


def _properties(encoded: bytes, modern: bool) -> bytes:
    return _variable(len(encoded)) + encoded if modern else b""


def _property(key: int, number: int) -> bytes:
    return bytes([key]) + number.to_bytes(_NUMBER_SIZES[key])


def _variable(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _variable(number >> 7)


def _text(text: str) -> bytes:
    return _counted(text.encode())


def _counted(data: bytes) -> bytes:
    return len(data).to_bytes(2) + data
