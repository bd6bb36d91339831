import json

import pytest
from msgspec.structs import replace

from offnominal_agent.core.samples import DAY, SECOND
from offnominal_agent.files.tables import Table
from offnominal_agent.kinds.sensors.input_notes import common_units
from tests.support.live import NORMAL, LiveMonitor, row, stream
from tests.support.plant import monitor


def send(live, **more):
    stream(live, NORMAL[:3], lambda each: live.send(row(each, live.time) | more))


def test_a_new_field_of_numbers_is_named_and_logged_once(tmp_path, pump_model, caplog):
    with LiveMonitor(tmp_path, pump_model) as live:
        send(live, operator="A")
        assert live.status.notes == []
        for _ in range(2):
            send(live, vibration=2)
            [note] = live.status.notes
        assert "not watched by the model: vibration." in note
        assert caplog.text.count("not watched") == 1


@pytest.mark.parametrize("settings", [{"ignore": ("vib*",)}, {"channels": ("amps", "flow", "temp", "pres*")}])
def test_a_field_that_the_config_leaves_out_is_not_named(tmp_path, pump_model, settings):
    with LiveMonitor(tmp_path, pump_model, **settings) as live:
        send(live, vibration=2)
        assert live.status.notes == []


def test_a_value_that_cannot_be_read_is_named_for_a_day(tmp_path, pump_model):
    with LiveMonitor(tmp_path, pump_model) as live:
        send(live, amps="<5")
        [note] = live.status.notes
        assert '"amps" is taken as missing: "<5" holds digits' in note
        assert live.recorded("amps") == []
        live.time += DAY / SECOND + 1
        assert live.status.notes == []


def test_live_readings_come_in_the_models_unit_from_the_first_message(tmp_path, pump_model):
    with LiveMonitor(tmp_path, replace(pump_model, units={"amps": "A"})) as live:
        send(live, amps="8200 mA")
        assert live.recorded("amps") == pytest.approx([8.2] * 3)


def test_assets_whose_models_disagree_on_a_unit_share_none(pump_model):
    models = [replace(pump_model, units={"p": unit, "t": "°C", "n": ""}) for unit in ("W", "kW", "")]
    assert common_units(models) == {"p": "W or kW", "t": "°C", "n": ""}


def test_two_machines_on_one_topic_are_asked_about(tmp_path, pump_model):
    with LiveMonitor(tmp_path, pump_model) as live:
        send(live, machine="m1")
        assert live.status.notes == []
        send(live, machine="m2")
        assert 'set asset_field = "machine"' in live.status.notes[0]
        assert len(live.recorded("amps")) == len(live.recorded("m2.amps")) == 3


@pytest.mark.parametrize(
    ("payload", "channel"),
    [
        (lambda who, value: {"tagName": "amps", "value": value, "deviceName": who}, "amps"),
        (lambda who, value: {"name": "m", "tags": {"host": who}, "fields": {"amps": value}}, "amps"),
        (lambda who, value: {"sensor": who, "value": value}, "value"),
    ],
)
def test_the_source_of_a_models_capture_keeps_its_names_whoever_speaks_first(
    tmp_path, pump_model, payload, channel
):
    (tmp_path / "a.jsonl").write_text(json.dumps(payload("p1", 1)) + "\n")
    sources = Table(tmp_path / "a.jsonl", monitor()).sources
    with LiveMonitor(tmp_path, replace(pump_model, sources=sources)) as live:
        for who, value in [("p2", 9), ("p1", 1)] * 2:
            live.send(payload(who, value))
            live.wait(3)
        assert 9 not in live.recorded(channel)
