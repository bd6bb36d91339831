"""The agent as a service: systemd, reloads, the lock, shards, backups and the chores."""

import json
import os
import signal
import socket
import threading

import pytest

from offnominal_agent.config import Config, Duration
from offnominal_agent.config.schema import Retention
from offnominal_agent.core.message import Message
from offnominal_agent.errors import UserError
from offnominal_agent.runtime.incidents import Incidents
from offnominal_agent.runtime.shard import Shard
from offnominal_agent.runtime.supervision import maintenance
from offnominal_agent.runtime.supervision.stores import refuse_to_strand
from offnominal_agent.store import checkpoints
from offnominal_agent.store.database import Database
from offnominal_agent.store.journal import Journal
from tests.agent.runtime.rig import install, recorded_rows, send, table, wait_for_steps
from tests.support.services import Site, eventually


def test_systemd_hears_of_each_stage_and_a_bad_reload_keeps_the_old_config(site, broker):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0offnominal-test-{os.getpid()}")
        systemd.settimeout(60)
        site.env |= {"NOTIFY_SOCKET": f"@offnominal-test-{os.getpid()}", "WATCHDOG_USEC": "8000000"}

        def next_stage():
            while (message := systemd.recv(256).decode()) == "WATCHDOG=1":
                pass
            return message

        site.configure(table("pump")).start(wait=False)
        assert [systemd.recv(256) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        site.wait_until_ready().configure(table("pump", more="topik = 1"))
        site.agent.send_signal(signal.SIGHUP)
        assert next_stage().startswith("RELOADING=1\nMONOTONIC_USEC=")
        assert next_stage() == "READY=1"
        assert "topik" in site.problems()
        assert site.metric("config_ok") == 0
        send(broker, "pump", 0, 10)
        wait_for_steps(site, "pump", 10)

        site.configure(table("pump"))
        assert "another agent is already running" in site.run("offnominal", "run", check=False).stderr
        assert site.stop() == 0
        assert next_stage() == "STOPPING=1"


def test_a_reload_adds_and_removes_monitors_and_leaves_nothing_open(site, broker, pump_model):
    data = site.folder / "data"
    install(data, pump_model, "pump", "fan")
    with Journal(data / "agent") as journal:
        journal.append({"cameras": [Message("plant/camera", b"frame", 1)]}, {})
    states = {}
    with broker.client() as listener:
        listener.on_message = lambda client, _, message: states.update({message.topic: message.payload})
        listener.subscribe("offnominal/+/+")
        site.configure(table("pump") + table("fan")).start()
        for name in ("pump", "fan"):
            send(broker, name, 0, 200)
            send(broker, name, 200, 300, amps=5)
        eventually(lambda: site.metric("alarm") == 2 and states.get("offnominal/fan/state"))
        site.configure(table("pump") + table("mixer")).agent.send_signal(signal.SIGHUP)
        send(broker, "pump", 300, 400, amps=5)
        eventually(lambda: site.state("mixer") == "no_model" and states["offnominal/fan/state"] == b"")
        assert not json.loads(states["offnominal/fan/episode"])["open"]
    wait_for_steps(site, "pump", 400)
    alarms = [(each["monitor"], each["open"]) for each in site.episodes() if each["verdict"] == "anomaly"]
    assert sorted(alarms) == [("fan", False), ("pump", True)]
    assert site.state("fan") is None
    with Journal(data / "agent") as journal:
        assert "cameras" not in journal.newest()


def test_each_monitor_falls_to_one_shard_and_stays_there():
    names = [f"pump{number}" for number in range(300)]
    for first in (0, 1):
        shards = [Shard.parse(f"{index}/3") for index in range(first, first + 3)]
        assert all(sum(shard.has(name) for shard in shards) == 1 for name in names)
        assert min(sum(map(shard.has, names)) for shard in shards) > 70
    assert [Shard(0, 2).has(name) for name in ("pump", "oven", "oven.asset")] == [True, False, False]


@pytest.mark.parametrize("written", ["3/2", "1", "1/0", "-1/2", "a/b"])
def test_a_malformed_shard_is_refused(written):
    with pytest.raises(UserError, match="I/N"):
        Shard.parse(written)


def test_shards_share_a_data_folder_with_each_other_and_with_nobody_else(site, broker):
    names = ["pump", "fan", "oven", "saw"]
    site.configure("".join(map(table, names)), broker='client_id = "edge"').start("--shard", "0/2")

    def states():
        monitors = json.loads(site.run("offnominal", "status", "--json").stdout)["monitors"]
        return {monitor["name"]: monitor["state"] for monitor in monitors}

    assert states() == {name: "no_model" if Shard(0, 2).has(name) else "stopped" for name in names}
    for arguments in ([], ["--shard", "0/2"], ["--shard", "1/3"]):
        assert "already running" in site.run("offnominal", "run", *arguments, check=False).stderr
    with Site(site.folder, broker.url) as other:
        other.metrics_port = site.metrics_port + 1
        other.start("--shard", "1/2")
        for name in names:
            send(broker, name, 0, 50)
            wait_for_steps(site if Shard(0, 2).has(name) else other, name, 50)
        assert states() == dict.fromkeys(names, "no_model")
        assert site.metric("samples_total") + other.metric("samples_total") == 200
        assert site.metric("broker_connections_total") == other.metric("broker_connections_total") == 1
    assert all(recorded_rows(site.folder / "data", name) == list(range(50)) for name in names)


def test_a_change_of_sharding_waits_until_the_old_journal_has_been_scored(tmp_path):
    with Journal(tmp_path / "agent") as journal:
        journal.append({"sensors": [Message("plant/pump", b"1", 1)]}, {})
        last = journal.newest()["sensors"]
    with pytest.raises(UserError, match="have not been scored"):
        refuse_to_strand(tmp_path, Shard(0, 2))
    with Database(tmp_path) as database, database.writing():
        checkpoints.save_position(database, "agent/sensors", last)
    refuse_to_strand(tmp_path, Shard(0, 2))


def test_a_backup_made_under_load_restores_to_an_agent_that_carries_on(site, broker, pump_model, tmp_path):
    install(site.folder / "data", pump_model, "pump")
    site.configure(table("pump")).start()
    send(broker, "pump", 0, 200)
    send(broker, "pump", 200, 300, amps=5)
    eventually(lambda: site.metric("alarm"))
    alarm = next(episode for episode in site.episodes() if episode["verdict"] == "anomaly")
    site.run("offnominal", "review", "label", alarm["id"], "fault")
    done = threading.Event()

    def keep_sending():
        for start in range(300, 50_000, 20):
            if not done.wait(0.01):
                send(broker, "pump", start, start + 20)

    sender = threading.Thread(target=keep_sending)
    sender.start()
    eventually(lambda: site.metric("samples_total") > 300)
    site.run("offnominal", "backup", tmp_path / "backup.zip")
    done.set()
    sender.join()
    assert "already running" in site.run("offnominal", "restore", tmp_path / "backup.zip", check=False).stderr
    site.stop()

    with Site(tmp_path / "replacement", broker.url).configure(table("pump")) as new:
        new.run("offnominal", "restore", tmp_path / "backup.zip")
        new.start()
        assert [each["label"] for each in new.episodes() if each["id"] == alarm["id"]] == ["fault"]
        assert new.series("model_info", monitor="pump")
        send(broker, "pump", 50_000, 50_010)
        eventually(lambda: recorded_rows(new.folder / "data", "pump")[-1] == 50_009)
        rows = recorded_rows(new.folder / "data", "pump")
        wait_for_steps(new, "pump", len(rows))
    assert rows == sorted(set(rows))
    assert rows[:301] == list(range(301))


def test_the_running_agent_removes_old_history(site, broker):
    site.configure('[retention]\nage = "3s"\n' + table("pump")).start()
    send(broker, "pump", 0, 100)
    wait_for_steps(site, "pump", 100)
    eventually(lambda: not recorded_rows(site.folder / "data", "pump"))


def test_the_drift_check_is_started_at_low_priority_once_its_time_has_come(tmp_path, monkeypatch):
    command = tmp_path / "python"
    command.write_text(
        f'#!/bin/sh\necho "$(nice) $*" > {tmp_path}/draft\nmv {tmp_path}/draft {tmp_path}/called\n'
    )
    command.chmod(0o755)
    monkeypatch.setattr("sys.executable", str(command))
    config = Config(data_dir=tmp_path, path=tmp_path / "plant.toml", retention=Retention(age=Duration(1)))
    chores = maintenance.Maintenance(lambda: config, Incidents(), lambda: None)
    eventually((tmp_path / "retention-time").exists)
    assert not (tmp_path / "called").exists()
    monkeypatch.setattr(maintenance, "DRIFT_SECONDS", 1)
    eventually((tmp_path / "called").exists)
    chores.close()
    assert (tmp_path / "called").read_text() == f"19 -P -m offnominal_training drift -c {config.path}\n"
