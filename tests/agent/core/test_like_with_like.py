"""Live data that is paced or rounded otherwise than its history, and data that is slow. All is simulated."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from offnominal_agent.config import Condition
from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.samples import ABSENT, SECOND, Samples
from tests.support import plant
from tests.support.models import fit_model, run_model, score_rows

MONITOR = plant.monitor()


def every(seconds, values, start=0, channels=plant.CHANNELS):
    return Samples.of(channels, (plant.START + start + seconds * np.arange(len(values))) * SECOND, values)


@cache
def of_means():
    return fit_model(MONITOR, [every(10, plant.readings(12_000).reshape(-1, 10, 4).mean(axis=1))])


def by_tag(samples):
    values = np.full((len(samples), 4, 4), ABSENT)
    values[:, range(4), range(4)] = samples.values
    return Samples.of(
        plant.CHANNELS, samples.times.repeat(4) + np.tile(np.arange(4) * 1000, len(samples)), values
    )


@pytest.mark.parametrize("form", [lambda rows: rows, by_tag])
def test_rows_each_second_are_scored_as_the_means_that_the_history_held(form):
    values = plant.readings(6000, seed=1)
    values[5000:5300, 3] += 1
    live = form(every(1, values, 20_000))
    run = run_model(MONITOR, of_means(), [live])
    assert len(run.steps.times) == pytest.approx(600, abs=2)
    [alarm] = [each for each in run.episodes if each.alarmed]
    assert alarm.drivers[0].channel == "temperature"
    assert alarm.started // SECOND - plant.START - 20_000 == pytest.approx(5000, abs=20)

    edges = [0, *np.unique(np.random.default_rng(0).integers(1, len(live), 400)), len(live)]
    cut = run_model(MONITOR, of_means(), [live.take(slice(*pair)) for pair in pairwise(edges)])
    np.testing.assert_allclose(cut.steps.scores, run.steps.scores, rtol=1e-5)


def test_source_may_quicken_and_slow_again_with_no_alarm():
    values = plant.readings(9000, seed=2)
    slow = values.reshape(-1, 10, 4).mean(axis=1)
    parts = [
        every(10, slow[:300], 20_000),
        every(1, values[3000:6000], 23_000),
        every(10, slow[600:], 26_000),
    ]
    run = run_model(MONITOR, of_means(), parts)
    assert not [each for each in run.episodes if each.alarmed]
    assert (run.steps.verdicts > 0).mean() > 0.9


def exact(count, seed):
    """The third channel is all but the sum of the first two, and the fourth is very smooth."""
    random = np.random.default_rng(seed)
    first, second = random.normal(5, 0.1, (2, count))
    smooth = 60 + 0.2 * np.sin(np.arange(count) / 15)
    return np.column_stack([first, second, first + second, smooth]) + random.normal(0, 1e-6, (count, 4))


@pytest.mark.parametrize("kind", ["series", "vectors"])
@pytest.mark.parametrize("sent_as", [float, np.float32])
def test_live_readings_with_fewer_digits_get_the_same_verdicts(kind, sent_as):
    monitor = plant.monitor(kind=kind)
    fitted = fit_model(monitor, [plant.samples(exact(3000, 0))])
    values = exact(1500, 1)
    values[1000:1100, 2] += 0.15
    fine, coarse = (
        score_rows(monitor, fitted, [plant.samples(each, 5000)]).steps.verdicts == Verdict.ANOMALY
        for each in (values, values.round(2).astype(sent_as))
    )
    assert coarse[:1000].sum() <= fine[:1000].sum() + 5
    assert coarse[1000:1100].all() and fine[1000:1100].all()


def test_reading_that_drops_to_a_round_number_is_not_put_down_to_rounding():
    fitted, values = fit_model(MONITOR, [plant.samples(plant.readings(1500))]), plant.readings(400, 1)
    values[200:, 0] = 0
    verdicts = score_rows(MONITOR, fitted, [plant.samples(values, 5000)]).steps.verdicts
    assert set(verdicts[200:]) == {Verdict.ANOMALY}


@pytest.mark.parametrize(("seconds", "run", "least"), [(600, 25, 0.95), (3600, 11, 0.9)])
def test_slow_data_with_many_stops_is_nearly_all_scored(seconds, run, least):
    def shifts(count, seed):
        values = plant.readings(count, seed)
        values[np.arange(count) % (run + 13) >= run, 2] = 0
        return values

    monitor = plant.monitor(run_when=Condition.parse("amps > 2"))
    fitted, values = fit_model(monitor, [every(seconds, shifts(1500, 0))]), shifts(800, 1)
    fault = 15 * (run + 13) + 4
    values[fault : fault + 4, 3] += 4
    later = score_rows(monitor, fitted, [every(seconds, values, 2000 * seconds)])
    assert (later.steps.verdicts[values[:, 2] > 2] > 0).mean() > least
    alarms = [
        (each.started // SECOND - plant.START) // seconds - 2000 for each in later.episodes if each.alarmed
    ]
    assert fault in alarms and len(alarms) <= 3


def test_first_steps_after_an_outage_raise_no_alarm_where_the_history_had_none():
    smooth = np.column_stack([np.sin(np.arange(3000) / each) for each in (5, 7, 11, 13)])
    values = smooth + np.random.default_rng(0).normal(0, 0.003, smooth.shape)
    fitted = fit_model(MONITOR, [every(180, values[:1500])])
    parts = [every(180, values[start : start + 30], start * 180) for start in range(1600, 2900, 100)]
    assert not [each for each in run_model(MONITOR, fitted, parts).episodes if each.alarmed]
