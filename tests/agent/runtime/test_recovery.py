"""Faults of the box and of the agent's own parts: each is visible, others go on, and the agent recovers."""

import contextlib
import dataclasses
import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from benchmarks import faults
from offnominal_agent.config import Config
from offnominal_agent.runtime.watchdog import Guard
from offnominal_agent.runtime.workers.model_cache import ModelCache
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from tests.agent.runtime.rig import Cable, add_module, install, recorded_rows, send, table, wait_for_steps
from tests.support import plant
from tests.support.models import fit_model
from tests.support.services import eventually

SHIFTED_CLOCK = """
import os, pathlib, time
_real, _file = time.time_ns, pathlib.Path(os.environ["CLOCK_SHIFT"])
time.time_ns = lambda: _real() + int(_file.stat().st_size - 100_000) * 10**9
time.time = lambda: time.time_ns() / 1e9
"""
POISONED_DECODER = """
import sys
if sys.orig_argv[-1] == "sensors":
    from offnominal_agent.formats.decoder import Decoder
    def pieces(self, messages, sound=Decoder.pieces):
        if any(message.payload == b"poison" for message in messages):
            raise MemoryError
        return sound(self, messages)
    Decoder.pieces = pieces
"""


@pytest.fixture
def data_dir(site, pump_model):
    install(site.folder / "data", pump_model, "pump")
    return site.configure(table("pump")).folder / "data"


def shows(site, words):
    eventually(lambda: words in site.problems() and site.metric("healthy") == 0)


def recovers(site):
    eventually(lambda: not site.problems() and site.metric("healthy") == 1)


def test_kills_and_broker_restarts_lose_nothing_double_nothing_and_change_no_episode(tmp_path, pump_model):
    rows = fit_model(plant.monitor(kind="vectors"), [plant.samples(plant.readings(1000))])
    install(tmp_path, pump_model, "timed")
    install(tmp_path, rows, "untimed")
    verdicts = faults.trial(tmp_path, tmp_path / "models", 10_000, kills=5, restarts=2)
    assert [verdict.kept_promise for verdict in verdicts] == [True, True], verdicts


def test_no_window_spans_the_restart_of_a_broker_without_persistence(site, broker, data_dir, pump_model):
    site.start()
    send(broker, "pump", 0, 200)
    wait_for_steps(site, "pump", 200)
    warm_up = site.metric("samples_total", verdict="unknown")
    broker.stop()
    shows(site, "broker")
    broker.start()
    recovers(site)
    send(broker, "pump", 200, 400)
    wait_for_steps(site, "pump", 400)
    assert site.metric("samples_total", verdict="unknown") == 2 * warm_up > 0
    assert site.metric("broker_sessions_lost_total") == 1


def test_a_cut_connection_shows_and_nothing_sent_meanwhile_is_lost(site, broker, data_dir):
    with Cable(broker.port) as cable:
        site.broker_url = cable.url
        site.configure(table("pump"), broker='keepalive = "1s"').start()
        cable.upward = cable.downward = False
        send(broker, "pump", 0, 200)
        shows(site, "broker")
        assert site.metric("broker_connected") == 0
        cable.upward = cable.downward = True
        wait_for_steps(site, "pump", 200)
        recovers(site)


def test_a_silent_asset_in_alarm_is_stale_and_has_not_recovered(site, broker, data_dir):
    wildcard = '[monitors.pump]\ntopic = "plant/{asset}"\ndetector = "rapp"\nstale_after = "2s"'
    site.configure(wildcard).start()
    for asset in ("one", "two"):
        send(broker, asset, 0, 200)
        send(broker, asset, 200, 300, amps=5)
    rows = iter(range(300, 2000))

    def only_one_speaks():
        send(broker, "one", row := next(rows), row + 1, amps=5)
        return (site.state("pump.one"), site.state("pump.two")) == ("anomaly", "stale")

    eventually(only_one_speaks)
    assert site.metric("alarm", monitor="pump.two") == 1
    assert not site.series("score", monitor="pump.two")
    assert [each["open"] for each in site.episodes() if each["verdict"] == "anomaly"] == [True, True]


def test_a_full_disk_leaves_messages_with_the_broker_until_there_is_room(site, broker, data_dir):
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", data_dir]).returncode:
        pytest.skip("this system does not let a user mount a small disk")
    (data_dir / "models").rename(site.folder / "models")
    mount = 'mount -t tmpfs -o size=24m none data && cp -r models data && exec "$@"'
    site.launcher = ["unshare", "-rm", "sh", "-c", mount, "sh"]
    site.start()
    send(broker, "pump", 0, 500)
    wait_for_steps(site, "pump", 500)
    filler = Path(f"/proc/{site.agent.pid}/cwd/data/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(25 * 2**20))
    send(broker, "pump", 500, 5000)
    shows(site, "is full")
    filler.unlink()
    wait_for_steps(site, "pump", 5000)
    recovers(site)
    assert site.metric("messages_received_total") == 5000


def test_writes_that_fail_lose_nothing(site, broker, data_dir):
    site.start()
    unlimited = site.processes()["supervisor"].rlimit(resource.RLIMIT_FSIZE)
    for process in site.processes().values():
        process.rlimit(resource.RLIMIT_FSIZE, (200_000, unlimited[1]))
    send(broker, "pump", 0, 10_000)
    shows(site, "disk")
    for process in site.processes().values():
        with contextlib.suppress(psutil.NoSuchProcess):
            process.rlimit(resource.RLIMIT_FSIZE, unlimited)
    wait_for_steps(site, "pump", 10_000)
    recovers(site)
    assert recorded_rows(data_dir, "pump") == list(range(10_000))


def test_scoring_goes_on_when_the_clock_steps_either_way(site, broker, data_dir):
    shift = site.folder / "shift"
    shift.write_bytes(bytes(100_000))
    site.env["CLOCK_SHIFT"] = str(shift)
    add_module(site, "sitecustomize", SHIFTED_CLOCK)
    site.start()
    send(broker, "pump", 0, 200)
    wait_for_steps(site, "pump", 200)
    for start, seconds, words in ((200, 86_400, "ahead by 86400 s"), (400, -3600, "back by 90000 s")):
        os.truncate(shift, 100_000 + seconds)
        shows(site, words)
        send(broker, "pump", start, start + 200)
        wait_for_steps(site, "pump", start + 200)
        assert site.series("score", monitor="pump")
    assert recorded_rows(data_dir, "pump") == list(range(600))
    site.agent.send_signal(signal.SIGHUP)
    recovers(site)


def test_a_damaged_bundle_stops_one_monitor_until_it_is_repaired_in_place(site, broker, data_dir, pump_model):
    install(data_dir, pump_model, "fan")
    [arrays] = data_dir.glob("models/fan/*/arrays.safetensors")
    sound = arrays.read_bytes()
    arrays.write_bytes(sound[:-1] + b"?")
    site.configure(table("pump") + table("fan")).start()
    shows(site, "is damaged")
    assert site.state("fan") == "model_refused"
    send(broker, "pump", 0, 200)
    eventually(lambda: site.series("score", monitor="pump"))
    arrays.write_bytes(sound)
    recovers(site)
    send(broker, "fan", 0, 200)
    eventually(lambda: site.series("score", monitor="fan"))


def test_a_bundle_damaged_while_in_use_is_reported_and_still_scores(tmp_path, pump_model):
    install(tmp_path, pump_model, "pump")
    cache = ModelCache(Config(data_dir=tmp_path, monitors={"pump": plant.monitor()}), Guard())
    loaded, problem = cache.current("pump")
    assert (loaded.model.version, problem) == (Bundles(tmp_path, "pump").current(), None)
    next(tmp_path.glob("models/pump/*/model.json")).write_text("{")
    assert "is damaged" in eventually(lambda: cache.current("pump")[1])
    assert cache.current("pump")[0] is loaded


def test_files_damaged_while_stopped_are_salvaged_with_their_labels(site, broker, data_dir):
    site.start()
    send(broker, "pump", 0, 200)
    send(broker, "pump", 200, 300, amps=5)
    wait_for_steps(site, "pump", 300)
    site.run("offnominal", "review", "label", site.episodes()[0]["id"], "fault")
    site.stop()
    for path in (data_dir / "offnominal.db", data_dir / "agent/journal.db"):
        with path.open("r+b") as file:
            file.write(b"?" * 4096)
    send(broker, "pump", 300, 400)
    site.start()
    shows(site, "offnominal.db was damaged")
    shows(site, "journal.db was damaged")
    wait_for_steps(site, "pump", 400)
    assert "fault" in [episode["label"] for episode in site.episodes()]
    assert recorded_rows(data_dir, "pump") == list(range(400))
    assert len(list(data_dir.rglob("*.damaged-*Z"))) == 2


def test_damage_that_a_worker_meets_is_salvaged_while_the_agent_runs(site, broker, data_dir):
    site.start()
    send(broker, "pump", 0, 200)
    wait_for_steps(site, "pump", 200)
    with Database(data_dir) as database, database.writing():
        database.execute("UPDATE history SET body = zeroblob(2000000)")
    send(broker, "pump", 200, 400)
    shows(site, "was damaged")
    wait_for_steps(site, "pump", 400)
    assert recorded_rows(data_dir, "pump") == list(range(200, 400))
    assert site.metric("part_restarts_total", part="intake") == 0


@pytest.fixture
def vice(site, data_dir, pump_model):
    """Beside the pump, a fan whose detector does as this file says."""
    plugin = add_module(site, "unruly", Path(__file__).with_name("unruly.py").read_text())
    (plugin / "unruly-1.dist-info").mkdir()
    (plugin / "unruly-1.dist-info/METADATA").write_text("Name: unruly\nVersion: 1\n")
    (plugin / "unruly-1.dist-info/entry_points.txt").write_text(
        "[offnominal.detectors]\nunruly = unruly:DETECTOR"
    )
    [baseline] = pump_model.mode_models
    members = [dataclasses.replace(member, detector="unruly") for member in baseline.members]
    settings = pump_model.settings | {"detector": ["unruly"]}
    install(
        data_dir,
        replace(pump_model, settings=settings, mode_models=[replace(baseline, members=members)]),
        "fan",
    )
    site.configure(table("fan", "unruly", 'detector_timeout = "2s"') + table("pump"))
    site.env["UNRULY"] = str(site.folder / "vice")
    return site.folder / "vice"


@pytest.mark.parametrize(
    ("deed", "words"),
    [
        ("throw", "out of sorts"),
        ("hang", "detector of fan hung"),
        ("crash", "detector of fan crashed"),
        ("crash on loading", "loading the model of fan crashed"),
    ],
)
def test_a_detector_that_fails_at_one_message_stops_no_other_monitor(site, broker, vice, deed, words):
    vice.write_text(deed)
    site.start()
    send(broker, "fan", 0, 200)
    send(broker, "fan", 200, 201, amps=10_000)
    send(broker, "pump", 0, 200)
    wait_for_steps(site, "pump", 200)
    wait_for_steps(site, "fan", 201)
    shows(site, words)
    assert site.metric("monitor_problem", monitor="fan") == 1
    assert [sample.labels["monitor"] for sample in site.series("score")] == ["pump"]

    vice.write_text("")
    site.agent.send_signal(signal.SIGHUP)
    eventually(lambda: "loaded the config again" in site.log)
    send(broker, "fan", 201, 600)
    eventually(lambda: site.series("score", monitor="fan"))
    recovers(site)
    assert recorded_rows(site.folder / "data", "fan")[:202] == list(range(202))


def test_a_message_that_crashes_the_worker_without_any_detector_is_refused(site, broker, data_dir):
    add_module(site, "sitecustomize", POISONED_DECODER)
    site.configure(table("pump") + table("fan")).start()
    broker.publish("plant/fan", [b"poison"])
    send(broker, "pump", 0, 200)
    eventually(lambda: site.metric("messages_refused_total", monitor="fan", reason="unreadable") == 1)
    shows(site, "messages at that point are refused")
    send(broker, "fan", 0, 10)
    wait_for_steps(site, "fan", 10)
    wait_for_steps(site, "pump", 200)


def peak_megabytes(site):
    statuses = {part: Path(f"/proc/{each.pid}/status").read_text() for part, each in site.processes().items()}
    return {part: int(text.split("VmHWM:")[1].split()[0]) / 1000 for part, text in statuses.items()}


def test_a_burst_far_beyond_a_slow_detector_is_scored_late_and_not_taken_for_a_hang(site, broker, vice):
    vice.write_text("slow")
    site.start()
    worker = site.processes()["sensors"]
    worker.suspend()
    send(broker, "fan", 0, 15_000)
    broker.flood(("plant/fan", b"{" + bytes(100_000)) for _ in range(3000))
    worker.resume()
    eventually(lambda: site.metric("messages_received_total") == 18_000)
    assert site.metric("messages_processed_total") == site.metric("samples_total") == 15_000
    assert site.metric("messages_refused_total") == 3000
    assert site.metric("samples_total", verdict="unknown") < 200
    assert site.metric("part_restarts_total") == 0
    assert max(peak_megabytes(site).values()) < 250


def test_payloads_past_the_limits_are_refused_under_a_memory_cap(site, broker, data_dir):
    site.start()
    for part, megabytes in (("intake", 150), ("sensors", 400)):
        site.processes()[part].rlimit(resource.RLIMIT_DATA, (megabytes * 10**6,) * 2)
    hostile = {
        "too_large": [bytes(200 * 2**20), b" " * 20 * 2**20, b"[" + b"{}," * 5_000_000 + b"{}]"],
        "too_deep": [b"[" * 100_000 + b"]" * 100_000, b'{"a":' * 100_000 + b"1" + b"}" * 100_000],
        "too_many_channels": [json.dumps({f"c{number}": 1 for number in range(100_000)}).encode()],
    }
    for payloads in hostile.values():
        broker.flood(("plant/pump", payload) for payload in payloads)
    send(broker, "pump", 0, 200)
    wait_for_steps(site, "pump", 200)
    refused = {reason: site.metric("messages_refused_total", reason=reason) for reason in hostile}
    assert refused == {reason: len(payloads) for reason, payloads in hostile.items()}
    assert site.metric("part_restarts_total") == 0
