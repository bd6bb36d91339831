"""Sensor monitors in a running agent, on a real broker."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest

from benchmarks import cwru
from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.timestamps import iso
from offnominal_agent.store.bundles import Bundles
from tests.support.plant import CHANNELS, payloads, readings
from tests.support.services import eventually

TOPIC = "plant/pump"
PUMP = f'[monitors.pump]\ntopic = "{TOPIC}"\ndetector = "rapp"\n'


def install(site, model, name="pump"):
    bundles = Bundles(site.folder / "data", name)
    version = bundles.save(model).version
    bundles.activate(version)
    return version


def status(site, name="pump"):
    monitors = json.loads(site.run("offnominal", "status", "--json").stdout)["monitors"]
    return next(monitor for monitor in monitors if monitor["name"] == name)


@pytest.fixture
def pump(site, pump_model):
    install(site, pump_model)
    return site.configure(PUMP + 'stale_after = "4s"').start()


def test_bad_payloads_are_counted_by_reason_and_the_next_good_one_is_scored(pump, broker):
    broker.publish(TOPIC, [b"True", b"", b'{"a":', b"\xff\xfe"] * 500 + payloads(readings(1)))
    eventually(lambda: pump.metric("samples_total") == 1)
    refused = [sample.value for sample in pump.series("messages_refused_total") if sample.value]
    assert (sum(refused), pump.metric("messages_received_total")) == (2000, 2001)
    assert len(refused) >= 3
    assert len(pump.log.splitlines()) < 20


def test_numbers_in_quotes_are_read_and_other_values_are_missing_never_zero(pump, broker):
    rows = payloads(readings(4))
    broker.publish(
        TOPIC, [row | {"amps": amps} for row, amps in zip(rows, [8.2, "8.3", "N", None], strict=True)]
    )
    eventually(lambda: pump.metric("samples_total") == 4)
    assert [row["amps"] for row in pump.table("offnominal", "export", "pump")] == ["8.2", "8.3", "", ""]


def test_there_is_no_score_before_the_first_sample_or_after_the_source_stops(pump, broker):
    assert (pump.state("pump"), pump.series("score")) == ("waiting", [])
    broker.publish(TOPIC, payloads(readings(100)))
    eventually(lambda: pump.state("pump") == "normal" and pump.series("score"))
    eventually(lambda: pump.state("pump") == "stale")
    assert pump.series("score") == pump.series("score_peak") == []


def test_one_old_payload_sent_again_and_again_is_stale_and_recorded_once(pump, broker):
    rows = payloads(readings(100))
    broker.publish(TOPIC, rows)
    eventually(lambda: pump.state("pump") == "normal")
    eventually(lambda: broker.publish(TOPIC, rows[-1:]) or pump.state("pump") == "stale")
    assert pump.metric("samples_set_aside_total", reason="duplicate") > 0
    assert len(pump.table("offnominal", "export", "pump")) == 100


def test_a_sample_dated_tomorrow_is_counted_and_a_skewed_clock_is_reported(pump, broker):
    behind = int(time.time()) - 7 * 3600
    rows = [row | {"time": iso((behind + i) * SECOND)[:-1]} for i, row in enumerate(payloads(readings(100)))]
    rows[60]["time"] = iso(int(time.time() + 86_400) * SECOND)
    broker.publish(TOPIC, rows)
    eventually(lambda: pump.metric("samples_total") == 99)
    assert pump.metric("samples_set_aside_total", reason="future") == 1
    assert pump.metric("clock_skew_seconds") == pytest.approx(-7 * 3600, abs=200)
    assert "behind" in pump.run("offnominal", "status").stdout


def test_a_renamed_channel_is_named_in_the_status(pump, broker):
    broker.publish(TOPIC, payloads(readings(100), channels=("flow", "pressure_bar", "amps", "temperature")))
    eventually(lambda: pump.metric("channel_fault", channel="pressure"))
    assert [episode["summary"] for episode in pump.episodes()] == ["pressure has no value"]


def test_a_source_that_changes_all_of_its_fields_is_named_in_the_status(pump, broker):
    broker.publish(TOPIC, payloads(readings(100)))
    eventually(lambda: pump.state("pump") == "normal")
    eventually(lambda: broker.publish(TOPIC, [{"level": 3}]) or pump.state("pump") == "bad_input")
    assert "plant/pump has only level" in status(pump)["detail"]


def test_a_monitor_records_until_it_is_fitted_and_takes_up_each_model_with_no_restart(site, broker):
    site.configure(PUMP).start()
    rows = payloads(readings(900))
    broker.publish(TOPIC, rows[:600])
    eventually(lambda: site.metric("samples_total", verdict="unknown") == 600)
    assert (status(site)["state"], status(site)["detail"][:9]) == ("no_model", "recording")

    for first in (600, 750):
        [fitted] = json.loads(site.run("offnominal-train", "fit", "--json").stdout)
        eventually(lambda fitted=fitted: site.metric("model_info", version=fitted["version"]))
        unknown = site.metric("samples_total", verdict="unknown")
        broker.publish(TOPIC, rows[first : first + 150])
        eventually(lambda first=first: site.metric("samples_total") == first + 150)
    assert site.metric("samples_total", verdict="unknown") == unknown
    assert site.metric("part_restarts_total") == 0


def test_a_change_on_one_tag_is_scored_though_nothing_follows_it(site, broker, pump_model):
    install(site, pump_model)
    site.configure(PUMP.replace(TOPIC, f"{TOPIC}/+")).start()
    start = int(time.time()) - 100
    tags = [
        (f"{TOPIC}/{channel}", {"timestamp_ms": (start + second) * 1000, "value": value})
        for second, row in enumerate(readings(100).tolist())
        for channel, value in zip(CHANNELS, row, strict=True)
    ]
    broker.publish(None, [*tags, (f"{TOPIC}/amps", b"25.5")])
    [episode] = eventually(lambda: [each for each in site.episodes() if each["verdict"] == "anomaly"])
    assert (episode["drivers"][0]["channel"], episode["drivers"][0]["actual"]) == ("amps", 25.5)


def test_a_fault_in_a_buffer_is_late_and_one_among_queued_bare_values_alarms(site, broker, pump_model):
    install(site, pump_model)
    install(site, pump_model, "tags")
    site.configure(PUMP + '[monitors.tags]\ntopic = "plant/tags/+"\ndetector = "rapp"').start().stop()
    values = readings(400, seed=3)
    values[300:, 2] += 5
    live = payloads(readings(400), 3 * 3600)
    broker.publish(TOPIC, [row for pair in zip(live, payloads(values), strict=True) for row in pair])
    bare = (zip(CHANNELS, row, strict=True) for row in values.tolist())
    broker.flood((f"plant/tags/{name}", b"%r" % value) for row in bare for name, value in row)
    site.start()

    def alarms():
        found = [each for each in site.episodes() if each["verdict"] == "anomaly"]
        return sorted((each["monitor"], each["late"], each["open"]) for each in found)

    eventually(lambda: alarms() == [("pump", True, False), ("tags", False, True)])
    eventually(lambda: site.metric("alarm", monitor="tags"))
    assert site.metric("alarm", monitor="pump") == 0
    assert len(site.table("offnominal", "export", "pump")) == 800


def test_a_wildcard_watches_each_asset_up_to_the_limit_and_publishes_its_episodes(site, broker, pump_model):
    install(site, pump_model)
    site.configure(PUMP.replace(TOPIC, "plant/+/data") + "max_assets = 2").start()
    heard = {}
    faulty = readings(150)
    faulty[100:, 0] += 5
    with broker.client() as client:
        client.on_message = lambda client, userdata, message: heard.update({message.topic: message.payload})
        client.subscribe("offnominal/#")
        for asset, values in (("a", readings(150)), ("b", faulty), ("c", faulty)):
            broker.publish(
                f"plant/{asset}/data", [{"time": row.pop("time"), "m": row} | row for row in payloads(values)]
            )
        eventually(lambda: b"anomaly" in heard.get("offnominal/pump.b/state", b""))
    assert (site.state("pump.a"), site.state("pump.b"), site.state("pump.c")) == ("normal", "anomaly", None)
    eventually(lambda: site.metric("messages_refused_total", monitor="pump") == 150)
    assert json.loads(heard["offnominal/pump.b/episode"])["drivers"][0]["channel"] == "flow"

    site.run("offnominal", "review", "shelve", "pump.b", "5s")
    eventually(lambda: site.metric("shelved", monitor="pump.b") and not site.metric("alarm"))
    eventually(lambda: site.metric("alarm", monitor="pump.b"))


def test_real_bearing_faults_are_flagged_over_mqtt(site, broker, data):
    normal, faulty = cwru.verdicts(site, broker, data, length=1024, detector="dshdd")
    assert np.isin(faulty, ["anomaly"]).mean() >= 0.99
    assert np.isin(normal, ["anomaly"]).mean() <= 0.02


def test_scoring_sensors_imports_no_training_library(site, pump_model):
    install(site, pump_model)
    site.configure(PUMP)
    script = (
        "import sys, offnominal_agent.runtime.workers.worker, offnominal_agent.kinds.sensors.runner\n"
        "import offnominal_agent.runtime.daemon, offnominal_agent.runtime.servers\n"
        "from offnominal_agent.cli import main\n"
        "main(['check'], standalone_mode=False)\n"
        "assert not {'torch', 'sklearn', 'cvxpy', 'numba', 'polars', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=site.folder, check=True)
