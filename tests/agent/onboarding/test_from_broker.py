import base64
import io
import json
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from offnominal_agent.cli import main
from offnominal_agent.onboarding import draft, listening
from offnominal_agent.onboarding.from_broker import monitors
from tests.support.payloads import message
from tests.support.services import eventually

DEVICE_BIRTH = bytes.fromhex(
    "0880d8beecca3312130a0474656d7010001880d8beecca332002500412160a04616d707310011880d8beecca33200965000048411801"
)
DEVICE_DATA = bytes.fromhex("08e8dfbeecca33120f100018e8dfbeecca3350eeffffff0f1802")


def jpeg():
    file = io.BytesIO()
    Image.effect_noise((64, 64), 40).save(file, "JPEG")
    return file.getvalue()


def plant_at(step):
    """One round of a simulated plant that speaks in many ways."""
    noise = np.random.default_rng(step).normal(size=128).round(3).tolist()
    telegraf = {"name": "modbus", "fields": {"amps": noise[0], "bar": noise[1]}}
    return [
        ("plant/oven/telemetry", {"ts": time.time(), "zone1": 180 + noise[0], "fan": {"rpm": 900}}),
        ("plant/mixer/amps", 12 + noise[0]),
        ("plant/mixer/bar", {"value": 3 + noise[1]}),
        *((f"line/pump{n}/telemetry", {"flow": noise[n], "amps": 5}) for n in (1, 2)),
        *(("telegraf/modbus", telegraf | {"tags": {"asset": name}}) for name in ("fan1", "fan2")),
        ("spBv1.0/works/DBIRTH/gw1/press", DEVICE_BIRTH),
        ("vibration/spindle", {"sampleRate": 6400, "value": noise}),
        ("cameras/caps/frame", jpeg()),
        ("offnominal/old/verdict", {"score": 1.5}),
        ("plant/notices", b"shift change"),
    ]


@contextmanager
def publishing(broker, messages_at):
    done = threading.Event()

    def publish():
        step = 0
        while not done.wait(0.1):
            broker_messages = messages_at(step := step + 1)
            for topic, payload in broker_messages:
                client.publish(topic, payload if isinstance(payload, bytes) else json.dumps(payload))

    with broker.client() as client:
        thread = threading.Thread(target=publish)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def offnominal(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def heard(*pairs, retained=()):
    capture = listening.Capture()
    capture.hear([message(payload, topic, retained=topic in retained) for topic, payload in pairs])
    return capture


@pytest.fixture
def drafted(tmp_path):
    def configured(*pairs, **how):
        return draft.checked([], monitors(heard(*pairs, **how))[0], tmp_path / "offnominal.toml").monitors

    return configured


def test_the_agent_records_each_thing_that_init_heard(site, broker):
    with publishing(broker, plant_at):
        done = offnominal("init", "--broker", broker.url, "--seconds", 2, "-c", site.config)
        assert "Left out plant/notices: no readings" in done.output
        with site.config.open("a") as config:
            config.write(f'[web]\nlisten = "127.0.0.1:{site.web_port}"\n')
            config.write(f'[metrics]\nlisten = "127.0.0.1:{site.metrics_port}"\n')
        site.start()
        expected = {
            "oven",
            "mixer",
            "pump.pump1",
            "pump.pump2",
            "fan.fan1",
            "fan.fan2",
            "press",
            "spindle",
            "caps",
        }
        eventually(
            lambda: {s.labels["monitor"] for s in site.series("last_sample_timestamp_seconds")} == expected
        )
    assert site.metric("messages_refused_total") == 0
    site.stop()
    for monitor, channels in {"mixer": {"amps", "bar"}, "fan.fan2": {"amps", "bar"}}.items():
        assert set(site.table("offnominal", "export", monitor)[0]) == {"time", *channels}


def test_sniff_needs_no_config_and_shows_fields_skew_and_what_it_could_not_read(broker, tmp_path):
    def messages_at(step):
        return [
            ("plant/pump", {"ts": time.time() - 7200, "amps": 12.5, "bar": None}),
            ("plant/pump", b'{"a":'),
        ]

    options = ("--broker", broker.url, "--seconds", 1.5, "-c", tmp_path / "absent.toml")
    with publishing(broker, messages_at):
        [topic] = json.loads(offnominal("sniff", "plant/#", "--json", *options).stdout)["topics"]
        table = offnominal("sniff", "plant/pump", *options).stdout
    amps, bar = topic["fields"]
    assert (amps["name"], amps["latest"], amps["missing"]) == ("amps", 12.5, 0)
    assert (bar["latest"], bar["missing"]) == (None, amps["readings"])
    assert topic["messages"] == amps["readings"] + topic["refused"]["bad_json"]
    assert topic["skew_seconds"] == pytest.approx(-7200, abs=60)
    assert "12.5" in table
    assert "(bad_json)" in table


def test_silence_is_an_error_and_writes_no_config(site, broker):
    site.configure("")
    assert "nothing came" in offnominal("sniff", "plant/#", "--seconds", 0.1, "-c", site.config).output
    done = offnominal("init", "--broker", broker.url, "--seconds", 0.1, "-c", site.folder / "new.toml")
    assert done.exit_code == 1
    assert not (site.folder / "new.toml").exists()


def test_siblings_with_a_topic_per_tag_share_one_wildcard(drafted):
    [monitor] = drafted(
        *((f"plant/pump{n}/{tag}", b"1") for n in (1, 2, 3) for tag in ("amps", "bar"))
    ).values()
    assert monitor.topic == "plant/{asset}/+"


def test_no_wildcard_is_written_that_would_catch_another_kind_of_thing(drafted):
    pumps = [(f"plant/pump{n}/data", {"amps": 1, "bar": 2}) for n in (1, 2)]
    found = drafted(*pumps, ("plant/oven/data", {"zone": 1, "fan": 2}), ("plant/oven/door", b"ON"))
    assert {name: monitor.topic for name, monitor in found.items()} == {
        "oven": "plant/oven/door",
        "plant-oven": "plant/oven/data",
        "pump1": "plant/pump1/data",
        "pump2": "plant/pump2/data",
    }
    assert found["oven"].format == "value"


def test_a_last_level_called_value_does_not_name_the_tag(drafted):
    [monitor] = drafted(("plant/pump/amps/value", b"1"), ("plant/pump/bar/value", b"2")).values()
    assert monitor.topics == ("plant/pump/amps/value", "plant/pump/bar/value")


@pytest.mark.parametrize(
    ("payloads", "field"),
    [
        ([f"motor,site=a,pump={n} amps=1,bar=2" for n in (1, 2, 1, 2)], "pump"),
        ([{"deviceId": name, "amps": 1} for name in "ab"], "deviceId"),
        ([{"id": f"part{n}", "width": 1, "height": 2} for n in range(4)], None),
        ([f"modbus,tag={name} value=1" for name in "abab"], None),
    ],
)
def test_assets_on_one_topic_are_told_from_parts_and_tags(drafted, payloads, field):
    [monitor] = drafted(*(("plant/all", payload) for payload in payloads)).values()
    assert monitor.asset_field == field


def test_raw_and_base64_frames_give_cameras(drafted):
    found = drafted(
        ("cameras/a", jpeg()), ("cameras/b", {"n": 1, "image": base64.b64encode(jpeg()).decode()})
    )
    assert [monitor.kind for monitor in found.values()] == ["frames", "frames"]


def test_a_batch_of_timed_readings_is_no_waveform(drafted):
    [monitor] = drafted(("plant/a", {"ts": list(range(10**9, 10**9 + 500)), "amps": [1, 2] * 250})).values()
    assert monitor.kind == "series"


def test_a_sparkplug_device_is_found_before_its_birth_and_is_not_written_to(drafted):
    found = drafted(
        ("spBv1.0/works/DDATA/gw1/press", DEVICE_DATA), ("spBv1.0/works/DCMD/gw1/other", DEVICE_DATA)
    )
    assert [(each.topic, each.request_rebirth) for each in found.values()] == [
        ("spBv1.0/works/+/gw1/press", False)
    ]


def test_a_stored_tag_counts_and_a_stored_record_does_not(drafted):
    pairs = ("plant/pump/amps", b"1"), ("setup/pump", {"min": 1, "max": 2})
    assert list(drafted(*pairs, retained=[topic for topic, _ in pairs])) == ["pump"]


@pytest.mark.parametrize(("limit", "streams"), [("MAX_STREAMS", 20), ("MAX_FIELDS", 10)])
def test_what_is_past_a_limit_is_counted_and_not_kept(monkeypatch, limit, streams):
    monkeypatch.setattr(listening, limit, 20)
    capture = heard(*((f"parts/{n}", {"a": 1, "b": 2}) for n in range(100)))
    assert (len(capture.streams), capture.passed_over) == (streams, 100 - streams)


def test_conditions_and_angles_are_only_suggested_from_names():
    [found], _ = monitors(heard(("farm/t1", {"wind_speed": 7, "wind_direction": 350, "oil_temp": 50})))
    suggested = {each.key: each.value for each in found.settings if not each.active}
    assert (suggested["conditions"], suggested["angles"]) == (["wind_speed"], ["wind_direction"])
