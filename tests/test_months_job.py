"""A simulated machine's step, change and answers through the running agent, and then through retraining."""

import json
import signal

import numpy as np

from offnominal_agent.core.samples import Samples
from offnominal_agent.core.timestamps import iso
from offnominal_agent.store import labels
from offnominal_agent.store.database import Database
from offnominal_training.retrain import drift
from tests.agent.runtime.rig import install
from tests.support import plant, seasons
from tests.support.recording import Recording
from tests.support.seasons import CHANNELS, DAY, HISTORY, HOUR, Machine, leader
from tests.support.services import eventually

PUMP = '[monitors.pump]\ntopic = "plant/pump"\ndetector = "rapp"\nunits = { vibration = "mm/s" }\n'
CONDITIONS = ("load", "ambient")


def send(site, broker, samples):
    received = site.metric("messages_received_total")
    rows = zip(samples.times.tolist(), samples.values.tolist(), strict=True)
    bodies = ({"time": iso(time), **dict(zip(CHANNELS, row, strict=True))} for time, row in rows)
    broker.flood([("plant/pump", json.dumps(body).encode()) for body in bodies])
    eventually(lambda: site.metric("messages_received_total") == received + len(samples))


def test_step_alarms_becomes_a_change_and_each_answer_acts_across_a_crash(site, broker):
    install(site.folder / "data", seasons.model(), "pump")
    site.configure(PUMP).start()
    machine = Machine(3).add("vibration", 1, DAY)
    send(site, broker, machine.samples(0, DAY + HOUR))
    assert (site.state("pump"), site.metric("changed")) == ("anomaly", 0)
    send(site, broker, machine.samples(DAY + HOUR, 2 * DAY))
    site.kill()
    site.start()
    eventually(lambda: site.state("pump") == "changed")
    [change] = [each for each in site.episodes() if each["kind"] == "change"]
    assert "mm/s above its reference" in change["summary"]
    assert (site.metric("changed"), site.metric("alarm")) == (1, 0)

    with Database(site.folder / "data") as database:
        decision = labels.label_as_seen(database, change["id"], labels.Label("fault"), "test", None)
        eventually(lambda: site.state("pump") == "anomaly")
        labels.undo(database, decision.revision, "test")
    eventually(lambda: site.state("pump") == "changed")

    for number, (label, state) in enumerate(
        [("fault", "anomaly"), ("normal", "normal"), ("none", "changed"), ("sensor", "degraded")]
    ):
        site.run("offnominal", "review", "label", change["id"], label)
        eventually(lambda state=state: site.state("pump") == state)
        site.kill()
        site.start()
        send(site, broker, machine.samples(2 * DAY + 2 * number, 2 * DAY + 2 * number + 2))
        assert site.state("pump") == state
    assert "level=error" not in site.log


def test_fixed_limit_on_an_ignored_channel_alarms_with_no_model_until_it_is_taken_out(site, broker):
    site.configure(PUMP + 'ignore = ["level"]\nalarm_when = ["level > 60"]').start()
    send(site, broker, Machine(1).add("level", 20, 5).samples(0, 10))
    assert (site.state("pump"), site.metric("alarm")) == ("anomaly", 1)
    site.configure(PUMP).agent.send_signal(signal.SIGHUP)
    eventually(lambda: [each["open"] for each in site.episodes()] == [False])


def fitted_on(recording, machine):
    rows = np.arange(-HISTORY, 0)
    recording.record(Samples.of(CHANNELS, seasons.time_of(rows), machine.history), scored=False)
    recording.fit()


def test_weekly_retraining_neither_learns_a_wear_nor_loses_sight_of_it(tmp_path):
    machine = Machine(42).add("temp", 0.1 * np.arange(21 * DAY) / DAY, 21 * DAY)
    with Recording(tmp_path, plant.monitor(conditions=CONDITIONS)) as pump:
        fitted_on(pump, machine)
        outcomes = []
        for week in range(6):
            pump.record(machine.samples(7 * week * DAY, 7 * (week + 1) * DAY))
            outcomes.append(pump.retrain()[0].outcome)
        assert "promoted" in outcomes[:3]
        assert [
            leader(each) for each in pump.pipeline.open_episodes if each.alarmed and each.kind == "change"
        ] == ["temp"]
        assert "temp" in {
            leader(each) for each in pump.episodes_in(machine.samples(41 * DAY)) if each.alarmed
        }


def test_new_conditions_and_a_change_that_are_labelled_normal_are_learned(tmp_path):
    machine = Machine(9, ambient=np.minimum(np.arange(9 * DAY) / DAY * 4, 7))
    machine.add("vibration", 1, 0)
    with Recording(tmp_path, plant.monitor(conditions=CONDITIONS)) as pump:
        fitted_on(pump, machine)
        found = pump.record(machine.samples(0, 6 * DAY))
        assert {"mode", "change"} <= {each.kind for each in found}
        assert "vibration" in drift.refresh(pump.config, pump.database, "pump").on
        pump.label(found, "normal")
        assert pump.retrain()[0].outcome == "promoted"
        later = pump.episodes_in(machine.samples(6 * DAY))
        assert {each.kind for each in later} <= {"machine"}
        assert sum(bool(each.alarmed) for each in later) <= 1
