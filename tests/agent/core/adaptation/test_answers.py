"""What a label on an open episode does at once, on a simulated machine."""

import numpy as np
import pytest

from offnominal_agent.core.limits import Verdict
from tests.support.seasons import DAY, HOUR, Machine, Watch, leader, row_of

WHEN = {"machine": DAY + 2 * HOUR, "change": 3 * DAY}


def answered(machine, kind, label):
    """The departure begins after a day. It is answered while it is an alarm, or once it is a change."""
    watch = Watch().feed(machine.samples(0, WHEN[kind]))
    [episode] = [each for each in watch.of(kind) if each.open]
    return watch.label(episode, label).restart(), episode


def about(watch, channel, since):
    return [each for each in watch.found.values() if leader(each) == channel and row_of(each.raised) >= since]


@pytest.mark.parametrize("kind", WHEN)
@pytest.mark.parametrize(("channel", "amount"), [("vibration", 1), ("flow", 4)])
def test_normal_accepts_the_new_level_and_keeps_the_old_one(kind, channel, amount):
    machine = Machine(12).add(channel, amount, DAY, 9 * DAY).add(channel, amount, 7 * DAY, 7 * DAY + HOUR)
    watch, _ = answered(machine, kind, "normal")
    assert watch.open == []
    watch.feed(machine.samples(WHEN[kind]))
    assert [row_of(each.alarmed) for each in about(watch, channel, WHEN[kind]) if each.alarmed] == [7 * DAY]
    assert not [each for each in watch.of("change") if each.open or row_of(each.raised) > WHEN[kind]]
    assert np.mean(np.equal(watch.verdicts[WHEN[kind] :], Verdict.NORMAL)) > 0.97


def test_normal_accepts_lasting_noise():
    machine = Machine(8).add("vibration", np.random.default_rng(0).normal(0, 0.5, 7 * DAY), DAY)
    watch, _ = answered(machine, "change", "normal")
    watch.feed(machine.samples(3 * DAY))
    assert len(watch.of("change")) == 1 and watch.open == []


def test_wear_that_goes_on_past_an_accepted_level_is_raised_again():
    machine = Machine(14).add("vibration", 0.2 * np.arange(13 * DAY) / DAY, DAY)
    watch = Watch().feed(machine.samples(0, 5 * DAY))
    watch.label(watch.of("change")[0], "normal").feed(machine.samples(5 * DAY))
    assert ("change", "anomaly", "vibration") in watch.open


@pytest.mark.parametrize("kind", WHEN)
def test_fault_keeps_the_alarm_on_until_the_readings_return(kind):
    machine = Machine(11).add("vibration", 1, DAY, 10 * DAY).add("level", 9, 6 * DAY, 6 * DAY + HOUR)
    watch, episode = answered(machine, kind, "fault")
    assert watch.open == [(kind, "anomaly", "vibration")]
    watch.feed(machine.samples(WHEN[kind], 10 * DAY))
    assert watch.found[episode.id].open
    assert set(watch.verdicts[WHEN[kind] :]) == {Verdict.ANOMALY}
    assert 6 * DAY in [row_of(each.alarmed or 0) for each in about(watch, "level", 0)]
    assert watch.feed(machine.samples(10 * DAY, 10 * DAY + 9 * HOUR)).open == []
    assert not any(each.alarmed for each in about(watch, "vibration", WHEN[kind]))


@pytest.mark.parametrize(("channel", "amount"), [("temp", 15), ("flow", 3), ("flow", 30), ("pressure", 1)])
def test_fault_on_a_channel_that_others_lean_on_stays_on_and_hides_nothing(channel, amount):
    machine = Machine(5).add(channel, amount, DAY)
    later = {"vibration": 2 * DAY, "level": 3 * DAY, "ambient": 4 * DAY}
    for other, start in later.items():
        machine.add(other, {"vibration": 1, "level": 10, "ambient": -25}[other], start, start + HOUR)
    watch = Watch().feed(machine.samples(0, WHEN["machine"]))
    [episode] = [each for each in watch.alarms if each.open]
    watch.label(episode, "fault").feed(machine.samples(WHEN["machine"]))
    assert watch.open == [("machine", "anomaly", channel)] and episode.open
    assert set(later.items()) <= {(leader(each), row_of(each.alarmed)) for each in watch.alarms}


def test_label_on_one_alarm_never_answers_for_another():
    machine, watch = Machine(4).add("level", 9, DAY).add("vibration", 2, 2 * DAY), Watch()
    for hour in range(3 * 24):
        watch.feed(machine.samples(hour * HOUR, (hour + 1) * HOUR))
    first, second = (each for each in watch.alarms if row_of(each.alarmed) in (DAY, 2 * DAY))
    watch.label(second, "fault").label(first, "normal").feed(machine.samples(3 * DAY))
    assert watch.open == [("change", "anomaly", "vibration")]


def test_fault_keeps_the_alarm_on_after_it_has_grown_far_worse():
    machine = Machine(4).add("vibration", 0.5, DAY).add("vibration", 9, 2 * DAY)
    watch, _ = answered(machine, "machine", "fault")
    watch.feed(machine.samples(WHEN["machine"], 2 * DAY + 3)).feed(machine.samples(2 * DAY + 3))
    assert watch.open == [("machine", "anomaly", "vibration")]
    assert len(about(watch, "vibration", DAY)) == 2


def test_fault_keeps_the_alarm_on_after_a_wear_has_stopped_growing():
    machine = Machine(40).add("vibration", 0.05 * np.minimum(np.arange(38 * DAY) / DAY, 16), 2 * DAY)
    watch = Watch().feed(machine.samples(0, 15 * DAY))
    watch.label(watch.of("change")[0], "fault").feed(machine.samples(15 * DAY))
    assert watch.open == [("change", "anomaly", "vibration")]


@pytest.mark.parametrize(
    ("label", "left"),
    [("fault", [("change", "anomaly")]), ("normal", []), ("sensor", [("instrument", "unknown")])],
)
def test_label_on_an_alarm_that_has_passed_into_a_change_answers_the_change(label, left):
    machine, watch = Machine(4).add("vibration", 1, DAY), Watch()
    for hour in range(3 * 24):
        watch.feed(machine.samples(hour * HOUR, (hour + 1) * HOUR))
    [alarm] = [each for each in watch.alarms if row_of(each.alarmed) == DAY]
    assert not alarm.open
    watch.label(alarm, label).feed(machine.samples(3 * DAY))
    assert [each[:2] for each in watch.open] == left


@pytest.mark.parametrize("kind", WHEN)
def test_sensor_takes_the_channel_out_until_it_is_repaired(kind):
    machine = Machine(11).add("flow", 9, DAY, 8 * DAY).add("amps", 4, 5 * DAY, 5 * DAY + HOUR)
    watch, _ = answered(machine.add("flow", 5, 10 * DAY, 10 * DAY + HOUR), kind, "sensor")
    assert watch.open == [("instrument", "unknown", "flow")]
    assert watch.feed(machine.samples(WHEN[kind], 8 * DAY)).open == [("instrument", "unknown", "flow")]
    assert 5 * DAY in [row_of(each.alarmed or 0) for each in about(watch, "amps", 0)]
    assert watch.feed(machine.samples(8 * DAY, 8 * DAY + 3 * HOUR)).open == []
    watch.feed(machine.samples(8 * DAY + 3 * HOUR))
    assert [row_of(each.raised) for each in about(watch, "flow", 4 * DAY) if each.alarmed] == [10 * DAY]


def test_normal_on_a_channel_that_is_taken_out_re_zeroes_it():
    machine = (
        Machine(9)
        .add("flow", 9, DAY, 4 * DAY)
        .add("flow", -3, 4 * DAY)
        .add("flow", -4, 8 * DAY, 8 * DAY + HOUR)
    )
    watch, _ = answered(machine, "change", "sensor")
    [taken_out] = watch.feed(machine.samples(3 * DAY, 4 * DAY + 3 * HOUR)).of("instrument")
    assert watch.label(taken_out, "normal").open == []
    watch.feed(machine.samples(4 * DAY + 3 * HOUR))
    assert [row_of(each.raised) for each in about(watch, "flow", 4 * DAY) if each.alarmed] == [8 * DAY]
    assert len(watch.of("change")) == 1


@pytest.mark.parametrize("kind", WHEN)
@pytest.mark.parametrize("label", ["normal", "sensor"])
def test_label_that_is_taken_back_stops_acting(kind, label):
    machine = Machine(5).add("vibration", 1, DAY)
    watch, episode = answered(machine, kind, label)
    watch.feed(machine.samples(WHEN[kind], WHEN[kind] + 2)).label(episode, None)
    watch.feed(machine.samples(WHEN[kind] + 2, WHEN[kind] + 2 + HOUR))
    assert {each[2] for each in watch.open} == {"vibration"}
    assert watch.feed(machine.samples(WHEN[kind] + 2 + HOUR)).open == [("change", "review", "vibration")]
