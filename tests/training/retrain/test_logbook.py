"""Repairs and missed failures in the logbook, on a simulated pump."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from offnominal_agent.clock import now
from offnominal_agent.core.limits import Limits
from offnominal_agent.core.samples import DAY, SECOND
from offnominal_agent.core.timestamps import iso
from offnominal_agent.errors import UserError
from offnominal_agent.store import logbook, training_records, versions
from offnominal_detectors.contract import silent
from offnominal_training.kinds import trainer_for
from offnominal_training.retrain import baseline
from offnominal_training.retrain.dataset import build_dataset
from offnominal_training.retrain.gate import Gate
from tests.support import plant
from tests.support.recording import Recording, alarms, at, running

DAYS = DAY // SECOND
LATER = 10 * DAYS
"""So long after the reference period that no lead-up reaches back to it."""
NEW_AMPS = (0, None, "amps", 2)
NEW_MACHINE = [NEW_AMPS, (0, None, "flow", -5), (0, None, "pressure", 1), (0, None, "temperature", 4)]
WARM = (200, 500, "temperature", 5)


def enter(pump, kind, second):
    return logbook.record(pump.database, "pump", kind, at(second), "test", "")


def retract(pump, entry):
    logbook.retract(pump.database, entry.id, "test")


def catches(pump, *changes):
    return bool(alarms(pump.episodes_in(running(700, 9000, *changes))))


def dataset(pump):
    trainer = trainer_for(pump.monitor, "pump")
    return build_dataset(pump.database, trainer, pump.model, pump.reference, pump.bundles, silent)


def test_a_lead_up_that_was_learned_is_unlearned_until_its_failure_is_retracted(pump):
    [warm] = alarms(pump.record(running(600, LATER, WARM)))
    pump.label([warm], "normal")
    pump.retrain()
    assert not catches(pump, WARM)

    failure = enter(pump, "missed", LATER + 600)
    fact, gate = pump.retrain()
    assert (fact.outcome, gate.normal) == ("promoted", []) and catches(pump, WARM)
    assert f"raised an alarm 7 minutes before the failure of {iso(failure.time)}" in fact.reason
    assert f"left out episode {warm.id}" in fact.reason
    assert pump.retrain()[1] is None

    retract(pump, failure)
    fact, gate = pump.retrain()
    assert (fact.outcome, gate.normal, gate.missed) == ("promoted", [warm.id], [])


def test_a_failure_that_the_readings_do_not_show_is_said_to_stay_missed(pump):
    pump.record(running(600, LATER))
    enter(pump, "missed", LATER + 600)
    fact, _ = pump.retrain()
    assert "would not have flagged the failure" in fact.reason and "unflagged" in fact.next_steps
    assert pump.model.report.last < at(0)


def test_a_candidate_may_not_lose_a_missed_failure_even_once_its_history_is_gone(pump):
    pump.record(running(600, LATER, WARM), scored=False)
    enter(pump, "missed", LATER + 600)
    dataset(pump)
    with pump.database.writing():
        pump.database.execute("DELETE FROM history")
    data, [mode] = dataset(pump), pump.model.mode_models
    blind = structs.replace(pump.model, mode_models=[structs.replace(mode, limits=Limits(1e9, 2e9))])
    current = data.current_predictor()
    gate = Gate(data, current, current, data.history, None, None, [], False)
    kept, lost = (
        next(check for check in gate.examine(model) if check.name == "missed failures")
        for model in (current, data.trainer.predictor(blind))
    )
    assert (kept.passed, lost.passed) == (True, False)
    assert "The current model would have raised an alarm" in lost.detail


@pytest.mark.parametrize(("failed", "left"), [(7 * DAYS - 300, 500), (100, 800)])
def test_a_lead_up_is_cut_from_the_reference_period_unless_too_little_is_left(pump, failed, left):
    enter(pump, "missed", failed)
    data = dataset(pump)
    assert (len(data.reference), data.keeps_lead_up) == (left, left == 800)


def test_a_repair_ends_the_fault_and_rezeroes_until_it_is_retracted(pump):
    pump.label(alarms(pump.record(running(400, 0, (100, None, "amps", 9)))), "fault")
    enter(pump, "missed", 390 - 20 * DAYS)
    repair = enter(pump, "repair", 400)
    fact, _ = pump.retrain()
    assert fact.outcome == "promoted" and "let_it_run" in fact.next_steps

    pump.record(running(600, 400, NEW_AMPS))
    fact, _ = pump.retrain()
    assert f"repair of {iso(at(400))}" in fact.reason and "re-zeroed amps" in fact.reason
    assert len(pump.reference.samples) == 800 and not catches(pump, NEW_AMPS)

    learned = pump.model.version
    retract(pump, repair)
    assert pump.retrain()[0].outcome == "promoted"
    assert catches(pump, NEW_AMPS) and not catches(pump)
    versions.promote(pump.database, pump.bundles, pump.monitor, learned, "test", force=False)
    assert training_records.repairs(pump.database, "pump") == []


def test_a_machine_that_is_new_after_its_repair_is_learned_though_it_failed_just_before(pump):
    pump.record(running(100, LATER))
    pump.record(running(900, LATER + 100, *NEW_MACHINE))
    enter(pump, "missed", LATER + 90)
    enter(pump, "repair", LATER + 100)
    assert "replaced the old reference" in pump.retrain()[0].reason
    assert not catches(pump, *NEW_MACHINE)


@pytest.mark.parametrize(
    ("repaired", "recorded", "words"),
    [
        (-400, [running(300, 0, *NEW_MACHINE)], "already reaches past"),
        (100, [running(300, 3 * DAYS)], "Too little was recorded in the day after"),
        (0, [running(400, 0, *NEW_MACHINE), running(500, 3 * DAYS)], "has run as it did"),
        (0, [running(300), running(500, 300, *NEW_MACHINE)], "has run as it did"),
    ],
    ids=["in the reference", "history gone", "an odd day after it", "a fault since"],
)
def test_a_repair_that_is_recorded_late_leaves_the_reference_period(pump, repaired, recorded, words):
    before = pump.reference.samples.values
    for samples in recorded:
        pump.record(samples)
    enter(pump, "repair", repaired)
    fact, _ = pump.retrain()
    assert fact.outcome == "promoted" and words in fact.reason
    assert np.array_equal(pump.reference.samples.values, before)
    assert catches(pump, *NEW_MACHINE) and pump.retrain()[1] is None


def test_an_old_repair_leaves_a_later_baseline_and_a_retraction_brings_one_back(pump):
    pump.record(running(100))
    [declared] = baseline.declare(pump.config, "pump", None, "7d", "test", "new seal").values()
    enter(pump, "repair", -5000)
    retract(pump, enter(pump, "repair", 5000))
    assert training_records.baselines(pump.database, "pump") == training_records.Baselines(
        declared, [at(-5000)]
    )
    assert [each.note for each in logbook.entries(pump.database)] == ["", "new seal"]


def test_a_rollback_keeps_the_entries_but_the_repair_that_it_undid_is_not_learned_again(pump):
    pump.record(running(600, 0, NEW_AMPS))
    enter(pump, "repair", 0)
    pump.retrain()
    enter(pump, "repair", -5000)
    versions.roll_back(pump.database, pump.bundles, pump.monitor, "test")
    assert training_records.repairs(pump.database, "pump") == [at(-5000)]
    pump.retrain()
    assert catches(pump, NEW_AMPS) and len(logbook.entries(pump.database)) == 2


def test_a_fit_from_the_recording_leaves_out_a_lead_up_and_what_came_before_a_repair(tmp_path):
    with Recording(tmp_path, plant.monitor(options={"steps": 30})) as pump:
        for start in (0, 1000, LATER):
            pump.record(running(600, start), scored=False)
        pump.add_episode("machine", 1400, 1410, "amps")
        enter(pump, "repair", 1000)
        enter(pump, "missed", LATER + 600)
        report = pump.fit().report
        assert at(1000) <= report.first and report.last < at(1600)
        assert at(1405) not in pump.reference.samples.times

        enter(pump, "repair", LATER + 700)
        assert f"before the repair of {iso(at(LATER + 700))}" in pump.fit().reason


def test_now_is_by_the_clock_of_a_source_that_is_years_behind(pump):
    samples = running(10)
    received = now() - 3600 * SECOND
    pump.record(replace(samples, received=np.full(10, received)), scored=False)
    entry = logbook.record(pump.database, "pump", "repair", None, "test", "")
    assert entry.time == pytest.approx(at(9 + 3600), abs=60 * SECOND)
    with pytest.raises(UserError, match="in the future"):
        enter(pump, "missed", DAYS)
