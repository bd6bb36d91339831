import gzip
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offnominal_agent.core.samples import SECOND, Flag
from offnominal_agent.formats.sparkplug import messages as sparkplug
from offnominal_agent.formats.sparkplug.schema import Payload
from tests.support.payloads import RECEIVED, T, decode, decoder, flags, message, readings, rows

PUMP = "spBv1.0/plant/+/gw1/pump3"
INT16, INT32, FLOAT, FLOAT_ARRAY = 2, 3, 9, 30

# Encoded by pysparkplug 0.6.1, an independent implementation.
INDEPENDENT = {
    "NBIRTH": "0880d8beecca3312120a0562645365711880d8beecca33200458031800",
    "DBIRTH": "0880d8beecca3312120a02693810001880d8beecca33200150fb0112140a0369313610011880d8beecca33200250d4"
    "fd0312160a0369333210021880d8beecca33200350fbffffff0f121b0a0369363410031880d8beecca332004588080808080e0ff"
    "ffff0112160a0375333210041880d8beecca33200750fbffffff0f12170a0375363410051880d8beecca33200858808080808020"
    "12130a016610061880d8beecca332009650000484112170a016410071880d8beecca33200a699a9999999999b93f12100a016210"
    "081880d8beecca33200b700112140a017310091880d8beecca33200c7a046175746f12150a0161100a1880d8beecca3320178201"
    "04feff03001801",
    "DDATA": "08e8dfbeecca33120c100018e8dfbeecca3350800112120a0369333218e8dfbeecca3350f9ffffff0f120b100618"
    "e8dfbeecca3338011802",
    "DDEATH": "08d0e7beecca331803",
    "NDEATH": "0880d8beecca3312120a0562645365711880d8beecca3320045803",
}
INDEPENDENT_REBIRTH = "0880d8beecca3312210a144e6f646520436f6e74726f6c2f526562697274681880d8beecca33200b7001"


def on(kind, payload, device="pump3", **marks):
    topic = f"spBv1.0/plant/{kind}/gw1" + (f"/{device}" if kind[0] == "D" else "")
    return message(payload, topic, **marks)


def sent(kind, *metrics, seq=None, device="pump3", **marks):
    payload = Payload(timestamp=T // 1000, metrics=metrics, seq=seq)
    return on(kind, payload.SerializeToString(), device, **marks)


def node(kind, session):
    return sent(kind, {"name": "bdSeq", "datatype": 4, "long_value": session})


def birth(*names, device="pump3", seq=None):
    metrics = [
        {"name": name, "alias": at, "datatype": INT32, "int_value": 1} for at, name in enumerate(names)
    ]
    return sent("DBIRTH", *metrics, device=device, seq=seq)


def data(value=7, **marks):
    return sent("DDATA", {"alias": 0, "int_value": value}, **marks)


@pytest.mark.parametrize(
    ("death", "time", "flag"), [("DDEATH", T + 2 * SECOND, 0), ("NDEATH", RECEIVED, Flag.UNTIMED)]
)
def test_an_independent_publishers_messages_are_read(death, time, flag):
    kinds = ["NBIRTH", "DBIRTH", "DDATA", death]
    decoded = decode(*[on(kind, bytes.fromhex(INDEPENDENT[kind])) for kind in kinds], topic=PUMP)
    born = {"i8": -5, "i16": -300, "i32": -5, "i64": -(2**40), "u32": 4294967291, "u64": 2**40}
    born |= {"f": 12.5, "d": 0.1, "b": 1, "s": None, "a.0": -2, "a.1": 3}
    assert rows(decoded) == [
        (T, born),
        (T + SECOND, {"i8": -128, "i32": -7, "f": None}),
        (time, dict.fromkeys(born)),
    ]
    assert flags(decoded) == [Flag.REPORT_BY_EXCEPTION, Flag.REPORT_BY_EXCEPTION, flag]
    assert not decoded.refused


@pytest.mark.parametrize("address", [{"alias": 0}, {"name": "temp"}, {"alias": 0, "name": "temp"}])
def test_a_signed_integer_takes_its_type_from_the_birth(address):
    decoded = decode(birth("temp"), sent("DDATA", address | {"int_value": 4294967291}), topic=PUMP)
    assert readings(decoded)[1] == {"temp": -5}


@pytest.mark.parametrize("written", [2**16 - 18, 2**32 - 18])
def test_a_short_integer_is_negative_with_or_without_an_extended_sign(written):
    decoded = decode(sent("DDATA", {"name": "temp", "datatype": INT16, "int_value": written}), topic=PUMP)
    assert readings(decoded) == [{"temp": -18}]


def test_aliases_are_never_guessed_and_each_birth_replaces_them():
    decoded = decode(data(), birth("temp", "amps"), data(), birth("amps", "temp"), data(), topic=PUMP)
    assert decoded.refused == {"waiting_for_birth": 1}
    assert "waiting for birth" in decoded.examples["waiting_for_birth"]
    assert readings(decoded)[1::2] == [{"temp": 7}, {"amps": 7}]
    assert not decoded.publish


def test_a_metric_that_a_new_birth_drops_goes_missing():
    assert readings(decode(birth("a", "b"), birth("a"), topic=PUMP))[1] == {"a": 1, "b": None}


def test_births_survive_a_restart_but_not_lost_messages():
    first = decoder(PUMP)
    first.decode([node("NBIRTH", 1), birth("temp")])
    second = decoder(PUMP, first.state())
    assert readings(second.decode([data()])) == [{"temp": 7}]
    second.forget()
    third = decoder(PUMP, second.state())
    assert third.decode([data()]).refused == {"waiting_for_birth": 1}
    assert readings(third.decode([node("NDEATH", 2)])) == [{"temp": None}]


def test_the_death_of_an_earlier_session_is_ignored():
    decoded = decode(node("NBIRTH", 2), birth("temp"), node("NDEATH", 1), data(), topic=PUMP)
    assert readings(decoded) == [{"temp": 1}, {"temp": 7}]


@pytest.mark.parametrize(("session", "expected"), [(1, [{"temp": 1}]), (2, [{"temp": 1}, {"temp": None}])])
def test_a_nodes_birth_voids_its_devices_and_a_new_session_means_that_they_died(session, expected):
    decoded = decode(node("NBIRTH", 1), birth("temp"), node("NBIRTH", session), data(), topic=PUMP)
    assert readings(decoded) == expected
    assert decoded.refused == {"waiting_for_birth": 1}


def test_a_historical_value_is_marked_and_keeps_its_time():
    old = {"alias": 0, "int_value": 99, "is_historical": True, "timestamp": T // 1000 - 5000}
    decoded = decode(birth("amps"), sent("DDATA", {"alias": 0, "int_value": 7}, old), topic=PUMP)
    assert rows(decoded)[1:] == [(T - 5 * SECOND, {"amps": 99}), (T, {"amps": 7})]
    assert flags(decoded)[1:] == [Flag.REPORT_BY_EXCEPTION | Flag.HISTORICAL, Flag.REPORT_BY_EXCEPTION]


KINDS = [(1, "int_value", 2**32 - 5), (INT16, "int_value", 2**16 - 5), (7, "int_value", 2**32 - 5)]
KINDS += [(4, "long_value", 2**64 - 5), (FLOAT, "float_value", -999.9), (FLOAT, "float_value", 1.5)]
KINDS += [(10, "double_value", float("inf")), (11, "boolean_value", True)]


@pytest.mark.parametrize("historical", [False, True])
@pytest.mark.parametrize("odd", [{}, {"is_null": True}, {"is_historical": True}, {"timestamp": T // 1000}])
@pytest.mark.parametrize("seconds", [1, 8])
def test_a_message_is_read_by_column_as_it_would_be_metric_by_metric(seconds, historical, odd, monkeypatch):
    born = [{"name": f"m{at}", "alias": at, "datatype": kind} for at, (kind, _, _) in enumerate(KINDS)]
    metrics = [
        {"alias": at, holder: value, "timestamp": T // 1000 + second, "is_historical": historical}
        for second in range(seconds)
        for at, (_, holder, value) in enumerate(KINDS)
    ]
    metrics[4] |= odd
    messages = sent("DBIRTH", *born), sent("DDATA", *metrics)
    long = decode(*messages, topic="spBv1.0/plant/+/gw1/+", missing=(-999.9,))
    monkeypatch.setattr(sparkplug, "read_columns", lambda *_: None)
    short = decode(*messages, topic="spBv1.0/plant/+/gw1/+", missing=(-999.9,))
    assert (rows(long), flags(long)) == (rows(short), flags(short))
    latest = {name: value for row in readings(long)[1:] for name, value in row.items()}
    assert [latest[name] for name in sorted(latest)] == [-5, -5, 2**32 - 5, -5, None, 1.5, None, 1]


@pytest.mark.parametrize(("quality", "expected"), [(192, 2.0), (0, None), (500, None)])
def test_bad_or_stale_quality_is_missing(quality, expected):
    properties = {"keys": ["Quality"], "values": [{"int_value": quality}]}
    decoded = decode(sent("DDATA", {"name": "a", "float_value": 2, "properties": properties}), topic=PUMP)
    assert readings(decoded) == [{"a": expected}]


def test_a_sentinel_is_known_as_a_32_bit_float():
    decoded = decode(sent("DDATA", {"name": "a", "float_value": -999.9}), topic=PUMP, missing=(-999.9,))
    assert readings(decoded) == [{"a": None}]


def test_the_members_of_a_template_are_channels():
    member = {"name": "amps", "datatype": FLOAT, "float_value": 2}
    definition = {"name": "Motor", "template_value": {"is_definition": True, "metrics": [member]}}
    instance = {"name": "M1", "alias": 5, "template_value": {"metrics": [member]}}
    change = sent("DDATA", {"alias": 5, "template_value": {"metrics": [member | {"float_value": 3}]}})
    assert readings(decode(sent("DBIRTH", definition, instance), change, topic=PUMP)) == [
        {"M1/amps": 2},
        {"M1/amps": 3},
    ]


def test_a_float_array_is_a_burst_to_a_waveform_monitor():
    packed = struct.pack("<256f", *np.sin(np.arange(256) * np.pi / 8))
    burst = sent("DDATA", {"name": "x", "datatype": FLOAT_ARRAY, "bytes_value": packed})
    (row,) = readings(decode(burst, topic=PUMP, kind="waveform", sample_rate=800))
    assert (row["x.rms"], row["sample_rate"]) == (pytest.approx(0.5**0.5), 800)


def test_devices_are_assets_or_prefixes_as_the_topic_says():
    messages = [birth("amps", device="p3"), birth("amps", device="p4"), node("NDEATH", 0)]
    apart = decode(*messages, topic="spBv1.0/plant/+/gw1/{asset}")
    assert [readings(apart, asset) for asset in ("p3", "p4")] == [[{"amps": 1}, {"amps": None}]] * 2
    together = decode(*messages, topic="spBv1.0/plant/+/gw1/+")
    assert readings(together) == [{"p3.amps": 1}, {"p4.amps": 1}, {"p3.amps": None, "p4.amps": None}]


def test_a_device_monitor_leaves_out_the_nodes_own_metrics_and_commands():
    decoded = decode(sent("NDATA", {"alias": 9, "int_value": 1}), sent("DCMD", {"name": "a"}), topic=PUMP)
    assert not decoded.samples
    assert not decoded.refused


@pytest.mark.parametrize(("topic", "gap"), [("spBv1.0/plant/+/gw1/#", Flag.BREAK), (PUMP, 0)])
def test_a_gap_in_seq_is_a_break_only_where_the_whole_node_is_heard(topic, gap):
    decoded = decode(birth("a", seq=255), data(seq=0), data(seq=2), topic=topic)
    assert flags(decoded) == [
        Flag.REPORT_BY_EXCEPTION,
        Flag.REPORT_BY_EXCEPTION,
        Flag.REPORT_BY_EXCEPTION | gap,
    ]


def test_a_rebirth_is_asked_for_at_most_every_five_minutes():
    messages = [data(received=T + seconds * SECOND) for seconds in range(0, 600, 10)]
    requests = decode(*messages, topic=PUMP, request_rebirth=True).publish
    assert len(requests) == 2
    assert requests[0] == ("spBv1.0/plant/NCMD/gw1", bytes.fromhex(INDEPENDENT_REBIRTH))


def test_a_retained_death_kills_nothing():
    decoded = decode(birth("a"), sent("NDEATH", retained=True), data(), topic=PUMP)
    assert readings(decoded) == [{"a": 1}, {"a": 7}]
    assert decoded.refused == {"retained": 1}


def test_a_replayed_row_is_read_on_a_sparkplug_topic():
    assert readings(decode(on("DDATA", {"amps": 2}), topic=PUMP)) == [{"amps": 2}]


@settings(max_examples=300)
@given(st.sampled_from(list(INDEPENDENT)), st.integers(0, 280), st.binary(min_size=1, max_size=3))
def test_a_damaged_payload_is_read_or_refused_for_a_reason(kind, at, noise):
    whole = {name: bytes.fromhex(text) for name, text in INDEPENDENT.items()}
    at %= len(whole[kind])
    reading = decoder(PUMP)
    damaged = on(kind, whole[kind][:at] + noise + whole[kind][at + len(noise) :])
    decoded = reading.decode([on("DBIRTH", whole["DBIRTH"]), damaged])
    assert "unreadable" not in decoded.refused, decoded.examples
    assert readings(decoder(PUMP, reading.state()).decode([birth("a"), data()]))[1] == {"a": 7}


def test_values_sent_in_each_others_types_stay_with_their_metrics():
    born = [
        {"name": "temp", "alias": 1, "datatype": FLOAT, "float_value": 20},
        {"name": "rpm", "alias": 2, "datatype": INT32, "int_value": 1500},
    ]
    later = [{"alias": 1, "int_value": 21}, {"alias": 2, "float_value": 1490}]
    [samples] = decoder(topic=PUMP).decode([sent("DBIRTH", *born), sent("DDATA", *later)]).samples.values()
    assert (samples.channels, samples.values[-1].tolist()) == (("temp", "rpm"), [21, 1490])


def compressed(body):
    return on("DDATA", Payload(uuid="SPBV1.0_COMPRESSED", body=body).SerializeToString())


@pytest.mark.parametrize("compress", [zlib.compress, gzip.compress])
def test_a_compressed_payload_is_read(compress):
    decoded = decode(birth("a"), compressed(compress(data(7).payload)), topic=PUMP)
    assert readings(decoded) == [{"a": 1}, {"a": 7}]


def test_a_compressed_payload_that_is_cut_off_or_huge_is_counted():
    bodies = [zlib.compress(data().payload)[:-3], b"plain", zlib.compress(bytes(50 * 2**20))]
    assert decode(*map(compressed, bodies), topic=PUMP).refused == {"bad_sparkplug": 2, "too_large": 1}


def test_a_hosts_state_is_no_reading():
    decoded = decode(message({"online": True, "timestamp": 1}, "spBv1.0/STATE/scada"), topic="spBv1.0/#")
    assert (decoded.samples, decoded.refused) == ({}, {"ignored": 1})


def test_an_array_of_truth_values_is_unpacked_from_its_highest_bit():
    metric = {"name": "b", "datatype": 32, "bytes_value": bytes([12, 0, 0, 0, 0x34, 0xD0])}
    cut_off = metric | {"bytes_value": bytes([12, 0, 0, 0, 0x34])}
    decoded = decode(sent("DBIRTH", metric), sent("DDATA", cut_off), topic=PUMP)
    assert readings(decoded) == [{f"b.{at}": int(bit) for at, bit in enumerate("001101001101")}]
    assert decoded.refused == {"bad_sparkplug": 1}
