"""Each payload that plants send, read with no mapping."""

from datetime import datetime

import pytest

from offnominal_agent.core.samples import SECOND, Flag, word_code
from tests.support.payloads import EPOCH, RECEIVED, T, decode, decoder, flags, message, readings, rows

ISO = "2026-03-02T08:00:00Z"
MS = EPOCH * 1000

PAYLOADS = {
    "flat": ({"Time": ISO, "a": 1, "on": True, "name": "x"}, [(T, {"a": 1, "on": 1, "name": None})]),
    "nested": ({"ts": EPOCH, "ENERGY": {"Total": 812.4}}, [(T, {"ENERGY.Total": 812.4})]),
    "inner duration": ({"ts": EPOCH, "cycle": {"time": 12.5}}, [(T, {"cycle.time": 12.5})]),
    "t as temperature": ({"t": 21.5, "h": 40}, [(RECEIVED, {"t": 21.5, "h": 40})]),
    "t as time": ({"t": MS, "h": 40}, [(T, {"h": 40})]),
    "volts": ({"ts": EPOCH, "name": "m", "V": 230}, [(T, {"name": None, "V": 230})]),
    "one value": ({"timestamp": ISO, "value": 3}, [(T, {"value": 3})]),
    "serial number": ({"ts": EPOCH, "id": "p-17", "value": 3}, [(T, {"id": None, "value": 3})]),
    "named value": ({"ts": EPOCH, "tag": "amps", "value": 3}, [(T, {"amps": 3})]),
    "values with units": ({"ts": EPOCH, "a": {"value": 3, "unit": "A"}}, [(T, {"a": 3})]),
    "vector": ([1, 2.5, None], [(RECEIVED, {"0": 1, "1": 2.5, "2": None})]),
    "vectors": ([[1], [2]], [(RECEIVED, {"0": 1}), (RECEIVED, {"0": 2})]),
    "parts by position": ({"ts": EPOCH, "m": [{"a": 1}, {"a": 2}]}, [(T, {"m.0.a": 1, "m.1.a": 2})]),
    "records": ([{"ts": EPOCH + 1, "a": 2}, {"ts": EPOCH, "a": 1}], [(T, {"a": 1}), (T + SECOND, {"a": 2})]),
    "envelope": (
        {"battery": 3, "samples": [{"ts": EPOCH, "a": 1}, {"ts": EPOCH + 1, "a": 2}]},
        [(T, {"a": 1}), (T + SECOND, {"a": 2, "battery": 3})],
    ),
    "columns": (
        {"ts": [EPOCH + 1, EPOCH], "a": [2, "N"], "battery": 3},
        [(T, {"a": None}), (T + SECOND, {"a": 2, "battery": 3})],
    ),
    "table": ({"columns": ["time", "a"], "data": [[ISO, 1]]}, [(T, {"a": 1})]),
    "telegraf": (
        {"name": "modbus", "tags": {"asset": "pump3"}, "fields": {"amps": 12.5}, "timestamp": EPOCH},
        [(T, {"amps": 12.5})],
    ),
    "telegraf samples within one second": (
        {"metrics": [{"name": "m", "tags": {}, "fields": {"a": a}, "timestamp": EPOCH} for a in (1, 2)]},
        [(T, {"a": 1}), (T, {"a": 2})],
    ),
    "influx": (
        rf"motor,asset=pump\ 3 amps=12.5,starts=41i,running=t {EPOCH}000000000",
        [(T, {"amps": 12.5, "starts": 41, "running": 1})],
    ),
    "influx lines": (
        f'#\nm oil\\ temp=-1e1,note="a, \\"b\\"=c",n=3u {EPOCH + 1}\r\n\nflow value=2,on=FALSE {EPOCH}\n',
        [(T, {"flow": 2, "on": 0}), (T + SECOND, {"oil temp": -10, "note": None, "n": 3})],
    ),
    "influx without time": ("m a=1", [(RECEIVED, {"a": 1})]),
    "kepware": (
        {
            "timestamp": MS + 10_000,
            "values": [
                {"id": "L2.Temp", "v": 0, "q": False, "t": MS + 6000},
                {"id": "L2.Amps", "v": 12.4, "q": True, "t": MS},
                {"id": "L2.Amps", "v": 12.5, "q": True, "t": MS + 6000},
            ],
        },
        [(T, {"L2.Amps": 12.4}), (T + 6 * SECOND, {"L2.Temp": None, "L2.Amps": 12.5})],
    ),
    "opc ua": (
        '{"MessageType":"ua-data","Messages":[{"Payload":{"Zone":{"Value":181.5,'
        '"SourceTimestamp":"2026-03-02T08:00:00.100Z"},"Fan":{"Status":{"Code":2147483648}}}}]}',
        [(T + 100_000, {"Zone": 181.5, "Fan": None})],
    ),
    "opc ua data set": (
        {
            "DataSetWriterId": 4,
            "Timestamp": ISO,
            "Payload": {
                "a": 1,
                "b": {"Value": {"Type": 11, "Body": 2}, "Status": 0},
                "c": {"Value": 3, "Status": 2**30},
            },
        },
        [(T, {"a": 1, "b": 2, "c": None})],
    ),
    "opc ua bad data set": ({"Timestamp": ISO, "Status": 2**31, "Payload": {"a": 1}}, [(T, {"a": None})]),
    "advantech": (
        {"s": 1, "t": ISO, "q": 192, "c": 1, "ai1": 11.82, "ai2": 9999.9999},
        [(T, {"ai1": 11.82, "ai2": None})],
    ),
    "advantech without a clock": ({"t": 0, "ai1": 1}, [(RECEIVED, {"ai1": 1})]),
    "bare number": ("12.5\n", [(RECEIVED, {"pump": 12.5})]),
    "firmware's JSON": (
        b'\xef\xbb\xbf{"a":NaN,"b":-inf,"nan":1e999,"d":3.4e38,"e":"inf","f":1}\0',
        [(RECEIVED, {"a": None, "b": None, "nan": None, "d": None, "e": None, "f": 1})],
    ),
}


@pytest.mark.parametrize("name", PAYLOADS)
@pytest.mark.parametrize("copies", [1, 8])
def test_a_payload_is_read_with_no_mapping(name, copies):
    payload, expected = PAYLOADS[name]
    decoded = decode(*[payload] * copies)
    assert not decoded.refused, decoded.examples
    assert rows(decoded) == expected * copies


@pytest.mark.parametrize("copies", [1, 4])
def test_a_value_that_is_no_number_is_missing_and_never_zero(copies):
    decoded = decode(
        *[{"a": value} for value in (8.2, "8.3", "N", None, -200, 10**400)] * copies, missing=(-200,)
    )
    assert [row["a"] for row in readings(decoded)] == [8.2, 8.3, None, None, None, None] * copies


def test_each_tag_topic_is_a_channel():
    sent = [("amps", "12.5"), ("run", "ON"), ("run", "true"), ("amps", ""), ("amps", "NaN")]
    sent += [("temp", {"timestamp_ms": MS, "value": 7}), ("oil", {"bar": 2})]
    decoded = decode(*[message(payload, f"p/{tag}") for tag, payload in sent], topic="p/#")
    expected = [
        {"amps": 12.5},
        {"run": 1},
        {"run": 1},
        {"amps": None},
        {"amps": None},
        {"temp": 7},
        {"oil.bar": 2},
    ]
    assert readings(decoded) == expected
    assert flags(decoded) == [Flag.UNTIMED] * 5 + [0, Flag.UNTIMED]


def test_a_switch_on_a_single_topic_needs_the_value_format():
    assert decode("ON").refused == {"no_channels": 1}
    assert readings(decode("ON", format="value")) == [{"pump": 1}]


@pytest.mark.parametrize("copies", [1, 8])
@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (EPOCH, T),
        (EPOCH + 0.25, T + 250_000),
        (MS + 1, T + 1000),
        (T + 1, T + 1),
        (T * 1000 + 1999, T + 1),
        (str(MS), T),
        ("1772031512345", 1_772_031_512_345_000),
        ("2026-03-02T08:00:00.1234567Z", T + 123_456),
        ("2026-03-02T01:00:00-07:00", T),
        ("2026-03-02 09:00:00", T),
        ("1970-01-01T00:00:12", -3588 * SECOND),
        (12, 12 * SECOND),
        (0, RECEIVED),
        (None, RECEIVED),
    ],
)
def test_a_time_is_read_in_any_unit_or_zone(written, expected, copies):
    decoded = decode(*[{"TIMESTAMP": written, "a": 1}] * copies, timezone="Europe/Berlin")
    assert decoded.samples[""].times.tolist() == [expected] * copies
    assert flags(decoded) == [Flag.UNTIMED * (not written)] * copies


def test_the_repeated_hour_in_autumn_is_told_apart_by_receipt():
    start = int(datetime.fromisoformat("2026-10-25T00:00Z").timestamp()) * SECOND
    true_times = [start + minutes * 60 * SECOND for minutes in range(0, 120, 10)]
    sent = [
        message({"time": f"2026-10-25T02:{at % 6}0:00", "a": 1}, received=time + SECOND)
        for at, time in enumerate(true_times)
    ]
    assert decode(*sent, timezone="Europe/Berlin").samples[""].times.tolist() == true_times


@pytest.mark.parametrize(
    "written", ["yesterday", "07/08/2026", -5, 1e300, True, {"a": 1}, "9999-01-01T00:00Z"]
)
def test_an_unreadable_time_refuses_that_message_alone(written):
    good = [{"time": EPOCH, "a": 1}] * 5
    decoded = decode(*good, {"time": written, "a": 2}, *good)
    assert decoded.refused == {"bad_time": 1}
    assert rows(decoded) == [(T, {"a": 1})] * 10


@pytest.mark.parametrize(("field", "payload"), [("at", {"at": ISO}), ("head.at", {"head": {"at": ISO}})])
def test_time_field_names_the_time(field, payload):
    assert rows(decode(*[payload | {"a": 1}] * 6, time_field=field)) == [(T, {"a": 1})] * 6


def test_fields_are_renamed_and_left_out_and_a_mode_keeps_its_words():
    payload = {"ai": 1, "seq": 2, "recipe": "Rye"}
    decoded = decode(*[payload] * 6, {"seq": 3}, rename={"ai": "amps"}, ignore=("seq",), mode="recipe")
    assert readings(decoded) == [{"amps": 1, "recipe": word_code("rye")}] * 6
    assert decoded.samples[""].words == {word_code("rye"): "Rye"}
    assert decoded.refused == {"ignored": 1}


def test_channels_names_the_elements_of_a_bare_vector():
    assert readings(decode([1, 2], channels=("force", "angle"))) == [{"force": 1, "angle": 2}]


def test_only_a_single_retained_value_is_kept():
    sent = [message("1", "p/a", retained=True), message({"x": 1, "y": 2}, "p/b", retained=True)]
    sent.append(message({"timestamp_ms": MS, "value": 7}, "p/c", retained=True))
    decoded = decode(*sent, topic="p/+")
    assert readings(decoded) == [{"a": 1}, {"c": 7}]
    assert flags(decoded) == [Flag.RETAINED | Flag.UNTIMED, Flag.RETAINED]
    assert decoded.refused == {"retained": 1}


def telegraf(amps, **tags):
    return {"name": "m", "tags": tags, "fields": {"amps": amps}, "timestamp": EPOCH}


@pytest.mark.parametrize(
    "payloads",
    [
        [telegraf(1, asset="p3"), telegraf(2, asset="p4")],
        [{"metrics": [telegraf(1, asset="p3"), telegraf(2, asset="p4")]}],
        ["m,asset=p3 amps=1\nm,asset=p4 amps=2"],
        [{"asset": "p3", "amps": 1}, {"asset": "p4", "amps": 2}],
        [{"gateway": 1, "records": [{"asset": "p3", "amps": 1}, {"asset": "p4", "amps": 2}]}],
    ],
)
def test_asset_field_splits_a_shared_topic(payloads):
    decoded = decode(*payloads, {"amps": 3}, asset_field="asset")
    assert {asset: readings(decoded, asset) for asset in decoded.samples} == {
        "p3": [{"amps": 1}],
        "p4": [{"amps": 2}],
    }
    assert decoded.refused == {"no_asset": 1}


def test_series_on_one_topic_never_share_a_channel_even_after_a_restart():
    first = decoder()
    assert readings(first.decode([message(telegraf(1, asset="p3"))])) == [{"amps": 1}]
    later = decode(telegraf(2, asset="p4"), "m,asset=p3 amps=1", state=first.state())
    assert readings(later) == [{"p4.amps": 2}, {"amps": 1}]


def test_a_new_container_is_the_same_source():
    decoded = decode(telegraf(1, host="3f2a9c01d4e7"), telegraf(2, host="b81c55e0a9f2"))
    assert readings(decoded) == [{"amps": 1}, {"amps": 2}]


def test_assets_past_the_limit_are_counted_and_the_first_keep_their_place_after_a_restart():
    sent = [message({"a": 1}, f"p/{asset}/data") for asset in "xyzxyzxyz"]
    first = decoder("p/+/data", max_assets=2)
    for decoded in (
        first.decode(sent),
        decode(*sent[::-1], topic="p/+/data", max_assets=2, state=first.state()),
    ):
        assert {asset: len(samples) for asset, samples in decoded.samples.items()} == {"x": 3, "y": 3}
        assert decoded.refused == {"too_many_assets": 3}


def test_a_batch_with_one_asset_too_many_keeps_the_others():
    decoded = decode("m,asset=x a=1\nm,asset=y a=2", asset_field="asset", max_assets=1)
    assert list(decoded.samples) == ["x"]
    assert decoded.refused == {"too_many_assets": 1}


def test_a_plain_monitor_has_no_state_and_a_damaged_one_is_dropped():
    plain = decoder(state=b"\xc1 torn")
    assert readings(plain.decode([message({"a": 1})])) == [{"a": 1}]
    assert plain.state() == b""
