import doctest

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from offnominal_detectors import DSHDD, SVDD, OneClassSVM
from offnominal_detectors.kernel import estimator, neighbours

KINDS = [OneClassSVM, SVDD, DSHDD]


def normal(count, features=4, seed=0):
    return np.random.default_rng(seed).normal(size=(count, features))


@parametrize_with_checks([kind() for kind in KINDS])
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


def test_docstring_examples_run():
    assert doctest.testmod(estimator) == (0, 6)


@pytest.mark.parametrize("sigma", [None, 0.7, 3])
@pytest.mark.parametrize("features", [2, 30])
def test_rates_hold_on_training_rows_and_on_new_ones(sigma, features):
    X = normal(1200, features)
    model = DSHDD(review_rate=0.1, alarm_rate=0.03, sigma=sigma).fit(X)
    for rows in (X, normal(4000, features, seed=1)):
        verdicts = model.verdict(rows)
        assert (verdicts == "review").mean() == pytest.approx(0.1, abs=0.03)
        assert (verdicts == "anomaly").mean() == pytest.approx(0.03, abs=0.015)
        assert ((model.predict(rows) == -1) == (verdicts == "anomaly")).all()


def test_no_review_rate_leaves_no_reject_region():
    model = DSHDD(review_rate=0, alarm_rate=0.1).fit(normal(300))
    assert set(model.verdict(normal(500, seed=1))) == {"normal", "anomaly"}


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
def test_verdicts_follow_the_distance_from_the_centre(kernel):
    X, new = normal(200, 2), 1.5 * normal(500, 2, seed=1)
    model = DSHDD(C=0.02, delta=8, kernel=kernel, sigma=2, scale=None).fit(X)

    def gram(a, b):
        return a @ b.T if kernel == "linear" else np.exp(-((a[:, None] - b) ** 2).sum(axis=2) / 8)

    support, beta = X[model.support_], model.alpha_ / 2
    squared = gram(new, new).diagonal() - 2 * gram(new, support) @ beta + beta @ gram(support, support) @ beta
    region = np.searchsorted([model.inner_radius_, model.outer_radius_], np.sqrt(squared))
    assert set(region) == {0, 1, 2}
    assert (model.verdict(new) == np.array(["normal", "review", "anomaly"])[region]).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sigma", [None, 1])
def test_far_rows_still_rank(kind, sigma):
    model = kind(sigma=sigma, scale=None).fit(normal(600))
    far = np.outer([5, 10, 50, 1e3, 1e6, 1e12, 1e308], np.ones(4))
    scores = model.decision_function(far)
    assert np.isfinite(scores).all()
    assert (np.diff(scores) < 0).all()


@pytest.mark.parametrize("scale", [None, "standard"])
def test_large_offset_costs_no_precision(scale):
    X, new = normal(800), 2 * normal(100, seed=1)
    near = SVDD(sigma=1, scale=scale).fit(X).anomaly_score(new)
    assert SVDD(sigma=1, scale=scale).fit(X + 1e9).anomaly_score(new + 1e9) == pytest.approx(near, abs=1e-3)


def test_modes_far_apart_cost_no_precision():
    X, new = normal(800), normal(100, seed=1)
    X[::2] += 1e4
    model = SVDD(sigma=1, scale=None).fit(X)
    exact = np.exp(-((new[:, None] - X[model.support_]) ** 2).sum(axis=2) / 2) @ model.alpha_
    assert model.anomaly_score(new) == pytest.approx(-np.log(exact), abs=1e-5)


@pytest.mark.parametrize("value", [0.0, 0.1, 230.0])
def test_constant_feature_stands_out_when_it_moves_but_not_for_rounding(value):
    model = DSHDD().fit(np.column_stack([normal(300), np.full(300, value)]))
    moves = np.array([0, 1e-6, 0.02]) * (value or 1)
    rows = np.column_stack([np.zeros((3, 4)), value + moves])
    assert model.verdict(rows).tolist() == ["normal", "normal", "anomaly"]


@pytest.mark.parametrize("wild", [-9999, 3e38, 1e300])
def test_wild_values_in_history_do_not_blind_their_feature(wild):
    X = normal(700)
    X[:3, 0] = wild
    assert DSHDD().fit(X).verdict([[0, 0, 0, 0], [8, 0, 0, 0]]).tolist() == ["normal", "anomaly"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sigma", [None, 0.5])
def test_a_few_rows_repeated_are_all_normal_and_others_are_not(kind, sigma):
    states = np.array([[0.0, 0], [0, 1], [1, 0]])
    model = kind(sigma=sigma).fit(np.tile(states, (300, 1)))
    assert model.predict([*states, [1, 1]]).tolist() == [1, 1, 1, -1]


def test_long_history_keeps_its_rare_state_in_a_bounded_model(monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_ROWS", 400)
    X = normal(20_000)
    X[:6] = 9 + X[:6] / 20
    model = DSHDD().fit(X)
    assert len(model.support_) <= 400
    assert model.verdict(np.full((1, 4), 9.0)) == "normal"
    assert (model.predict(normal(5000, seed=1)) == -1).mean() == pytest.approx(0.01, abs=0.006)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVDD(C=0.001), "infeasible for 50 rows: raise it to at least 0.02"),
        (DSHDD(C=0.01, delta=5), "at least 0.02"),
        (DSHDD(C=0.02, delta=1.6), "at least 0.025"),
        (DSHDD(delta=1), "delta cannot be 1. .* > 1"),
        (DSHDD(k=1), "k cannot be 1. .* < 1"),
        (DSHDD(k=-1), "no inner sphere"),
        (DSHDD(review_rate=0.6, alarm_rate=0.4), "no row normal"),
        (OneClassSVM(nu=0), "nu cannot be 0. .* > 0"),
        (OneClassSVM(kernel="linear"), "surround it"),
        (SVDD(sigma=float("nan")), "sigma cannot be"),
        (SVDD(sigma="wide"), "sigma cannot be"),
        (SVDD(kernel="rbf"), "kernel cannot be 'rbf'. Use one of: 'gaussian', 'linear'"),
    ],
)
def test_unusable_parameters_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(normal(50))


def test_unusable_rows_are_refused():
    X = normal(50)
    with pytest.raises(ValueError, match="rows are the same"):
        DSHDD().fit(np.ones((50, 3)))
    with pytest.raises(ValueError, match="only by rounding"):
        DSHDD().fit([[0.3], [0.1 + 0.2]] * 10)
    with pytest.raises(ValueError, match="3 features"):
        DSHDD().fit(X).verdict(X[:, :3])
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match="feature 2 of row 7 is NaN"):
        DSHDD().fit(X)
