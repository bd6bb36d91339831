import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from offnominal_agent.errors import UserError
from offnominal_detectors import registry
from offnominal_detectors.contract import Detector, Scorer, State, silent
from offnominal_detectors.ensemble import MaxEnsemble
from offnominal_training.calibration.calibrate import Budget, calibrate, needed

WEEKLY = Budget(1 / 604_800, 5 / 86_400, episodes=True)
SHARES = Budget(0.01, 0.05, episodes=False)
RAPP = {"rapp": {"steps": 30}}


class Reading(Detector, Scorer):
    """Scores by one element of the input, times `gain`. With `memory`, whatever it was fitted on scores 0."""

    inputs = ("vectors", "windows", "frames")

    def __init__(self, state=None):
        self.state = state
        self.fits = 0

    def fit(self, X, options, progress=silent):
        self.fits += 1
        return State(dict(options), {"known": np.unique(X) if options.get("memory") else np.zeros(0)})

    def load(self, state, device="auto"):
        return Reading(state)

    def score(self, X):
        rows = X.reshape(len(X), -1).astype(float)
        new = ~np.isin(rows, self.state.arrays["known"]).any(axis=1)
        return rows[:, self.state.settings.get("at", -1)] * self.state.settings.get("gain", 1) * new


@pytest.fixture(autouse=True, scope="module")
def reading():
    detector, find = Reading(), registry.find
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "find", lambda name: detector if name.startswith("reading") else find(name))
        yield detector


def windows(rows, steps=32):
    return sliding_window_view(rows, steps, axis=0).transpose(0, 2, 1)


def run(X, budget, detectors=None, **more):
    inputs = "frames" if X.dtype == np.uint8 else "vectors" if X.ndim == 2 else "windows"
    return calibrate(detectors or {"reading": {}}, inputs, X, np.arange(len(X)), budget, **more)


def noise(rows, channels=1, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, channels))


@pytest.mark.parametrize("shape", [windows, np.asarray])
def test_a_one_percent_budget_flags_about_one_percent_of_later_normal_data(shape):
    rows = noise(9000, 4)
    found = run(shape(rows[:5000]), SHARES, RAPP)
    scores = MaxEnsemble(found.members).score(shape(rows[5000:]))
    assert 0.004 < (scores > found.limits.alarm).mean() < 0.02
    assert 0.04 < (scores > found.limits.review).mean() < 0.09
    assert found.suspect == []


def test_limits_come_from_windows_that_share_no_row_with_the_fitted_ones():
    found = run(
        windows(1 + np.random.default_rng(0).random((400, 1))),
        Budget(0.5, 0.49, False),
        {"reading": {"memory": True}},
    )
    assert found.limits.review > 1


def test_short_history_is_extrapolated_with_a_margin_and_says_what_it_shows():
    found = run(noise(600) ** 2, WEEKLY)
    assert 23 < found.limits.alarm < 100, "one squared normal in 604,800 passes 23"
    assert found.supported == 3 / 600


def test_long_history_meets_an_episode_budget_without_going_deaf():
    limit = run(noise(300_000), Budget(1e-4, 1e-3, True)).limits.alarm
    assert 10 < (noise(1_000_000, seed=1) > limit).sum() < 130


def test_slow_monitor_is_not_left_in_one_endless_review():
    limits = run(noise(5000), Budget(1 / 168, 5 / 24, True)).limits
    assert (noise(5000, seed=1) > limits.review).mean() < 0.01


@pytest.mark.parametrize("budget", [WEEKLY, SHARES])
@given(
    values=st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=5),
    count=st.integers(40, 400),
)
def test_tied_and_negative_scores_give_finite_ordered_limits(budget, values, count):
    scores = np.random.default_rng(0).choice(values, (count, 1))
    limits = run(scores, budget).limits
    assert np.isfinite([limits.review, limits.alarm]).all()
    assert limits.review < limits.alarm


def test_a_score_that_never_varies_stays_normal_in_float32():
    assert run(np.full((100, 1), 0.1), WEEKLY).limits.review > float(np.float32(0.1))


def test_bad_stretches_are_named_and_do_not_dull_the_monitor():
    rows = noise(3000, 4)
    clean = run(windows(rows), WEEKLY, RAPP)
    spoiled = rows.copy()
    for start in (300, 1450, 2700):
        spoiled[start : start + 80, 1] += 15
    found = run(windows(spoiled), WEEKLY, RAPP)
    assert found.suspect == [(start - 31, start + 48) for start in (300, 1450, 2700)]
    assert found.limits.alarm < 1.5 * clean.limits.alarm
    assert MaxEnsemble(found.members).score(windows(rows[:200] + np.eye(4)[1] * 4)).min() > found.limits.alarm


def test_a_broken_relation_within_each_channels_range_is_named_too():
    rows = noise(2000) + 0.05 * noise(2000, 3, seed=1)
    rows[900:960, 0] *= -1
    [(first, last)] = run(windows(rows), WEEKLY, RAPP).suspect
    assert 900 <= first + 31 < 905
    assert 955 < last + 31 < 960 + 32


def test_what_keeps_happening_is_normal():
    rows = noise(6000)
    rows[::300] = 30
    found = run(rows, WEEKLY)
    assert found.suspect == []
    assert found.limits.alarm > 30


def test_inputs_that_are_not_usable_are_never_read():
    rows = noise(900, 2)
    rows[400:410] = np.nan
    X = windows(rows)
    usable = np.flatnonzero(np.isfinite(X).all(axis=(1, 2)))
    found = calibrate(RAPP, "windows", X, usable, WEEKLY)
    assert found.held_out == len(usable)
    assert np.isfinite(found.limits.alarm)


def test_detectors_on_different_scales_share_the_budget():
    detectors = {"reading": {"at": 0}, "reading too": {"at": 1, "gain": 1000}}
    found = run(noise(5000, 2), SHARES, detectors)
    panel = MaxEnsemble(found.members)
    assert (panel.score(np.array([[4.0, 0], [0, 4.0]])) > found.limits.alarm).all()
    assert 0.005 < (panel.score(noise(5000, 2, seed=1)) > found.limits.alarm).mean() < 0.02


def test_one_detector_keeps_its_own_scale():
    [member] = run(noise(100) + 7, SHARES).members
    assert (member.centre, member.spread) == (0, 1)


def test_every_frame_is_fitted_and_every_frame_is_held_out(reading):
    frames = (100 + 10 * noise(200, 4)).astype(np.uint8).reshape(200, 2, 2)
    found = run(frames, Budget(0.005, 0.05, False))
    assert (found.fitted, found.held_out) == (200, 200)
    assert 110 < found.limits.review < found.limits.alarm < 145


def test_too_little_history_is_refused_with_the_number_needed():
    with pytest.raises(UserError, match=f"gives 3 usable vectors, and at least {needed('vectors', 1)}"):
        run(noise(3), SHARES)


def test_the_least_history_is_enough():
    X = windows(noise(needed("windows", 32) + 31, 8))
    assert np.isfinite(run(X, WEEKLY, RAPP).limits.alarm)


def test_a_detectors_refusal_reaches_the_user():
    with pytest.raises(UserError, match='no option "epochs"'):
        run(noise(100), SHARES, {"rapp": {"epochs": 1}})


def test_progress_only_rises_and_ends_at_one():
    shares = []
    run(windows(noise(400, 2)), WEEKLY, RAPP, progress=shares.append)
    assert shares == pytest.approx(sorted(shares))
    assert len(set(shares)) > 5
    assert shares[-1] == 1


def test_long_history_is_never_copied_whole():
    X = windows(noise(300_000, 4))
    tracemalloc.start()
    run(X, SHARES)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3
