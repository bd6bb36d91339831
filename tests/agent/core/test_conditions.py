"""Conditions, one-sided channels and angles, on simulated machines."""

import numpy as np
import pytest

from offnominal_agent.core.limits import Reason, Verdict
from offnominal_agent.core.mismatches import differences
from offnominal_agent.errors import UserError
from tests.support import plant
from tests.support.models import fit_model, run_model
from tests.support.seasons import DAY, HOUR, Machine, Watch, leader, model, row_of

CONDITIONS = ("load", "ambient")


def test_conditions_explain_a_lagged_curve_so_that_a_small_fault_shows():
    machine = Machine(4).add("temp", 0.9, 3 * DAY, 3 * DAY + 2 * HOUR)
    found = {}
    for conditions in ((), CONDITIONS):
        alarms = Watch(conditions=conditions).feed(machine.samples()).alarms
        found[conditions] = [each for each in alarms if 0 <= row_of(each.alarmed) - 3 * DAY < 4]
    assert not found[()]
    [driver, *_] = found[CONDITIONS][0].drivers
    assert driver.channel == "temp"
    assert driver.actual - driver.expected == pytest.approx(0.9, abs=0.6)


def test_conditions_are_never_blamed():
    machine = Machine(3).add("load", -12, DAY + 3 * HOUR, DAY + 5 * HOUR)
    watch = Watch(conditions=CONDITIONS).feed(machine.samples())
    assert watch.alarms
    assert not {driver.channel for each in watch.alarms for driver in each.drivers} & set(CONDITIONS)


@pytest.mark.parametrize("start", range(0, DAY, 4 * HOUR))
def test_start_at_any_load_raises_no_alarm_while_the_lags_are_unknown(start):
    load = np.where(np.arange(2 * DAY) < DAY + start, 0, -8 if start < DAY / 2 else 8)
    watch = Watch(conditions=CONDITIONS).feed(
        Machine(2, load=load).samples(DAY + start, DAY + start + 4 * HOUR)
    )
    assert not watch.alarms
    assert watch.verdicts.count(Verdict.UNKNOWN) == 1


def test_conditions_that_the_history_never_held_are_unknown_in_one_episode():
    machine = Machine(6, ambient=np.minimum(np.arange(6 * DAY) / DAY * 4, 5))
    watch = Watch(conditions=CONDITIONS, units={"ambient": "°C"}).feed(machine.samples(0, 3 * DAY))
    watch.restart().feed(machine.samples(3 * DAY))
    [episode] = watch.of("mode")
    hottest = machine.history[:, 1].max()
    assert episode.summary.endswith(f"°C, and the history held nothing above {hottest:.5g} °C")
    assert (episode.verdict, leader(episode)) == ("unknown", "ambient")
    assert set(np.array(watch.verdicts)[machine.values[:, 1] > hottest + 2]) == {Verdict.UNKNOWN}
    assert len(watch.alarms) <= 1 and not watch.of("change")


def test_lags_that_still_hold_new_conditions_raise_no_alarm():
    rows = np.arange(5 * DAY)
    watch = Watch(conditions=CONDITIONS).feed(Machine(5, ambient=20 * (rows // DAY == 1)).samples())
    assert not [each for each in watch.alarms if DAY <= row_of(each.alarmed) < 3 * DAY]
    assert Verdict.UNKNOWN not in watch.verdicts[3 * DAY :]


def test_dead_condition_is_never_taken_for_normal():
    machine = Machine(1).add("ambient", np.nan, 100, 200)
    run = run_model(plant.monitor(conditions=CONDITIONS), model("rapp", CONDITIONS), [machine.samples()])
    assert set(run.steps.reasons[110:200]) == {Reason.BAD_INPUT}
    assert [each.summary for each in run.episodes if each.kind == "instrument"] == ["ambient has no value"]


@pytest.mark.parametrize(
    ("conditions", "cause"),
    [(("laod",), '"laod" under `conditions` matches no channel'), (("*",), "none is left")],
)
def test_conditions_that_cannot_work_are_refused(conditions, cause):
    with pytest.raises(UserError, match=cause):
        fit_model(plant.monitor(conditions=conditions), [plant.samples(plant.readings(600))])


def test_model_is_refused_once_its_conditions_change():
    assert differences(model(), plant.monitor(conditions=("load",))) == [
        'conditions was not set and is now "load"'
    ]
    assert differences(model("rapp", CONDITIONS), plant.monitor()) == [
        'conditions was "ambient, load" and is now not set'
    ]


@pytest.mark.parametrize("detector", ["rapp", "svdd"])
@pytest.mark.parametrize(("setting", "bad"), [("only_high", 1), ("only_low", -1)])
def test_other_side_of_a_one_sided_channel_is_no_alarm_and_hides_none(detector, setting, bad):
    machine = Machine(9).add("vibration", -bad, DAY, 6 * DAY).add("level", 9, 3 * DAY, 3 * DAY + HOUR)
    machine.add("vibration", bad, 8 * DAY, 8 * DAY + HOUR)
    watch = Watch(detector=detector, **{setting: ("VIB*",)}).feed(machine.samples())
    found = [(leader(each), row_of(each.alarmed)) for each in watch.alarms]
    assert [each for each in found if each[0] == "vibration"] == [("vibration", 8 * DAY)]
    assert ("level", 3 * DAY) in found
    assert not watch.of("change")


def with_direction(degrees, start=0):
    values = np.column_stack([plant.readings(len(degrees), start), degrees % 360])
    return plant.samples(values, start, (*plant.CHANNELS, "direction"))


@pytest.mark.parametrize(("middle", "angles"), [(345, ()), (0, ()), (170, ("direction",))])
def test_angle_scores_alike_on_both_sides_of_north(middle, angles):
    random, monitor = np.random.default_rng(0), plant.monitor(angles=angles)
    fitted = fit_model(monitor, [with_direction(middle + random.normal(0, 8, 900))])

    def anomalies(turn):
        later = with_direction(middle + turn + random.normal(0, 3, 200), 5000)
        return int((run_model(monitor, fitted, [later]).steps.verdicts == Verdict.ANOMALY).sum())

    assert [anomalies(turn) for turn in (-3, 3, 180)] == [0, 0, 169]


def test_angle_that_goes_all_round_is_watched_as_its_turn():
    random, monitor = np.random.default_rng(0), plant.monitor(angles=("direction",))
    fitted = fit_model(monitor, [with_direction(np.cumsum(random.normal(0.5, 2, 2000)))])
    assert fitted.layout.turning == ("direction",)
    later = np.cumsum(random.normal(0.5, 2, 1500)) + 120 * (np.arange(1500) >= 1400)
    [episode] = run_model(monitor, fitted, [with_direction(later, 5000)]).episodes
    assert (leader(episode), episode.started) == ("direction", (plant.START + 6400) * 10**6)


def test_fit_says_what_to_set_for_a_channel_that_jumps_a_whole_turn():
    values = np.column_stack([plant.readings(300), np.random.default_rng(0).normal(0, 9, 300) % 360])
    fitted = fit_model(plant.monitor(), [plant.samples(values, 0, (*plant.CHANNELS, "Wa"))])
    assert "If these are degrees that wrap, list them under `angles`: Wa." in fitted.report.lines
