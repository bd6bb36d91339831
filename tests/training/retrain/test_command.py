"""`offnominal-train retrain`, as a timer runs it."""

import json
import os
import subprocess

import pytest

from offnominal_agent.store import training_records
from offnominal_agent.store.files import locked
from offnominal_training.retrain import job
from tests.support.recording import alarms, running
from tests.support.services import BIN, Site, eventually

MONITORS = """
[monitors.lost]
topic = "plant/lost"
detector = "rapp"
history = "gone.csv"

[monitors.pump]
topic = "plant/pump"
detector = "rapp"
options.steps = 30
"""


@pytest.fixture
def taught(pump, tmp_path):
    pump.label(alarms(pump.record(running(600, 0, (200, 400, "temperature", 5)))), "normal")
    with Site(tmp_path) as site:
        yield site.configure(MONITORS)


def test_one_monitors_failure_does_not_stop_the_next_and_rollback_undoes_a_promotion(pump, taught):
    first = pump.model.version
    done = taught.run("offnominal-train", "retrain", "--json", check=False)
    assert done.returncode == 1 and "gone.csv" in done.stderr
    assert [each["outcome"] for each in json.loads(done.stdout)] == ["failed", "promoted"]
    assert training_records.read(pump.database, "lost", training_records.Retrain).outcome == "failed"
    assert pump.model.version != first

    taught.run("offnominal-train", "rollback", "pump")
    assert pump.model.version == first
    assert pump.retrain()[0].outcome == "kept"


def test_a_second_retrain_waits_at_low_priority_and_then_finds_nothing_new(pump, taught):
    command = [BIN / "offnominal-train", "retrain", "pump", "-c", taught.config]
    with locked(pump.config.data_dir / "retrain.lock", pytest.fail):
        second = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        assert "Waiting" in second.stderr.readline()
        assert eventually(lambda: os.getpriority(os.PRIO_PROCESS, second.pid) >= 10)
        work = job.prepare(pump.config, pump.database, "pump", lambda share: None)
        assert work.finish(work.work(lambda share: None)).outcome == "promoted"
    assert "nothing new" in second.communicate()[0]
    assert (second.returncode, len(pump.bundles.versions())) == (0, 2)


def test_a_retrain_that_dies_as_it_promotes_changes_nothing(pump, taught, monkeypatch):
    def die(*_):
        raise SystemExit

    first = pump.model.version
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(type(pump.bundles), "activate", die)
        pump.retrain()
    assert (pump.model.version, training_records.gates(pump.database, "pump")) == (first, {})
    assert pump.retrain()[0].outcome == "promoted"


def test_a_model_chosen_meanwhile_is_not_replaced(pump, taught):
    work = job.prepare(pump.config, pump.database, "pump", lambda share: None)
    chosen = pump.bundles.save(pump.model).version
    pump.bundles.activate(chosen)
    assert work.finish(work.work(lambda share: None)).outcome == "kept"
    assert pump.model.version == chosen
