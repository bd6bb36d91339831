"""A simulated machine over weeks: alarms end, changes are told, and wear becomes an alarm."""

from itertools import pairwise

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import poisson

from offnominal_agent.core.limits import Verdict
from tests.support.seasons import DAY, HOUR, Machine, Watch, leader, model, row_of


def departure(episode):
    return episode.drivers[0].actual - episode.drivers[0].expected


def test_normal_weeks_keep_to_the_budget_and_show_no_change():
    watch = Watch().feed(Machine(42).samples())
    assert len(watch.alarms) <= poisson.ppf(0.95, 6)
    assert not watch.of("change")


@pytest.mark.parametrize("detector", ["rapp", "svdd", "ocsvm"])
def test_step_alarms_then_passes_to_a_change_and_hides_no_later_fault(detector):
    machine = Machine(12).add("vibration", 1, 2 * DAY).add("vibration", 1, 8 * DAY, 8 * DAY + HOUR)
    machine.add("level", -10, 10 * DAY, 10 * DAY + HOUR)
    watch = Watch(detector=detector, units={"vib*": "mm/s"}).feed(machine.samples())

    begun = {row_of(each.alarmed): each for each in watch.alarms}
    first, again, other = begun[2 * DAY], begun[8 * DAY], begun[10 * DAY]
    assert [leader(each) for each in (first, again, other)] == ["vibration", "vibration", "level"]
    assert row_of(first.ended) < 3 * DAY and not first.open
    assert departure(again) == pytest.approx(1, abs=0.25)
    [change] = watch.of("change")
    assert (change.open, change.verdict, change.alarmed) == (True, "review", None)
    assert row_of(change.started) == 2 * DAY
    assert change.raised <= first.ended + 1800e6
    assert departure(change) == pytest.approx(1, abs=0.05)
    assert change.summary.endswith("mm/s above its reference, and steady")
    assert Verdict.NORMAL not in watch.verdicts[2 * DAY :]


def test_change_ends_soon_after_the_readings_return_and_the_return_is_no_alarm():
    machine = Machine(12).add("level", 8, DAY).add("vibration", 1, 4 * DAY, 9 * DAY)
    watch = Watch().feed(machine.samples(0, 9 * DAY + 12 * HOUR))
    assert watch.open == [("change", "review", "level")]
    assert not [each for each in watch.alarms if row_of(each.alarmed) >= 9 * DAY]


def test_lasting_noise_passes_to_a_change_and_dulls_no_other_channel():
    machine = Machine(8).add("vibration", np.random.default_rng(0).normal(0, 0.5, 7 * DAY), DAY)
    watch = Watch().feed(machine.add("level", 6, 6 * DAY, 6 * DAY + HOUR).samples())
    assert [row_of(each.ended) < 2 * DAY for each in watch.alarms if leader(each) == "vibration"] == [True]
    later = [(leader(each), row_of(each.alarmed)) for each in watch.alarms if row_of(each.alarmed) > 2 * DAY]
    assert ("level", 6 * DAY) in later and len(later) <= 3
    assert watch.open == [("change", "review", "vibration")]


@pytest.mark.parametrize("every", [5 * HOUR, DAY])
def test_faults_that_keep_coming_are_all_caught(every):
    machine, starts = Machine(20), range(DAY, 20 * DAY, every)
    for start in starts:
        machine.add("pressure", 1, start, start + 6)
    assert set(starts) <= {row_of(each.alarmed) for each in Watch().feed(machine.samples()).alarms}


def test_daily_peak_just_over_the_limit_stops_alarming_unless_it_is_labelled_a_fault():
    machine, starts = Machine(12), range(HOUR, 12 * DAY, DAY)
    for start in starts:
        machine.values[start, -1] = 52.8
    late = []
    for label in (None, "fault"):
        watch = Watch().feed(machine.samples(0, HOUR + 2))
        watch.label(watch.alarms[0], label).feed(machine.samples(HOUR + 2))
        late.append(len({row_of(each.alarmed) for each in watch.alarms} & set(starts[6:])))
        assert (watch.pipeline.widening > 1.5) == (label is None)
    assert late == [0, 6]


@pytest.mark.parametrize("conditions", [(), ("load", "ambient")])
@pytest.mark.parametrize("per_day", [0.1, 0.25, 3])
def test_wear_is_a_change_and_then_an_alarm_that_stays(conditions, per_day):
    days = max(round(12 / per_day), 6)
    machine = Machine(3 + days).add("temp", per_day * np.arange(days * DAY) / DAY, 3 * DAY)
    watch = Watch(conditions=conditions).feed(machine.samples())
    [wear] = watch.of("change", alarms=True)
    assert wear.open and leader(wear) == "temp"
    assert row_of(wear.started) >= 2 * DAY
    # With no conditions, the load's lag leaves this channel a residual of 1.4 degrees.
    assert (row_of(wear.alarmed) / DAY - 3) * per_day < (4 if conditions else 15)
    assert wear.drivers[0].per_day == pytest.approx(per_day, rel=0.25)
    assert "rising" in wear.summary
    assert watch.verdicts[-1] == Verdict.ANOMALY


def test_wear_that_stops_growing_passes_back_to_a_change():
    machine = Machine(40).add("vibration", 0.05 * np.minimum(np.arange(38 * DAY) / DAY, 16), 2 * DAY)
    watch = Watch().feed(machine.samples())
    [wear] = watch.of("change", alarms=True)
    assert 18 * DAY < row_of(wear.ended) < 32 * DAY
    assert watch.open == [("change", "review", "vibration")]


def test_creep_that_ends_in_a_leap_is_wear_and_a_second_step_is_not():
    creep = Machine(24).add("vibration", 0.008 * np.arange(24 * DAY) / DAY, 0).add("vibration", 1, 22 * DAY)
    steps = Machine(24).add("vibration", 0.3, 11 * DAY).add("vibration", 1, 22 * DAY)
    assert Watch().feed(creep.samples()).open == [("change", "anomaly", "vibration")]
    assert Watch().feed(steps.samples()).open == [("change", "review", "vibration")]


def test_season_that_moves_most_channels_is_a_change_and_no_wear():
    machine, rise = Machine(40), np.arange(40 * DAY) / DAY / 3
    for channel, least_change in {
        "temp": 2,
        "level": 0.8,
        "vibration": 0.08,
        "pressure": 0.1,
        "amps": 0.17,
    }.items():
        machine.add(channel, least_change * rise, 0)
    watch = Watch().feed(machine.samples())
    assert watch.of("change") and not watch.of("change", alarms=True)


def test_lone_spikes_past_the_budget_go_to_review_and_two_rows_still_alarm():
    machine, starts = Machine(12), range(DAY, 10 * DAY, DAY // 2)
    for start in starts:
        machine.add("level", 40, start, start + 1)
    watch = Watch().feed(machine.add("level", 40, 11 * DAY, 11 * DAY + 3).samples())
    spikes = [each for each in watch.of("machine") if row_of(each.raised) in starts]
    assert [each.verdict for each in spikes[4:]] == ["review"] * (len(starts) - 4)
    assert spikes[0].verdict == "anomaly"
    assert 11 * DAY + 1 in [row_of(each.alarmed) for each in watch.alarms]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("wild", [1e9, 1e40, -1e308])
def test_wild_readings_leave_nothing_behind(wild):
    machine = Machine(5).add("flow", wild, DAY, DAY + 20).add("vibration", 1, 3 * DAY)
    assert Watch().feed(machine.samples()).open == [("change", "review", "vibration")]


def test_change_outlasts_a_dropout_of_its_channel():
    machine = Machine(6).add("flow", 5, DAY).add("flow", np.nan, 3 * DAY, 4 * DAY)
    watch = Watch().feed(machine.samples(0, 4 * DAY))
    assert ("change", "review", "flow") in watch.open
    watch.feed(machine.samples(4 * DAY))
    assert [row_of(each.alarmed) for each in watch.alarms if each.ended - each.started > 3600e6] == [DAY]


def test_daily_peaks_of_one_channel_hardly_dull_another():
    machine = Machine(12)
    for start in range(HOUR, 12 * DAY, DAY):
        machine.values[start, -1] = 54
    machine.values[11 * DAY + 100, -2] = 1.45
    watch = Watch().feed(machine.samples(0, 11 * DAY + 100))
    assert watch.pipeline.widening == 5
    watch.pipeline.state.adaptation.spikes.hours.clear()
    assert leader(watch.feed(machine.samples(11 * DAY + 100, 11 * DAY + 101)).alarms[-1]) == "vibration"


def test_new_model_keeps_what_has_been_seen_of_a_change():
    machine = Machine(8).add("vibration", 1, DAY)
    watch = Watch().feed(machine.samples(0, 5 * DAY))
    [change], alarms = watch.of("change"), len(watch.alarms)
    watch.model = model("svdd")
    watch.restart().feed(machine.samples(5 * DAY))
    assert [(each.id, each.open) for each in watch.of("change")] == [(change.id, True)]
    assert "vibration" not in map(leader, watch.alarms[alarms:])


def test_model_with_no_drift_as_the_release_made_them_adapts_to_nothing():
    watch = Watch(replace(model(), drift=None)).feed(Machine(4).add("vibration", 1, DAY).samples())
    assert watch.open == [("machine", "anomaly", "vibration")]
    assert set(watch.verdicts[DAY:]) == {Verdict.ANOMALY}


@pytest.mark.parametrize("seed", range(4))
def test_cuts_and_restarts_change_nothing_and_no_score_looks_ahead(seed):
    random, conditions = np.random.default_rng(seed), ("load", "ambient") * (seed % 2)
    machine = Machine(9, seed).add("vibration", 0.6 * np.arange(6 * DAY) / DAY, 3 * DAY)
    machine.add("amps", random.normal(0, 1, 3 * DAY), 2 * DAY, 5 * DAY).add("load", 60, DAY, DAY + 9)
    for channel in ("flow", "temp", "level", "level", "pressure"):
        start = random.integers(DAY, 8 * DAY)
        machine.add(channel, random.choice([-8, 8]), start, start + random.choice([3, 40, 400]))
    machine.values[random.random(machine.values.shape) < 0.002] = np.nan
    settings = {"conditions": conditions, "only_high": ("temp",)}
    whole, cut = Watch(**settings).feed(machine.samples()), Watch(**settings)
    edges = [0, *np.unique(random.integers(1, 9 * DAY, 150)), 9 * DAY]
    for first, last in pairwise(edges):
        cut.feed(machine.samples(first, last)).restart()

    def told(watch):
        return sorted(
            (
                each.raised,
                each.kind,
                each.summary,
                each.started,
                each.alarmed or 0,
                each.ended,
                each.open,
                each.steps,
            )
            for each in watch.found.values()
        )

    np.testing.assert_allclose(cut.scores, whole.scores, rtol=1e-4)
    assert cut.verdicts == whole.verdicts
    assert told(cut) == told(whole)
    assert whole.of("change", alarms=True) and len(whole.alarms) > 3
