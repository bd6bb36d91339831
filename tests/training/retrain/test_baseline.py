"""A baseline that is declared after a repair, on a simulated pump."""

import numpy as np
import pytest

from offnominal_agent.core.samples import SECOND, Samples
from offnominal_agent.core.timestamps import iso
from offnominal_training.data import retained_data, zeros
from offnominal_training.retrain import baseline
from tests.support import plant
from tests.support.recording import Recording, alarms, at, running

NEW_AMPS = (0, None, "amps", 2)
NEW_MACHINE = [NEW_AMPS, (0, None, "flow", -5), (0, None, "pressure", 1), (0, None, "temperature", 4)]
WARM = (200, 500, "temperature", 5)


def declare(pump, length="800s", since=None):
    since = since and iso(at(since))
    baseline.declare(pump.config, "pump", since, length, "test", "")


def offsets(pump):
    return zeros.total(pump.reference.rezeros)


@pytest.mark.parametrize("label", ["fault", "sensor"])
@pytest.mark.parametrize("repaired", [[NEW_AMPS], NEW_MACHINE], ids=["one sensor", "all channels"])
def test_a_labelled_alarm_that_stays_open_does_not_block_the_baseline(pump, label, repaired):
    [alarm] = alarms(pump.record(running(400, 0, (100, None, "amps", 9))))
    pump.label([alarm], label)
    declare(pump)
    assert alarm.id in [each.id for each in pump.record(running(1000, 400, *repaired)) if each.open]

    fact, gate = pump.retrain()
    assert fact.outcome == "promoted"
    assert gate.faults == [alarm.id] * (label == "fault")
    assert ("replaced the old reference" in fact.reason) == (repaired is NEW_MACHINE)
    assert not [each for each in alarms(pump.record(running(500, 1400, *repaired))) if each.open]


def test_a_retained_fault_ends_at_its_repair_whatever_is_declared_later(pump):
    pump.label(alarms(pump.record(running(400, 0, (100, None, "amps", 9)))), "fault")
    pump.record(running(1000, 400, NEW_AMPS))
    pump.retrain()
    for since in (400, 900):
        declare(pump, "500s", since)
        pump.retrain()
        [fault] = retained_data.labelled(pump.bundles).episodes
        assert fault.segment.times[-1] == at(399)


def test_a_fault_that_begins_in_the_declared_period_is_not_learned(pump):
    pump.record(running(100))
    declare(pump, "1500s")
    pump.record(running(1600, 100, *NEW_MACHINE, (700, 900, "flow", -20)), scored=False)
    pump.add_episode("machine", 800, 1000, "flow", label="fault")
    assert pump.retrain()[0].outcome == "promoted"
    assert pump.model.layout.usual[0, 0] > 20


def test_a_labelled_fault_that_fills_the_declared_period_is_named(pump):
    pump.record(running(100))
    declare(pump)
    [alarm] = alarms(pump.record(running(900, 100, (20, None, "amps", 9))))
    pump.label([alarm], "fault")
    fact, _ = pump.retrain()
    assert fact.outcome == "kept"
    assert f"episode {alarm.id}" in fact.reason and "declare the baseline again" in fact.reason


@pytest.mark.parametrize(("started", "label"), [(700, "fault"), (700, None), (810, None)])
def test_a_fit_after_a_baseline_learns_what_the_old_model_alarms_on(tmp_path, started, label):
    with Recording(tmp_path, plant.monitor(options={"steps": 30})) as pump:
        pump.record(running(800), scored=False)
        declare(pump)
        pump.record(running(800, 800, NEW_AMPS), scored=False)
        pump.add_episode("machine", started, 1599, "amps", label=label, is_open=True)
        assert pump.fit().report.steps > 700


def test_one_replaced_sensor_is_rezeroed_and_its_labels_with_it(pump):
    warm, leak = alarms(pump.record(running(1200, 0, WARM, (900, 1050, "flow", -4))))
    pump.label([warm], "normal")
    pump.label([leak], "fault")
    pump.retrain()
    rows = len(pump.reference.samples)
    declare(pump, "400s")
    pump.record(running(400, 1200, NEW_AMPS))
    fact, gate = pump.retrain()

    assert (fact.outcome, gate.normal, gate.faults) == ("promoted", [warm.id], [leak.id])
    assert "re-zeroed amps, which now reads" in fact.reason and "higher" in fact.reason
    assert (offsets(pump), len(pump.reference.samples)) == ({"amps": pytest.approx(2, abs=0.05)}, rows)
    assert not alarms(pump.episodes_in(running(700, 9000, NEW_AMPS, WARM)))
    assert alarms(pump.episodes_in(running(700, 9000, (0, None, "temperature", 5))))


def test_a_growing_period_and_a_second_baseline_each_shift_once(pump):
    pump.record(running(100))
    declare(pump, "1200s")
    for start in (100, 600, 1100):
        pump.record(running(500, start, NEW_AMPS))
        assert pump.retrain()[0].outcome == "promoted"
        pump.retrain()
        assert offsets(pump) == {"amps": pytest.approx(2, abs=0.05)}
    assert pump.reference.earlier is None

    both = NEW_AMPS, (0, None, "temperature", -3)
    declare(pump)
    pump.record(running(900, 1600, *both))
    assert "re-zeroed temperature" in pump.retrain()[0].reason
    assert offsets(pump) == pytest.approx({"amps": 2, "temperature": -3}, abs=0.06)
    assert not alarms(pump.episodes_in(running(700, 9000, *both)))


def test_a_repair_that_restores_the_old_readings_keeps_the_reference(pump):
    pump.label(alarms(pump.record(running(400, 0, (100, None, "amps", 9)))), "fault")
    declare(pump)
    pump.record(running(900, 400))
    assert "which is kept" in pump.retrain()[0].reason
    assert offsets(pump) == {}


def test_a_baseline_that_is_declared_again_for_longer_replaces_the_shorter(pump):
    pump.record(running(1700, 0, *NEW_MACHINE), scored=False)
    for length in (500, 1500):
        declare(pump, f"{length}s", 100)
        assert pump.retrain()[0].outcome == "promoted"
        assert len(pump.reference.samples) == length + 1


def test_a_noisier_channel_is_more_than_a_new_zero(pump):
    pump.record(running(100))
    declare(pump)
    noise = np.random.default_rng(0).normal(size=900)
    pump.record(running(900, 100, (0, None, "amps", 2 + noise)))
    assert "replaced the old reference" in pump.retrain()[0].reason


def test_a_change_that_was_accepted_at_the_new_zero_is_not_shifted_again(pump):
    pump.record(running(700, 0, (100, None, "amps", 2)), scored=False)
    pump.add_episode("change", 100, 699, "amps", by=2, label="normal")
    declare(pump)
    pump.record(running(900, 700, NEW_AMPS), scored=False)
    assert pump.retrain()[0].outcome == "promoted"
    assert alarms(pump.episodes_in(running(500, 9000, (0, None, "amps", 4))))


def weekly_plant(first_day, days, offset=0.0):
    """Simulated ten-minute rows. The load follows the hour, and is low on days 5 and 6 of each week."""
    rng = np.random.default_rng(first_day)
    day = first_day + np.arange(days * 144) / 144
    load = np.where(day % 7 < 5, 1, 0.5) * (1 + 0.3 * np.sin(2 * np.pi * day))
    load += np.repeat(rng.normal(0, 0.04, days), 144)
    values = np.array([10, 2, 4, 40]) + np.outer(load, [20, 2, 8, 20])
    values += rng.normal(size=values.shape) * [0.2, 0.02, 0.1, 0.3] + [0, 0, 0, offset]
    return Samples.of(plant.CHANNELS, at(0) + np.round(day * 86_400) * SECOND, values)


def test_a_quiet_day_after_a_new_sensor_does_not_cost_the_weeks_of_reference(tmp_path):
    with Recording(tmp_path, plant.monitor(options={"steps": 30})) as pump:
        pump.record(weekly_plant(5, 28), scored=False)
        pump.fit()
        before = sum(each.steps for each in alarms(pump.episodes_in(weekly_plant(35, 28))))
        declare(pump, "1d")
        pump.record(weekly_plant(33, 1, offset=3))
        assert pump.retrain()[0].outcome == "promoted"
        assert offsets(pump) == {"temperature": pytest.approx(3, abs=0.15)}
        after = sum(each.steps for each in alarms(pump.episodes_in(weekly_plant(35, 28, offset=3))))
        assert after <= before + 40
