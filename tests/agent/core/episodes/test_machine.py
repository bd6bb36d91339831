"""No episode hides another, and each says what happened. The readings are simulated."""

from functools import cache

import numpy as np
import pytest

from offnominal_agent.core.samples import SECOND
from tests.support import plant
from tests.support.models import fit_model, run_model
from tests.support.recording import running
from tests.support.seasons import Watch, leader

START = 5000


@cache
def model(detector="rapp"):
    return fit_model(plant.monitor(detector=detector), [running(3000)])


def episodes(count, *changes, detector="rapp"):
    found = run_model(
        plant.monitor(detector=detector), model(detector), [running(count, START, *changes)]
    ).episodes
    return [each for each in found if each.verdict != "review"]


def second(time):
    return time // SECOND - plant.START - START


@pytest.mark.parametrize("detector", ["rapp", "svdd"])
@pytest.mark.parametrize("probe", [3, 300])
def test_other_channels_raise_an_alarm_of_their_own_and_each_ends_by_itself(detector, probe):
    changes = (100, 1500, "temperature", probe), (500, 700, "flow", -8), (1000, 1100, "flow", -8)
    found = episodes(1800, *changes, detector=detector)
    assert [(leader(each), second(each.started), second(each.ended), each.open) for each in found] == [
        ("temperature", 100, 1499, False),
        ("flow", 500, 699, False),
        ("flow", 1000, 1099, False),
    ]


def test_far_worse_score_on_the_same_channel_is_a_new_alarm():
    first, worse = episodes(900, (100, 900, "temperature", 2), (500, 900, "temperature", 20))
    assert (first.open, worse.open, second(worse.started), second(worse.alarmed)) == (False, True, 500, 502)
    assert first.drivers[0].actual < 64 and worse.drivers[0].actual > 80


def test_fault_that_grows_steadily_and_ends_at_once_is_one_alarm():
    [episode] = episodes(2400, (100, 2100, "temperature", np.linspace(0, 20, 2000)))
    assert second(episode.ended) == 2099


def test_labelled_alarm_that_has_since_grown_far_worse_is_raised_again():
    samples = running(2400, START, (100, 2400, "temperature", np.linspace(1.5, 20, 2300)))
    watch = Watch(model()).feed(samples.take(slice(300)))
    watch.label(watch.alarms[0], "fault").feed(samples.take(slice(300, None)))
    assert len(watch.alarms) > 1


@pytest.mark.parametrize("amount", [0.44, -0.44, -0.15])
@pytest.mark.parametrize("phase", [0, 150, 450])
def test_episode_quotes_the_largest_departure_and_the_faults_own_times(amount, phase):
    def rows(count, start):
        ph = (
            8.5
            + 0.2 * np.sin((np.arange(count) + start) / 100)
            + np.random.default_rng(start).normal(0, 0.002, count)
        )
        return np.column_stack([plant.readings(count, start), ph])

    channels, monitor = (*plant.CHANNELS, "pH"), plant.monitor(units={"ph": "pH units"})
    fitted, values = fit_model(monitor, [plant.samples(rows(3000, 0), 0, channels)]), rows(400, START + phase)
    before = values[199, -1]
    values[200:212, -1] += amount
    [episode] = run_model(monitor, fitted, [plant.samples(values, START, channels)]).episodes
    driver = episode.drivers[0]
    assert (driver.channel, driver.unit) == ("pH", "pH units")
    assert driver.actual == pytest.approx(before + amount, abs=0.04)
    assert driver.expected == pytest.approx(before, abs=0.03)
    assert [second(each) for each in (episode.started, episode.raised, episode.ended)] == [200, 202, 211]


@pytest.mark.parametrize("stuck_after", [30, 500])
def test_stuck_sensor_is_dated_from_when_it_stuck_and_is_drawn(stuck_after):
    fitted = fit_model(plant.monitor(), [running(1000)])
    fitted.layout.stuck_after[3] = stuck_after
    samples = running(1200, START)
    samples.values[200:1000, 3] = 60.01
    [episode] = run_model(plant.monitor(), fitted, [samples]).episodes
    assert [second(each) for each in (episode.started, episode.raised, episode.ended)] == [
        200,
        200 + stuck_after,
        999,
    ]
    during = episode.evidence.times >= episode.started
    assert set(episode.evidence.actual[during, 0]) == {60.01}
    assert episode.evidence.times[during][[0, -1]].tolist() == [episode.started, episode.ended]
