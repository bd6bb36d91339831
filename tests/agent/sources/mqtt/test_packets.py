"""Cutting the broker's bytes into packets."""

import contextlib
import tracemalloc
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from offnominal_agent.core.message import MAX_PAYLOAD_BYTES
from offnominal_agent.sources.mqtt.packets import Splitter
from tests.support.services import publish_packet

PING_ANSWER = b"\xd0\0"
MESSAGES = st.tuples(st.text("ab/é", min_size=1), st.binary(max_size=400), st.integers(1, 65_535))
LONG_PROPERTIES = b"\xcb\x01\x03\0\xc8" + b"x" * 200


def split(pieces, modern):
    heard = []

    def other(packet):
        heard.append(packet)
        return True

    splitter = Splitter(lambda _, *message: heard.append(message), other, modern=modern)
    for piece in pieces:
        splitter.feed(piece)
    return heard


@given(st.lists(MESSAGES), st.sampled_from([b"", b"\0", LONG_PROPERTIES]), st.integers(1, 50))
def test_packets_are_the_same_however_the_stream_is_cut(messages, properties, size):
    stream = b"".join(publish_packet(*each, properties=properties) + PING_ANSWER for each in messages)
    pieces = [stream[start : start + size] for start in range(0, len(stream), size)]
    expected = [each for topic, body, mid in messages for each in ((topic.encode(), mid, body), PING_ANSWER)]
    assert split(pieces, bool(properties)) == split([stream], bool(properties)) == expected


@given(st.lists(st.binary(max_size=40)), st.booleans())
def test_arbitrary_bytes_raise_only_what_the_session_catches(pieces, modern):
    with contextlib.suppress(ValueError, IndexError):
        assert len(split(pieces, modern)) <= sum(map(len, pieces)) // 2


def test_an_oversized_payload_is_never_held_and_the_next_message_is_read():
    stream = publish_packet("a", bytes(2 * MAX_PAYLOAD_BYTES), 7) + publish_packet("b", b"next", 8)
    cuts = [0, 3, *range(9, len(stream), 2**18), len(stream)]
    tracemalloc.start()
    heard = split((stream[start:stop] for start, stop in pairwise(cuts)), False)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert heard == [(b"a", 7, bytes(4096)), (b"b", 8, b"next")]
    assert peak < 2**21
