"""Flags, tags, units and times, as gateways and loggers write them."""

import pytest

from offnominal_agent.config.schema import BitField
from offnominal_agent.core.samples import SECOND
from tests.support.payloads import EPOCH, RECEIVED, T, decode, decoder, message, readings, rows

ISO = "2026-03-02T08:00:00Z"
MS = EPOCH * 1000
BAD = 2150694912
PORT = "/iolinkmaster/port[1]/iolinkdevice/pdin"


def litmus(tag, value, success=True, device="pump"):
    about = {"datatype": "float64", "description": "", "metadata": {}, "registerId": f"r-{tag}"}
    named = {"deviceID": f"id-{device}", "deviceName": device, "tagName": tag}
    return about | named | {"success": success, "timestamp": MS, "value": value}


def uplink(counter):
    gateways = [{"time": "2026-03-02T07:59:58Z", "timestamp": counter, "rssi": -35}]
    inner = {"decoded_payload": {"level": 85}, "rx_metadata": gateways, "settings": {"timestamp": counter}}
    return {"received_at": ISO, "uplink_message": inner}


def data_set(**more):
    return {"DataSetWriterId": 1, "Timestamp": ISO} | more


def network(*messages):
    return {"MessageType": "ua-data", "Messages": list(messages)}


def ifm(**reply):
    return {"cid": 10, "data": {"eventno": "63", "payload": {PORT: reply}}}


def point(**fields):
    return {"name": "opcua", "tags": {}, "fields": fields, "timestamp": EPOCH}


def untimed(*each):
    return [(RECEIVED, row) for row in each]


def timed(*each):
    return [(T, row) for row in each]


RADIO = {"uplink_message.decoded_payload.level": 85, "uplink_message.rx_metadata.0.rssi": -35}
STREAMS = {
    "a flag beside an extra key": (
        [{"value": 5, "quality": word, "sensor": "s1"} for word in ("Good", "Bad", 192, 0)],
        untimed(*[{"value": 5}, {"value": None}] * 2),
    ),
    "a code beside an extra reading": (
        [{"value": 0, "quality": 0, "battery": 3}, {"value": 5, "quality": 192, "battery": 3}],
        untimed({"value": None, "battery": None}, {"value": 5, "battery": 3}),
    ),
    "a status object": (
        [{"value": 5, "statusCode": {"value": code}, "sourceTimestamp": ISO} for code in (0, BAD)],
        timed({"value": 5}, {"value": None}),
    ),
    "Advantech": (
        [{"s": 1, "t": ISO, "q": code, "c": 1, "ai1": 4} for code in (0, 192)],
        timed({"ai1": None}, {"ai1": 4}),
    ),
    "a Telegraf field": (
        [point(amps=2, Quality=word) for word in ("The operation succeeded. StatusGood (0x0)", "Bad")],
        timed({"amps": 2}, {"amps": None}),
    ),
    "a Telegraf tag": (
        [point(amps=2) | {"tags": {"Quality": word}} for word in ("OK", "Bad")],
        timed({"amps": 2}, {"amps": None}),
    ),
    "an Influx field": (
        [f'm amps=2,Quality="{word}" {EPOCH}' for word in ("OK (0x0)", "StatusBadTimeout (0x800A0000)")],
        timed({"amps": 2}, {"amps": None}),
    ),
    "an Influx channel's own flag": (
        [f"m a=1,a_quality={code}i,b=2 {EPOCH}" for code in (192, 0)],
        timed({"a": 1, "b": 2}, {"a": None, "b": 2}),
    ),
    "a line break in an Influx string": (
        [f'm a=1,note="one\ntwo b=3" {EPOCH}\nm b=2 {EPOCH}'],
        timed({"a": 1, "note": None, "b": 2}),
    ),
    "a channel's own flag": (
        [{"amps": 1, "amps quality": "Bad", "bar": 2, "bar_quality": code} for code in (192, 24)],
        untimed({"amps": None, "bar": 2}, {"amps": None, "bar": None}),
    ),
    "a record's flag": (
        [{"a": 1, "in": {"b": 2}, "quality": word} for word in ("Good", "Questionable")],
        untimed({"a": 1, "in.b": 2}, {"a": None, "in.b": None}),
    ),
    "a batch's flag": (
        [{"quality": "Bad", "data": [{"ts": EPOCH, "a": 1}] * 9}],
        timed(*[{"a": None}] * 9),
    ),
    "a column of flags": (
        [{"ts": [EPOCH, EPOCH], "a": [1, 2], "quality": ["Good", "Bad"]}],
        timed({"a": 1}, {"a": None}),
    ),
    "a Sparkplug metric as JSON": (
        [
            {"metrics": [{"name": "a", "value": 1, "properties": {"Quality": {"value": code}}}]}
            for code in (192, 0)
        ],
        untimed({"a": 1}, {"a": None}),
    ),
    "a bad status among readings": (
        [
            {"a": 1, "status": "RUN"},
            {"a": 1, "status": "Bad"},
            {"a": 1, "status": 3},
            {"a": 1, "status": BAD},
        ],
        untimed({"a": 1, "status": None}, {"a": None}, {"a": 1, "status": 3}, {"a": None}),
    ),
    "a status object among readings": (
        [{"a": 1, "statusCode": {"value": BAD}}],
        untimed({"a": None}),
    ),
    "a meter with a name": (
        [{"id": "m", "v": 230, "i": 5, "q": 300, "t": 21.5}],
        untimed({"id": None, "v": 230, "i": 5, "q": 300, "t": 21.5}),
    ),
    "a flow that passes 192": (
        [{"q": each, "p": 3} for each in (200, 192, 24)],
        untimed(*({"q": each, "p": 3} for each in (200, 192, 24))),
    ),
    "counts of good parts": (
        [{"valid": 120, "rpm": 9}, {"value": 5, "good": 12}],
        untimed({"valid": 120, "rpm": 9}, {"value": 5, "good": 12}),
    ),
    "a type that names the value": (
        [
            {"data": [{"type": "temp", "value": 20}, {"type": "hum", "value": 50}]},
            {"type": "int", "value": 1},
        ],
        untimed({"temp": 20, "hum": 50}, {"value": 1}),
    ),
    "a machine's state": (
        [{"machine": state, "a": 1} for state in ("running", "idle")],
        untimed({"machine": None, "a": 1}) * 2,
    ),
    "a supply temperature": ([{"timestamp": EPOCH, "Ts": 62.5}], timed({"Ts": 62.5})),
    "the times of Windows and MongoDB": (
        [
            {"ts": each, "a": 1}
            for each in ((EPOCH + 11_644_473_600) * 10**7, f"/Date({MS})/", {"$date": ISO}, 20260302080000)
        ],
        timed({"a": 1}) * 4,
    ),
    "a machine's status": ([{"a": 1, "status": "error"}], untimed({"a": 1, "status": None})),
    "a measured quality": (
        [{"a": 1, "quality": each} for each in (80, 192, 0)],
        untimed(*({"a": 1, "quality": each} for each in (80, 192, 0))),
    ),
    "a part that failed": ([{"a": 1, "quality": word} for word in ("fail", "pass")], untimed({"a": 1}) * 2),
    "a meter": (
        [{"sensor": "m", "v": 230, "i": 5, "q": 120}],
        untimed({"sensor": None, "v": 230, "i": 5, "q": 120}),
    ),
    "Siemens": (
        [{"seq": 7, "vals": [{"id": str(qc), "val": 9, "ts": ISO, "qc": qc} for qc in range(4)]}],
        timed({"vals.0": None, "vals.1": None, "vals.2": 9, "vals.3": 9}),
    ),
    "Siemens time series": (
        [
            {
                "seq": 7,
                "records": [{"ts": ISO, "rseq": 1, "vals": [{"id": "a", "val": 9, "qc": 3, "qx": 4288}]}],
            }
        ],
        timed({"vals.a": 9}),
    ),
    "Litmus": (
        [litmus("amps", 1.5), litmus("rpm", 0, success=False), litmus("amps", 7, device="fan")],
        timed({"amps": 1.5}, {"rpm": None}, {"fan.amps": 7}),
    ),
    "SenML": (
        [
            [
                {"bn": "d:", "bt": EPOCH, "bu": "W", "bv": 100, "n": "power", "v": 600},
                {"n": "power", "t": 1, "u": "kW", "v": -97.5},
                {"n": "door", "vb": True},
                {"bn": "e:", "n": "note", "vs": "open"},
                {"n": "energy", "s": 12},
            ]
        ],
        [(T, {"d:power": 700, "d:door": 1, "e:note": None, "e:energy": 12}), (T + SECOND, {"d:power": 2500})],
    ),
    "SenML with relative times": (
        [[{"n": "a", "t": -5, "v": 1}, {"n": "a", "v": 2}], [{"n": "a", "v": 3}, {"n": "b", "v": 4}]],
        [(RECEIVED - 5 * SECOND, {"a": 1}), *untimed({"a": 2}, {"a": 3, "b": 4})],
    ),
    "Azure": (
        [[{"NodeId": "s=Amps", "Value": {"Value": 1.5}}, {"NodeId": "s=Rpm", "Value": {"Value": 1450}}]],
        untimed({"s=Amps": 1.5, "s=Rpm": 1450}),
    ),
    "Azure in full": (
        [
            {"NodeId": node, "DisplayName": "Amps", "EndpointUrl": "opc.tcp://a", "SequenceNumber": 4}
            | {"Timestamp": "2026-03-02T08:00:09Z", "Value": value | {"SourceTimestamp": ISO}}
            for node, value in (
                ("i=1", {"Value": {"Type": "Double", "Body": 2}}),
                ("i=1", {"StatusCode": {"Symbol": "BadNoCommunication", "Code": BAD}}),
                ("i=2", {"Value": 3}),
            )
        ],
        timed({"Amps": 2}, {"Amps": None}, {"i=2.Amps": 3}),
    ),
    "a status in place of the value": (
        [
            network(data_set(Payload={"a": value}))
            for value in (
                {"Type": 11, "Body": 2},
                {"Type": 19, "Body": BAD},
                {"Code": BAD},
                {"Value": {"Type": "StatusCode", "Body": {"Code": BAD}}},
                {"UaType": 19, "Value": BAD},
            )
        ],
        timed({"a": 2}, *[{"a": None}] * 4),
    ),
    "a status in a data set with no header": (
        [{"a": each} for each in ({"Type": 11, "Body": 2}, {"Type": 19, "Body": BAD}, {"Code": BAD})],
        untimed({"a": 2}, {"a": None}, {"a": None}),
    ),
    "an event beside a key frame": (
        [network(data_set(MessageType="ua-event", Payload={"Severity": 5}), data_set(Payload={"a": 1}))],
        timed({"a": 1}),
    ),
    "writers with only a name": (
        [network(*({"DataSetWriterName": name, "Payload": {"a": 1}} for name in ("p1", "p2")))],
        untimed({"a": 1, "p2.a": 1}),
    ),
    "OPC UA's null time": (
        [network(data_set(Payload={"a": {"Value": 1, "SourceTimestamp": "0001-01-01T00:00:00Z"}}))],
        timed({"a": 1}),
    ),
    "a null time in a batch": ([[{"ts": "0001-01-01T00:00:00", "a": 1}] * 9], untimed(*[{"a": 1}] * 9)),
    "The Things Network": ([uplink(2463457000), uplink(EPOCH - 500), uplink(5)], timed(RADIO, RADIO, RADIO)),
    "a counter called timestamp": (
        [{"time": ISO, "radio": {"timestamp": count, "snr": 5}} for count in (EPOCH, 2463457000)],
        timed({"radio.snr": 5}, {"radio.snr": 5}),
    ),
    "Shelly": ([{"time": "08:59", "unixtime": EPOCH, "a": 1}], timed({"a": 1})),
    "a time in a header": ([{"sys": {"time": "08:59", "unixtime": EPOCH}, "a": 1}], timed({"a": 1})),
    "times under other names": (
        [{key: each, "a": 1} for key in ("date", "Zeit", "created_at", "utc") for each in (ISO, MS)]
        + [{"@timestamp": MS, "a": 1}, {"unix_ms": MS, "a": 1}, {"when": "02.03.2026 08:00:00", "a": 1}],
        timed(*[{"a": 1}] * 11),
    ),
    "a date and a time of day": (
        [{"Date": "2026-03-02", "Time": "08:00:00", "a": 1}, {"Datum": "02.03.2026", "Zeit": "8:00", "a": 1}],
        timed({"a": 1}, {"a": 1}),
    ),
    "a date alone": (
        [{"date": "2026-03-01", "a": 1}, {"date": "2026-03-02", "a": 1}],
        [(T - 32 * 3600 * SECOND, {"a": 1}), (RECEIVED, {"a": 1})],
    ),
    "a second time": ([{"ts": EPOCH, "sent_time": MS + 9000, "minute_ts": EPOCH, "a": 1}], timed({"a": 1})),
    "the times of other things": (
        [{"uptime": 1_500_000_000, "boot_time": EPOCH, "last_service": ISO, "dwell_time": 3}],
        untimed({"uptime": 1_500_000_000, "last_service": None, "dwell_time": 3}),
    ),
    "long records": (
        [
            {"time": ISO, "sensor": "amps", "reading": 1.5},
            {"time": ISO, "sensor": "rpm", "value": 1450},
            {"_time": ISO, "_measurement": "m", "_field": "bar", "_value": 3, "table": 0},
            {"time": ISO, "tag_id": 17, "value": 4},
        ],
        timed({"amps": 1.5}, {"rpm": 1450}, {"bar": 3}, {"17": 4}),
    ),
    "parts with a number": (
        [[{"ts": EPOCH, "id": at, "value": 3} for at in range(2)]],
        timed({"id": 0, "value": 3}, {"id": 1, "value": 3}),
    ),
    "two machines": (
        [{"machine": name, "amps": 1} for name in ("m1", "m2")],
        untimed({"amps": 1}, {"m2.amps": 1}),
    ),
    "units": (
        [{"value": 700, "unit": "W"}, {"value": 2.5, "unit": "kW"}, {"value": "2.5 kW", "unit": "kW"}],
        untimed({"value": 700}, {"value": 2500}, {"value": 2500}),
    ),
}


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("copies", [1, 8])
def test_a_stream_is_read_with_no_settings(name, copies):
    payloads, expected = STREAMS[name]
    decoded = decode(*payloads * copies)
    assert not decoded.refused, decoded.examples
    assert rows(decoded) == expected * copies


@pytest.mark.parametrize(
    "payload", [network(data_set()), data_set(SequenceNumber=4), network(data_set(Payload={}))]
)
def test_a_keep_alive_is_no_fault(payload):
    assert decode(payload).refused == {"ignored": 1}


@pytest.mark.parametrize(
    ("settings", "payloads", "expected"),
    [
        ({"tag_field": "k"}, [{"k": "a", "x": 1}, {"k": 7, "x": 2}], [{"a": 1}, {"7": 2}]),
        ({"tag_field": "k"}, [{"k": "a", "x": 1, "y": 2}], [{"a.x": 1, "a.y": 2}]),
        ({"tag_field": "sensor"}, [{"sensor": "s1", "value": 1}], [{"s1": 1}]),
        ({"tag_field": "k"}, ["m,k=a value=1", point(x=2) | {"tags": {"k": "b"}}], [{"a": 1}, {"b": 2}]),
        (
            {"tag_field": "about.k", "value_field": "got.x", "quality_field": "got.ok", "good_quality": (0,)},
            [{"about": {"k": tag}, "got": {"x": 1, "ok": code}} for tag, code in (("a", 0), ("b", 1))],
            [{"a": 1}, {"b": None}],
        ),
        (
            {"quality_field": "Health", "good_quality": ("fine",)},
            [{"a": 1, "health": "fine"}, {"a": 1, "health": "poor"}, 'm a=1,health="poor"'],
            [{"a": 1}, {"a": None}, {"a": None}],
        ),
        (
            {"time_field": "When", "tag_field": "Name", "value_field": "Wert", "quality_field": "State"}
            | {"good_quality": (0,)},
            [{"ts": EPOCH, "a": 1}, {"tag": "b", "value": 2, "quality": 192}],
            [{"a": 1}, {"b": 2}],
        ),
        ({"ignore": ("quality",)}, [{"a": 1, "quality": "Bad"}], [{"a": 1}]),
        ({"ignore": ("q*",)}, [{"a": 1, "quality": "Bad"}], [{"a": None}]),
        ({"channels": ("value", "quality")}, [{"value": 1, "quality": 0}], [{"value": 1, "quality": 0}]),
        ({"channels": ("reading",)}, [{"sensor": "amps", "reading": 1}], [{"reading": 1}]),
    ],
)
def test_settings_hold_where_a_message_has_their_field(settings, payloads, expected):
    assert readings(decode(*payloads * 8, **settings)) == expected * 8


def test_a_nested_time_field_outranks_the_time_around_it():
    payload = {"ts": EPOCH + 9, "got": {"at": ISO}, "a": 1}
    assert rows(decode(*[payload] * 8, time_field="got.at")) == timed({"a": 1}) * 8


def test_a_key_that_says_utc_outranks_the_timezone():
    payloads = [{"Time (UTC)": "2026-03-02 08:00:00", "a": 1}] * 8
    assert rows(decode(*payloads, timezone="Asia/Tokyo")) == timed({"a": 1}) * 8


@pytest.mark.parametrize(
    ("channels", "payloads", "expected"),
    [
        ((), [{"sensor": name, "value": 1} for name in ("s1", "s2", "s1")], ["value", "s2", "s1"]),
        (("value",), [{"sensor": name, "value": 1} for name in ("a", "b", "a")], ["value", "b", "value"]),
        (("s1",), [{"sensor": "s1", "value": 1}], ["s1"]),
        (("value", "success"), [{"tagName": "a", "value": 1, "success": True}], ["value success"]),
        (("m.0.reading",), [{"m": [{"sensor": "a", "reading": 1}]}], ["m.0.sensor m.0.reading"]),
    ],
)
def test_the_names_that_a_model_knows_are_kept(channels, payloads, expected):
    reading = decoder()
    reading.expect(channels, {})
    found = readings(reading.decode([message(each) for each in payloads]))
    assert [set(row) for row in found] == [set(names.split()) for names in expected]


def test_a_tags_own_topic_names_it_as_before():
    sent = [message(litmus("amps", 1), "p/amps"), message({"value": 2, "unit": "A"}, "p/bar")]
    assert readings(decode(*sent, topic="p/+")) == [{"amps.value": 1}, {"bar": 2}]


def test_units_and_flags_survive_a_restart_and_a_models_unit_comes_first():
    first = decoder()
    first.decode([message({"power": "700 W", "quality": 192})])
    later = decoder(state=first.state())
    sent = [message({"power": "2.5 kW", "quality": code}) for code in (0, 192)]
    assert readings(later.decode(sent)) == [{"power": None}, {"power": 2500}]
    later.expect(["power"], {"power": "kW"})
    assert readings(later.decode(sent)) == [{"power": None}, {"power": 2.5}]


def test_a_unit_of_another_kind_is_missing_and_named():
    decoded = decode({"value": 20, "unit": "°C"}, {"value": 68, "unit": "°F"})
    assert readings(decoded) == [{"value": 20}, {"value": None}]
    assert '"°F" is not in "°C"' in str(decoded.unread["value"][1])


@pytest.mark.parametrize(
    ("payloads", "setting"),
    [
        ([{"device": name, "a": 1} for name in "pqp"], 'asset_field = "device"'),
        ([{"device": name, "a": 1} for name in "ppqrs"], None),
        ([{"device_id": number, "a": 1} for number in (1, 2, 1)], 'asset_field = "device_id"'),
        ([{"tag": "a", "value": 1, "quality": 3}], "good_quality = [3]"),
        ([{"tag": "a", "value": 1, "quality": code} for code in (0, 192)], None),
        ([{"a": 1, "quality": code} for code in (0, 80)], None),
        ([{"a": 1, "quality": 0}], 'quality_field = "quality"'),
        ([{"got": {"created_at": ISO, "a": 1}}], 'time_field = "created_at"'),
    ],
)
def test_a_guess_that_may_be_wrong_is_asked_about(payloads, setting):
    asked = list(filter(None, decode(*payloads).questions.values()))
    assert [setting in each for each in asked] == [True] * bool(setting)


def test_text_with_digits_is_remarked_on_only_where_it_may_be_a_reading():
    decoded = decode({"serial": "A-17", "flow": "Err 7", "level": "<5"})
    assert set(decoded.remarks({"flow"})) == {"flow", "level"}


TABLE = {
    "bar": BitField(field="port[1]", bit_offset=2, bit_length=14, type="signed", scale=0.1),
    "switch": BitField(field="port[1]", bit_length=1),
    "level": BitField(field="iolink.value", bit_length=16, offset=-400),
    "flow": BitField(field="raw", bit_length=32, type="float"),
}


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (ifm(code=200, data="01E3"), {"bar": 12, "switch": 1}),
        (ifm(code=200, data="FFF8"), {"bar": -0.2, "switch": 0}),
        (ifm(code=200, data="E3"), {"bar": None, "switch": 1}),
        (ifm(code=503), {"bar": None, "switch": None}),
        (ifm(code=530, data="0000"), {"bar": None, "switch": None}),
        ({"data": {"iolink": {"valid": True, "value": [1, 227]}}}, {"level": 83}),
        ({"data": {"iolink": {"valid": False, "value": [1, 227]}}}, {"level": None}),
        ('m raw="41480000"', {"flow": 12.5}),
        ({"ts": [EPOCH], "raw": ["41 48 00 00"]}, {"flow": 12.5}),
    ],
)
def test_process_data_is_read_by_its_table(payload, expected):
    assert readings(decode(*[payload] * 8, process_data=TABLE)) == [expected] * 8


@pytest.mark.parametrize(
    "payload",
    [
        ifm(code=200, data="01E3"),
        ifm(code=200, data="0200"),
        {"iolink": {"valid": True, "value": [1, 227]}},
        [{"ts": EPOCH, "pdin": "0200"}] * 9,
        'm pdin="0200"',
        message("0200", "p/pdin"),
    ],
)
def test_process_data_with_no_table_is_no_number_and_names_the_setting(payload):
    decoded = decode(*[payload] * 8, topic="p/pdin" if hasattr(payload, "topic") else "plant/pump")
    assert {value for row in readings(decoded) for value in row.values()} == {None}
    [(_, doubt)] = decoded.unread.values()
    assert "process_data.NAME" in str(doubt)
