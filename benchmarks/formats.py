"""Simulated readings of 8 channels, as each kind of device would send them."""

import msgspec

from benchmarks.peer_scripts import CHANNELS, normal_rows
from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.timestamps import iso
from offnominal_agent.formats.sparkplug.schema import Payload

START = 1_772_438_400
TOPIC = "plant/m0"
DEVICE = "spBv1.0/plant/DDATA/gateway/pump"
_FLOAT = 9


def rows(count, seed=1):
    """(second, readings by channel)."""
    numbered = enumerate(normal_rows(count, seed).tolist(), START)
    return [(second, dict(zip(CHANNELS, row, strict=True))) for second, row in numbered]


def flat(second, readings):
    return {"time": iso(second * SECOND), **readings}


def _telegraf(second, readings):
    return {"name": "modbus", "tags": {"asset": "pump"}, "fields": readings, "timestamp": second}


def _influx(some):
    def line(second, readings):
        fields = ",".join(f"{name}={value}" for name, value in readings.items())
        return f"modbus,asset=pump {fields} {second * 10**9}"

    return "\n".join(line(*row) for row in some).encode()


def _items(some):
    return [(name, value, second * 1000) for second, readings in some for name, value in readings.items()]


def _kepware(some):
    values = [{"id": name, "v": value, "q": True, "t": time} for name, value, time in _items(some)]
    return {"timestamp": some[-1][0] * 1000 + 20, "values": values}


def _sparkplug(some):
    metrics = [
        {"name": name, "datatype": _FLOAT, "float_value": value, "timestamp": time}
        for name, value, time in _items(some)
    ]
    return Payload(metrics=metrics).SerializeToString()


def _opcua(some):
    def message(second, readings):
        time = iso(second * SECOND)
        fields = {name: {"Value": value, "SourceTimestamp": time} for name, value in readings.items()}
        return {"DataSetWriterId": 1, "SequenceNumber": second - START, "Payload": fields}

    return {"MessageType": "ua-data", "Messages": [message(*row) for row in some]}


def _columns(some):
    return {"ts": [second for second, _ in some]} | {
        name: [row[name] for _, row in some] for name in CHANNELS
    }


# Each makes one payload from some rows.
EITHER = {"Influx": _influx, "Kepware": _kepware, "OPC UA": _opcua, "Sparkplug B": _sparkplug}
SINGLE = {"Flat JSON": lambda some: flat(*some[0]), "Telegraf": lambda some: _telegraf(*some[0]), **EITHER}
BATCHED = {
    "JSON records": lambda some: [flat(*row) for row in some],
    "JSON columns": _columns,
    "Telegraf": lambda some: {"metrics": [_telegraf(*row) for row in some]},
    **EITHER,
}


def messages(make, count, each=1):
    """(topic, payload) pairs for `count` rows, `each` to a message, after any Sparkplug birth."""
    every = rows(count)
    payloads = (make(every[start : start + each]) for start in range(0, count, each))
    encoded = [
        payload if isinstance(payload, bytes) else msgspec.json.encode(payload) for payload in payloads
    ]
    if make is not _sparkplug:
        return [(TOPIC, payload) for payload in encoded]
    birth = Payload.FromString(_sparkplug(rows(1, seed=2)))
    birth.timestamp = (START - 1) * 1000
    return [
        (DEVICE.replace("DDATA", "DBIRTH"), birth.SerializeToString()),
        *((DEVICE, each) for each in encoded),
    ]
