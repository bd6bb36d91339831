"""A few rows can span a huge grid. Fitting and scoring them takes bounded memory."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from offnominal_agent import kinds
from offnominal_agent.config import Duration
from offnominal_agent.core.samples import ABSENT, HOUR, SECOND, Samples
from offnominal_agent.errors import UserError
from offnominal_agent.files import memory
from offnominal_training.data import subsample
from offnominal_training.kinds.sensors import files
from offnominal_training.kinds.sensors.schema_inference import infer_layout
from tests.support import plant
from tests.support.models import fit_model, run_model, score_rows

QUICK = {"steps": 5}


def sent_on_change(hours):
    """Three tags every few minutes, and one in an hourly burst of readings that are 100 ms apart."""
    chance = np.random.default_rng(0)
    tags = [np.cumsum(chance.integers(100 * SECOND, 500 * SECOND, 12 * hours)) for _ in range(3)]
    tags.append((np.arange(hours)[:, None] * HOUR + np.arange(100) * SECOND // 10).ravel())
    times = plant.START * SECOND + np.concatenate(tags)
    values = np.full((len(times), 4), ABSENT)
    values[np.arange(len(times)), np.repeat(range(4), list(map(len, tags)))] = chance.normal(size=len(times))
    return Samples.of(plant.CHANNELS, times, values).take(np.argsort(times))


def period_of(samples):
    notes = []
    return infer_layout(kinds.of(plant.monitor()), samples, notes).period, " ".join(notes)


def test_bursts_of_one_tag_do_not_set_the_pace_for_a_month():
    period, notes = period_of(sent_on_change(720))
    assert 2 * SECOND < period < 3 * SECOND
    assert "Set `period`" in notes


def test_a_short_history_keeps_the_pace_of_its_bursts():
    assert period_of(sent_on_change(12)) == (SECOND // 10, "")


def test_a_fit_on_a_fine_grid_keeps_steps_from_all_over_its_history(monkeypatch):
    monkeypatch.setattr(subsample, "MOST_ROWS", 20_000)
    samples = plant.samples(plant.readings(3000))
    monitor = plant.monitor(period=Duration(0.001), options=QUICK)
    fit_model(plant.monitor(options=QUICK), [samples])
    tracemalloc.start()
    report = fit_model(monitor, [samples]).report
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert report.steps <= 20_000
    assert report.last - report.first > 2700 * SECOND
    assert peak < 200e6


def test_a_period_that_makes_too_many_steps_is_refused_before_any_is_made():
    with pytest.raises(UserError, match="Set a longer `period`"):
        fit_model(plant.monitor(period=Duration(0.0001)), [plant.samples(plant.readings(30_000))])


@pytest.fixture(scope="module")
def on_a_grid():
    monitor, samples = plant.monitor(period=Duration(1), options=QUICK), sent_on_change(6)
    return (
        monitor,
        fit_model(monitor, [samples]),
        [samples.take(slice(at, at + 50)) for at in range(0, 800, 50)],
    )


def test_scoring_keeps_only_the_steps_that_rows_take(on_a_grid, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(files, "_next_to", lambda outcome, _: outcome)
        from_all = score_rows(*on_a_grid).steps
    monkeypatch.setattr(memory, "room", lambda: 200_000)
    from_few = score_rows(*on_a_grid).steps
    assert np.isfinite(from_all.scores).sum() > 500
    assert_array_equal(from_few.scores, from_all.scores)
    assert_array_equal(from_few.reasons, from_all.reasons)


def test_a_backtest_with_more_steps_than_memory_holds_is_refused(on_a_grid, monkeypatch):
    monkeypatch.setattr(memory, "room", lambda: 200_000)
    with pytest.raises(UserError, match="shorter history"):
        run_model(*on_a_grid)


def test_windows_too_large_for_the_machine_are_refused(monkeypatch):
    monkeypatch.setattr(memory, "room", lambda: 2 * 10**9)
    wide = plant.samples(np.random.default_rng(0).normal(size=(1500, 200)), channels=[*map(str, range(200))])
    with pytest.raises(UserError, match="Shorten `window`"):
        fit_model(plant.monitor(options={"window": 1024}), [wide])
