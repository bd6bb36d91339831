"""Each quick way through a payload gives what the general way gives, however the payload is spoiled."""

import json
import random
import tracemalloc
from contextlib import contextmanager
from unittest import mock

import pytest

from offnominal_agent.formats.common.shape_cache import ShapeCache
from offnominal_agent.formats.influx import lines
from offnominal_agent.formats.json import mapping
from tests.support.payloads import EPOCH, decoder, message, outcome


def iso(at):
    return f"2026-03-02T08:{at // 60:02}:{at % 60:02}Z"


def data_set(at):
    fields = {name: {"Value": at + len(name), "SourceTimestamp": iso(at)} for name in ("Zone", "Fan")}
    return {"DataSetWriterId": 7, "SequenceNumber": at, "Timestamp": iso(at + 1), "Payload": fields}


def item(at):
    return {"id": f"tag{at % 3}", "v": at, "q": at % 5 > 0, "t": (EPOCH + at // 3) * 1000}


RECORDS = {
    "flat": lambda at: {"ts": EPOCH + at, "k": f"m{at % 2}", "a": at, "b": 0.5},
    "nanoseconds": lambda at: {"ts": (EPOCH + at) * 10**9 + 999, "a": at},
    "untimed": lambda at: {"a": at, "t": 20.5, "k": at % 2},
    "nested": lambda at: {"Time": iso(at), "in": {"a": at, "time": 3, "deep": {"y": "2"}}, "xyz": [1, 2, at]},
    "value": lambda at: {"timestamp_ms": (EPOCH + at) * 1000, "value": at, "quality": 192, "unit": "bar"},
    "timed inside": lambda at: {name: {"v": at, "ts": EPOCH + at} for name in "ab"},
    "vector": lambda at: [at, 1.5, 2],
    "Telegraf": lambda at: {
        "name": "m",
        "tags": {"k": f"m{at % 2}"},
        "fields": {"a": at, "value": 1, "status": 0},
        "timestamp": EPOCH + at // 2,
    },
    "OPC UA data set": data_set,
    "OPC UA": lambda at: {"MessageId": str(at), "MessageType": "ua-data", "Messages": [data_set(at)]},
    "Kepware item": item,
    "Kepware": lambda at: {"timestamp": EPOCH * 1000 + at, "values": [item(3 * at + n) for n in range(3)]},
}
WRAPPERS = [
    lambda records: records,
    lambda records: {"values": records},
    lambda records: {"k": "line", "ts": EPOCH, "battery": 3, "data": records},
    lambda records: {"MessageType": "ua-data", "PublisherId": "p", "Messages": records},
    lambda records: {"motor": records},
]
MONITORS = [
    {},
    {"topic": "plant/#"},
    {"topic": "plant/{asset}", "max_assets": 1},
    {"asset_field": "k"},
    {"mode": "a", "ignore": ("b",), "missing": (4,), "time_field": "t"},
]
ODD = [
    None,
    True,
    False,
    0,
    1,
    2.5,
    1e40,
    EPOCH,
    EPOCH + 7,
    EPOCH * 10**9 + 999,
    "",
    "8.3",
    "Bad",
    "Rye",
    iso(3),
    [],
    {},
    {"a": 1},
]


def spoiled(document, chance):
    """With one value replaced or removed, or one key added."""
    document = json.loads(json.dumps(document))
    node = document
    while True:
        key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and chance.random() < 0.9):
            break
        node = node[key]
    deed = chance.random()
    if deed < 0.15:
        del node[key]
    elif deed < 0.3 and isinstance(node, dict):
        node[chance.choice(["Status", "q", "time", "name", "extra"])] = chance.choice(ODD)
    else:
        node[key] = chance.choice(ODD)
    return document


@contextmanager
def the_general_way():
    with (
        mock.patch.object(ShapeCache, "notice"),
        mock.patch.object(mapping, "MANY", 10**6),
        mock.patch.object(lines, "_uniform", return_value=None),
    ):
        yield


def assert_read_alike(payloads, monitor):
    sent = [
        message(each, f"plant/{'pump' if at % 4 or not monitor.get('topic') else 'fan'}")
        for at, each in enumerate(payloads)
    ]
    with the_general_way():
        expected = outcome([decoder(**monitor).decode(sent)])
    assert outcome([decoder(**monitor).decode(sent)]) == expected


@pytest.mark.parametrize("name", RECORDS)
def test_a_run_of_messages(name):
    chance = random.Random(name)
    for monitor in MONITORS * 6:
        share = chance.choice([0, 0.1, 0.5])
        documents = map(RECORDS[name], range(40))
        assert_read_alike(
            [spoiled(each, chance) if chance.random() < share else each for each in documents], monitor
        )


@pytest.mark.parametrize("name", RECORDS)
def test_a_run_of_batches(name):
    chance = random.Random(name)
    for monitor in MONITORS:
        for wrap in WRAPPERS * 2:
            batches = [wrap([RECORDS[name](12 * n + at) for at in range(12)]) for n in range(6)]
            assert_read_alike(
                [spoiled(each, chance) if chance.random() < 0.4 else each for each in batches], monitor
            )


@pytest.mark.parametrize("lines", [1, 12])
def test_influx_lines(lines):
    chance = random.Random(lines)
    for monitor in MONITORS * 20:
        payloads = []
        for n in range(12):
            times = range(n * lines, (n + 1) * lines)
            text = list(
                "\n".join(
                    f"m,k=x{(at if n % 3 else n) % 2} a={at}.5,b={at}i,on=t {EPOCH + at}" for at in times
                )
            )
            if chance.random() < 0.4:
                text[chance.randrange(len(text))] = chance.choice([*' ,=\n\r\t"\\#xé7', ""])
            payloads.append("".join(text))
        assert_read_alike(payloads, monitor)


@pytest.mark.parametrize("name", [*RECORDS, "Influx"])
def test_a_regular_stream_leaves_the_general_way(name):
    make = RECORDS.get(name, lambda at: f"m,k=x a={at} {EPOCH + at}")
    reading = decoder()
    reading.decode([message(make(at)) for at in range(30)])
    with mock.patch.object(type(reading), "_read", side_effect=AssertionError):
        decoded = reading.decode([message(make(at)) for at in range(30, 60)])
    assert (len(decoded.samples[""]), decoded.refused) == (30, {})


def test_long_labels_that_never_repeat_are_not_hoarded():
    reader = decoder()
    tracemalloc.start()
    for at in range(2000):
        reader.decode([message({"tag": "a", "value": 1, "status": f"{at}" + "x" * 20_000})])
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 20e6
