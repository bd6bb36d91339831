"""What holds for any input: bad messages, limits, and how the input is cut into batches."""

import json
import tracemalloc
from collections import Counter
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offnominal_agent.core.samples import MAX_CHANNELS
from offnominal_agent.formats.common.shape_cache import ShapeCache
from offnominal_agent.formats.json import mapping
from tests.support.payloads import EPOCH, decode, decoder, message, outcome, readings

GOOD = {"ts": EPOCH, "a": 1}
KEYS = ["a", "b", "t", "ts", "Time", "value", "v", "q", "id", "name", "tags", "fields", "values", "Payload"]
KEYS += ["MessageType", "Messages", "Status", "Value", "columns", "data", "ai1", "asset", "fs", "", 'x"']
SCALARS = st.sampled_from(
    [None, True, False, 0, 1, 2.5, -3, 1e31, 10**400, EPOCH, EPOCH + 1.5, EPOCH * 1000, 9999.9999]
) | st.sampled_from(["", "8.3", "N", "Rye", "inf", "ua-data", "2026-03-02T08:00:00Z", "2026-03-02 09:00:01"])
DOCUMENTS = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
        | inner.map(lambda each: [each] * 8)
    ),
    max_leaves=8,
)
LINES = st.lists(st.sampled_from(["m", "a=1", "b=2i", "a=", ",", " ", " ", "\n", "\\", '"', "=", "17"])).map(
    "".join
)
MONITORS = st.sampled_from(
    [
        {"topic": "p/x/data"},
        {"topic": "p/#", "mode": "x/data.a"},
        {"topic": "p/+/data", "max_assets": 2, "timezone": "Asia/Tokyo"},
        {"topic": "p/x/data", "ignore": ("b",), "mode": "a", "missing": (1,)},
        {"topic": "p/x/data", "asset_field": "asset"},
        {"topic": "p/x/data", "kind": "waveform"},
    ]
)


@st.composite
def alike(draw, size):
    """Objects with the same keys, whose values mostly keep their kind."""
    keys = draw(st.lists(st.sampled_from(KEYS[:10]), min_size=1, max_size=4, unique=True))
    first = {key: draw(SCALARS) for key in keys}
    first |= draw(st.sampled_from([{}, {"in": {"a": 1}}, {"ts": EPOCH}]))
    changes = st.dictionaries(st.sampled_from(keys), SCALARS, max_size=1)
    return [first | draw(changes) for _ in range(size)]


@settings(max_examples=200)
@given(MONITORS, alike(12), st.lists(DOCUMENTS | LINES, max_size=2), st.randoms(), st.integers(1, 12))
def test_the_result_does_not_depend_on_the_batches(monitor, regular, odd, random, cut):
    for payload in odd:
        regular.insert(random.randrange(len(regular)), payload)
    sent = [
        message(each, f"p/{'xyz'[at % 3]}/data", received=EPOCH * 10**6 + at)
        for at, each in enumerate(regular)
    ]
    singly, halved = decoder(**monitor), decoder(**monitor)
    with mock.patch.object(ShapeCache, "notice"):
        # It never learns a shape, so every message takes the general way.
        expected = outcome([singly.decode([each]) for each in sent])
    assert outcome([decoder(**monitor).decode(sent)]) == expected
    assert outcome([halved.decode(sent[:cut]), halved.decode(sent[cut:])]) == expected


@settings(max_examples=300)
@given(MONITORS, st.lists(st.binary(max_size=30) | DOCUMENTS | LINES, max_size=4))
def test_any_payload_is_read_or_counted(monitor, payloads):
    reading = decoder(**monitor)
    for payload in payloads:
        decoded = reading.decode([message(payload, "p/x/data")])
        found, refused = outcome([decoded])
        assert found or refused.total() == 1
        assert all(line.isprintable() and len(line) < 700 for line in decoded.examples.values())


@pytest.mark.parametrize(
    "record",
    [
        lambda at: {"ts": EPOCH + at % 7, "a": at, "b": [None, "2", "x", 1e40][at % 4]},
        lambda at: {"a": at},
        lambda at: {"ts": EPOCH + at, "acc": {"x": at, "deep": {"y": "2"}}},
        lambda at: {"ts": EPOCH + at, "acc": {"value": at, "q": False}},
        lambda at: {"ts": EPOCH + at, "value": at},
        lambda at: {"ts": EPOCH + at // 2, "k": at % 2, "a": at},
        lambda at: {"id": f"tag{at % 3}", "v": at, "q": at % 4 > 0, "t": (EPOCH + at // 3) * 1000},
        lambda at: {"id": "tag", "v": at, "q": 192, "t": EPOCH + at // 2},
        lambda at: {
            "name": "m",
            "tags": {"k": str(at % 2)},
            "fields": {"a": at},
            "timestamp": EPOCH + at // 2,
        },
    ],
)
@pytest.mark.parametrize("monitor", [{}, {"topic": "plant/#"}, {"asset_field": "k"}])
def test_a_long_batch_is_read_as_a_short_one_would_be(record, monitor):
    payload = {"k": "line", "values": [record(at) for at in range(24)]}
    by_column = outcome([decode(payload, **monitor)])
    with mock.patch.object(mapping, "MANY", 100):
        assert outcome([decode(payload, **monitor)]) == by_column
    assert by_column[0]


def test_many_influx_lines_keep_their_values_and_types():
    lines = [f"m,k=x a={at}.5,n={at}i,on={'tf'[at % 2]} {EPOCH + at}" for at in range(20)]
    expected = [{"a": at + 0.5, "n": at, "on": 1 - at % 2} for at in range(20)]
    assert readings(decode("\n".join(lines))) == expected


def test_broken_messages_are_counted_by_reason_and_the_next_good_one_is_read():
    decoded = decode(*[b"True", b"", b'{"a":', b"\xff\xfe"] * 500, GOOD)
    assert decoded.refused == {"no_channels": 500, "empty": 500, "bad_json": 500, "not_text": 500}
    assert decoded.examples.keys() == decoded.refused.keys()
    assert all(line.startswith("plant/pump: ") for line in decoded.examples.values())
    assert readings(decoded) == [{"a": 1}]


REFUSED = {
    "oversized": (lambda: message(b"", oversized=True), "too_large"),
    "17 MiB": (lambda: b" " * 17 * 2**20, "too_large"),
    "deep": (lambda: b'{"a":' * 20 + b"1" + b"}" * 20, "too_deep"),
    "very deep": (lambda: b"[" * 100_000, "too_deep"),
    "many objects": (lambda: b"[" + b"[]," * 300_000 + b"[]]", "too_large"),
    "many lines": (lambda: b"m a=1\n" * 300_000, "too_large"),
    "long name": (lambda: {"x" * 300: 1}, "too_large"),
    "wide": (lambda: [0] * (MAX_CHANNELS + 1), "too_many_channels"),
    "wide in parts": (lambda: {"a": [[0] * 1000] * 100}, "too_many_channels"),
    "very wide": (lambda: [0] * 100_000, "too_many_channels"),
    "sparse": (
        lambda: [{"id": f"x{at % 1000}", "v": 1, "t": EPOCH + at} for at in range(20_000)],
        "too_large",
    ),
    "open string": (lambda: b'{"a' + b'\\"' * 100_000, "bad_json"),
    "not UTF-8": (lambda: b'{"a":"\xff"}', "bad_json"),
    "no fields": (lambda: {"ts": EPOCH}, "no_channels"),
    "uneven columns": (lambda: {"ts": [EPOCH], "a": [1, 2]}, "bad_time"),
    "cut-off line": (lambda: "m a=1 17\nm a=", "bad_influx"),
    "keep-alive": (lambda: {"MessageType": "ua-keepalive"}, "ignored"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refused_message_leaves_its_neighbours_alone(name):
    make, reason = REFUSED[name]
    decoded = decode(*[GOOD] * 5, make(), *[GOOD] * 5)
    assert decoded.refused == {reason: 1}
    assert decoded.samples[""].channels == ("a",)
    assert readings(decoded) == [{"a": 1}] * 10


def test_ever_new_keys_stop_at_the_channel_limit_in_bounded_memory():
    reading = decoder()
    reading.decode([message(GOOD)])
    sent = [message(json.dumps({f"k{at}": 1})) for at in range(5000)]
    tracemalloc.start()
    refused = sum((reading.decode(sent[at : at + 500]).refused for at in range(0, 5000, 500)), Counter())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert refused == {"too_many_channels": 5000 - (MAX_CHANNELS - 1)}
    assert peak < 10 * 2**20
    assert readings(reading.decode([message(GOOD)])) == [{"a": 1}]


def test_a_wide_message_cannot_blow_up_a_tall_batch():
    sent = [message({"ts": [EPOCH] * 1000, "a": [1] * 1000}), message([0] * 100), message(GOOD)]
    pieces = list(decoder().pieces(sent, cells=10_000))
    assert not any(piece.refused for piece in pieces)
    assert [piece.samples[""].values.shape for piece in pieces] == [(1000, 1), (2, 101)]


def test_queued_messages_with_a_time_for_each_tag_are_all_read_in_bounded_memory():
    def scan(number):
        start = (EPOCH + 2 * number) * 1000
        return {"values": [{"id": f"tag{tag}", "v": 1, "q": True, "t": start + tag} for tag in range(1900)]}

    read = 0
    for piece in decoder().pieces([message(scan(number)) for number in range(16)]):
        assert not piece.refused
        assert piece.samples[""].values.nbytes < 40e6
        read += (piece.samples[""].values == 1).sum()
    assert read == 16 * 1900


@pytest.mark.parametrize("cells", [1, 7, 50])
def test_where_a_queue_is_cut_changes_nothing_that_is_read(cells):
    sent = [message({"ts": EPOCH + at, f"tag{at // 9 % 3}": at}) for at in range(60)]
    sent[20:20] = [message("{"), message([1, 2, 3]), message("12.5")]
    whole, pieces = decoder().decode(sent), list(decoder().pieces(sent, cells))
    assert len(pieces) > 1
    assert [row for piece in pieces for row in readings(piece)] == readings(whole)
    assert sum((piece.refused for piece in pieces), Counter()) == whole.refused
