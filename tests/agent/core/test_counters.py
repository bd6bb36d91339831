import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnominal_agent import kinds
from offnominal_agent.core.counters import CounterFalls
from offnominal_training.kinds.sensors.schema_inference import infer_layout
from tests.support import plant
from tests.support.models import fit_model, run_model

NAN = np.nan


def dips(totals):
    totals[40::80] = totals[39:-1:80] - 0.01


def frequent_dips(totals):
    totals[5::10] = totals[4:-1:10] - 0.01


def reset(totals):
    totals[100:] -= totals[100]


def signed_roll_over(totals):
    totals[100:] -= 65_536


def stray_zeros(totals):
    totals[70], totals[130:134] = 0, 0


GLITCHES = [dips, frequent_dips, reset, signed_roll_over, stray_zeros]


def metered(count, seed, glitch, name="energy_kwh"):
    totals = 5000 * (1 + seed) + np.cumsum(np.random.default_rng(seed).normal(0.12, 0.01, count))
    glitch(totals)
    values = np.column_stack([plant.readings(count, seed), totals])
    return plant.samples(values, 90_000 * seed, (*plant.CHANNELS, name))


def doubted(totals, cuts=()):
    falls, column = CounterFalls.start(np.array([NAN])), np.array(totals, float)[:, None]
    return np.flatnonzero(np.vstack([falls.doubted(part) for part in np.split(column, cuts)])).tolist()


@pytest.mark.parametrize(
    ("totals", "expected"),
    [
        ([50, 51, 50.9, 53, 54], [2, 3]),
        ([50, 51, 0, 1, 2], [2]),
        ([50, 51, NAN, 0, 0, 55, 56], [3, 4, 5]),
        ([50, 51, 30, 31, 32, 55, 56], [2, 5]),
        ([50, 51, 51, 51, 51, 0, 0, 0, 1], [5]),
        ([50, 51, *[0] * 12], list(range(2, 10))),
    ],
    ids=["dip", "reset", "stray zero", "offset", "reset at rest", "stop"],
)
def test_only_a_fall_and_what_takes_it_back_have_no_rate(totals, expected):
    assert doubted(totals) == expected


@given(st.lists(st.tuples(st.sampled_from([0, 5, 6, 9, NAN]), st.integers(1, 12)), min_size=1, max_size=8))
def test_it_does_not_matter_how_the_steps_are_cut_into_batches(runs):
    totals = [total for total, length in runs for _ in range(length)]
    assert doubted(totals, range(len(totals))) == doubted(totals)


@pytest.mark.parametrize("name", ["energy_kwh", "tag7"])
@pytest.mark.parametrize("glitch", GLITCHES)
def test_a_glitch_in_history_does_not_hide_a_counter(glitch, name):
    assert infer_layout(kinds.of(plant.monitor()), metered(600, 0, glitch, name), []).counters == (name,)


def test_a_reading_with_a_counters_name_that_comes_down_step_by_step_is_no_counter():
    def charging(totals):
        totals[:] = np.interp(np.arange(len(totals)) % 100, [0, 90, 100], [5, 50, 5])

    assert infer_layout(kinds.of(plant.monitor()), metered(600, 0, charging), []).counters == ()


def test_glitches_neither_blunt_the_model_nor_raise_an_episode():
    def faster(totals):
        totals[100:] += 0.1 * np.arange(100)

    monitor = plant.monitor()
    fitted = fit_model(monitor, [metered(900, 0, stray_zeros)])
    for glitch in GLITCHES:
        assert not run_model(monitor, fitted, [metered(200, 1, glitch)]).episodes, glitch.__name__
    [episode] = run_model(monitor, fitted, [metered(200, 1, faster)]).episodes
    assert (episode.verdict, episode.drivers[0].channel) == ("anomaly", "energy_kwh")
