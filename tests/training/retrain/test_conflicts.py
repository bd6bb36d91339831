"""A normal label that cannot be learned without losing a labelled fault."""

import pytest

from offnominal_agent.store.training_records import LabelConflict
from offnominal_training.cli.reports import describe_retrain
from offnominal_training.retrain.conflicts import MOST_FITS, find_conflicts
from tests.support.recording import alarms, running

WARM, HOT = (200, 500, "temperature", 5), (900, 1200, "temperature", 5)
DIP = (1500, 1800, "pressure", -0.6)


@pytest.fixture
def labelled(pump):
    fault, wrong, dip = alarms(pump.record(running(2100, 0, WARM, HOT, DIP)))
    pump.label([fault], "fault")
    pump.label([wrong], "normal")
    return fault, wrong, dip


def names(reason, wrong, fault):
    parts = f"episode {wrong.id}, labelled normal", f"episode {fault.id}, labelled fault", "change the label"
    return all(part in reason for part in parts) and "nothing new" not in reason


def test_the_label_is_named_and_the_others_are_learned(pump, labelled):
    fault, wrong, dip = labelled
    pump.label([dip], "normal")
    fact, gate = pump.retrain()
    assert (fact.outcome, gate.normal) == ("promoted", [dip.id])
    assert gate.conflicts == [LabelConflict(wrong.id, [fault.id])]
    assert names(fact.reason, wrong, fault)
    again = alarms(pump.episodes_in(running(2100, 5000, WARM, DIP)))
    assert [each.drivers[0].channel for each in again] == ["temperature"]

    repeat, no_gate = pump.retrain()
    assert no_gate is None and names(repeat.reason, wrong, fault)

    pump.label([fault], "normal")
    fact, gate = pump.retrain()
    assert (fact.outcome, gate.conflicts, len(gate.normal)) == ("promoted", [], 3)


def test_a_refused_label_is_named_until_it_changes_and_blocks_no_later_one(pump, labelled):
    fault, wrong, dip = labelled
    fact, gate = pump.retrain()
    assert fact.outcome == "kept" and names(describe_retrain("pump", fact, gate)[0], wrong, fault)
    assert names(pump.retrain()[0].reason, wrong, fault)

    pump.label([dip], "normal")
    fact, gate = pump.retrain()
    assert (fact.outcome, gate.normal) == ("promoted", [dip.id]) and names(fact.reason, wrong, fault)

    pump.label([wrong], "fault")
    assert "cannot learn" not in pump.retrain()[0].reason


def test_a_fault_that_is_lost_with_no_label_is_blamed_on_none():
    assert find_conflicts([1, 2], lambda learned: {9}) == []


def test_one_label_among_many_is_found_in_few_fits():
    fits = set()

    def lost_by(learned):
        fits.add(learned)
        return {900} if 77 in learned else set()

    assert find_conflicts(list(range(200)), lost_by) == [LabelConflict(77, [900])]
    assert len(fits) < MOST_FITS
