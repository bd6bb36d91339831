"""How fast each payload is decoded."""

import argparse
import json
from datetime import UTC, datetime

import numpy as np

from benchmarks.report import table, timed
from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.decode import Decoder
from offnominal_agent.core.decode.sparkplug.schema import Payload
from offnominal_agent.core.message import Message

EPOCH = 1_772_438_400
CHANNELS = [f"channel{at}" for at in range(8)]
ROWS_IN_A_BATCH = 250
BURST = 8192
random = np.random.default_rng(0)


def values():
    return dict(zip(CHANNELS, random.normal(50, 5, len(CHANNELS)).round(3).tolist(), strict=True))


def iso(second):
    return datetime.fromtimestamp(second, UTC).isoformat()


def telegraf(second):
    return {"name": "modbus", "tags": {"asset": "pump"}, "fields": values(), "timestamp": second}


def influx(second):
    return f"modbus,asset=pump {','.join(f'{name}={value}' for name, value in values().items())} {second}"


def kepware(seconds):
    items = [(name, value, second * 1000) for second in seconds for name, value in values().items()]
    return {"values": [{"id": name, "v": value, "q": True, "t": time} for name, value, time in items]}


def sparkplug(seconds):
    items = [(name, value, second * 1000) for second in seconds for name, value in values().items()]
    metrics = [
        {"name": name, "datatype": 9, "float_value": value, "timestamp": time} for name, value, time in items
    ]
    return Payload(metrics=metrics).SerializeToString()


def opcua(seconds):
    def fields(second):
        return {name: {"Value": value, "SourceTimestamp": iso(second)} for name, value in values().items()}

    return {"MessageType": "ua-data", "Messages": [{"Payload": fields(second)} for second in seconds]}


def columns(seconds):
    rows = [values() for _ in seconds]
    return {"ts": list(seconds), **{name: [row[name] for row in rows] for name in CHANNELS}}


# By name: a payload for a range of seconds, the seconds in one message, and the monitor's settings.
ROWS = {"topic": "plant/pump"}
TAGS = {"topic": "plant/#"}
PAYLOADS = {
    "flat JSON, ISO time": (lambda at: {"time": iso(at[0]), **values()}, 1, ROWS),
    "flat JSON, epoch time": (lambda at: {"ts": at[0] * 1000, **values()}, 1, ROWS),
    "nested JSON, local time": (lambda at: {"Time": iso(at[0])[:19], "ENERGY": values()}, 1, ROWS),
    "Telegraf": (lambda at: telegraf(at[0]), 1, ROWS),
    "Influx": (lambda at: influx(at[0]), 1, ROWS),
    "Sparkplug B": (sparkplug, 1, {"topic": "spBv1.0/plant/DDATA/gateway/pump"}),
    "bare value": (lambda at: values()["channel0"], 1, TAGS),
    "timed value": (lambda at: {"timestamp_ms": at[0] * 1000, "value": values()["channel0"]}, 1, TAGS),
    "batch of records": (lambda at: [{"ts": second, **values()} for second in at], ROWS_IN_A_BATCH, ROWS),
    "batch of columns": (columns, ROWS_IN_A_BATCH, ROWS),
    "Telegraf batch": (lambda at: {"metrics": list(map(telegraf, at))}, ROWS_IN_A_BATCH, ROWS),
    "Influx batch": (lambda at: "\n".join(map(influx, at)), ROWS_IN_A_BATCH, ROWS),
    "OPC UA batch": (opcua, ROWS_IN_A_BATCH, ROWS),
    "Kepware batch": (kepware, ROWS_IN_A_BATCH, ROWS),
    "Sparkplug B batch": (sparkplug, ROWS_IN_A_BATCH, {"topic": "spBv1.0/plant/DDATA/gateway/pump"}),
    "waveform": (
        lambda at: {"ts": at[0], "fs": 6400, "value": random.normal(size=BURST).round(4).tolist()},
        BURST // len(CHANNELS),
        {**ROWS, "kind": "waveform"},
    ),
}


def messages_of(name, seconds):
    make, step, settings = PAYLOADS[name]
    messages = []
    for at, start in enumerate(range(EPOCH, EPOCH + seconds, step)):
        payload = make(range(start, start + step))
        if not isinstance(payload, bytes):
            payload = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
        topic = settings["topic"].replace("#", CHANNELS[at % len(CHANNELS)])
        messages.append(Message(topic, payload, start * 1_000_000))
    return messages


def warmed_up(name):
    """A decoder that has seen the payload's shape, and a Sparkplug device's birth."""
    decoder = Decoder(Monitor(detector="rapp", **PAYLOADS[name][2]))
    (first,) = messages_of(name, 1)
    decoder.decode([Message(first.topic.replace("DDATA", "DBIRTH"), first.payload, first.received), first])
    return decoder


def speed(name, seconds, per_call):
    messages = messages_of(name, seconds)
    decoder = warmed_up(name)
    calls = [messages[at : at + per_call] for at in range(0, len(messages), per_call)]
    results, cpu, _ = timed(lambda: [decoder.decode(call) for call in calls])
    assert not any(result.refused for result in results)
    count = sum(np.isfinite(result.samples[""].values).sum() for result in results)
    count = len(messages) * BURST if name == "waveform" else count
    is_json = messages[0].payload.startswith((b"{", b"["))
    _, peer, _ = timed(lambda: [json.loads(message.payload) for message in messages if is_json])
    return (
        name,
        per_call,
        cpu / len(messages) * 1e6,
        count / cpu / 1e6,
        peer / len(messages) * 1e6 if is_json else "-",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    seconds = 250 if parser.parse_args().quick else 40_000
    speeds = [speed(name, seconds, per_call=2000) for name in PAYLOADS]
    speeds += [speed("flat JSON, ISO time", seconds, per_call) for per_call in (20, 1)]
    header = [
        "Payload",
        "Messages a call",
        "CPU µs a message",
        "Million values a CPU-second",
        "json.loads alone, µs",
    ]
    table("Decoding (simulated payloads)", header, speeds)


if __name__ == "__main__":
    main()
