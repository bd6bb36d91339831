import os
import subprocess
import sys
import tracemalloc

import cvxpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_iris

from offnominal_detectors import DSHDD, SVDD, OneClassSVM


@st.composite
def tables(draw):
    random = np.random.default_rng(draw(st.integers(0, 999)))
    X = random.normal(size=(draw(st.integers(12, 60)), draw(st.integers(1, 5))))
    # Rounding makes duplicates, and so a singular kernel matrix.
    return X.round() if draw(st.booleans()) else X


kernels = st.fixed_dictionaries(
    {"kernel": st.sampled_from(["gaussian", "linear"]), "sigma": st.floats(0.3, 5), "scale": st.none()}
)
papers = st.fixed_dictionaries(
    {"C": st.floats(0.17, 0.8), "delta": st.floats(1.1, 15), "k": st.floats(-1, 0.9)}
)


def kernel_matrix(model, X):
    if model.kernel == "linear":
        return X @ X.T
    return np.exp(-cdist(X, X, "sqeuclidean") / 2 / model.sigma**2)


def all_alphas(model, X):
    alpha = np.zeros(len(X))
    alpha[model.support_] = model.alpha_
    return alpha


def assert_five_cases(model, X):
    K, alpha = kernel_matrix(model, X), all_alphas(model, X)
    distance = K.diagonal() - K @ alpha + alpha @ K @ alpha / 4
    inner, outer, C, top = model.inner_radius_**2, model.outer_radius_**2, model.C, model.delta * model.C
    near = 1e-4 * K.diagonal().mean()
    assert alpha.sum() == pytest.approx(2)
    assert alpha.max() <= top + 1e-9
    assert np.maximum(alpha - C, 0).sum() <= 1 - model.k + 1e-9
    # Together, these four put each of the five cases where it belongs.
    assert (distance[alpha < C - 1e-9] <= inner + near).all()
    assert (distance[alpha > 1e-9] >= inner - near).all()
    assert (distance[alpha < top - 1e-9] <= outer + near).all()
    assert (distance[alpha > C + 1e-9] >= outer - near).all()


@pytest.mark.parametrize("solver", ["smo", "cvxpy"])
@pytest.mark.parametrize(
    ("delta", "k", "expected"),
    [
        (5, 0, (1.052260, 0.481847, 0.531321)),
        (5, 0.5, (1.017055, 0.447224, 0.539160)),
        (5, -0.5, (1.069039, 0.514374, 0.529742)),
        (1.5, 0, (0.997182, 0.449452, 0.449452)),
    ],
)
def test_iris_gives_the_reference_objective_and_radii(solver, delta, k, expected):
    model = DSHDD(C=0.05, delta=delta, k=k, sigma=2, scale=None, solver=solver).fit(load_iris().data[:100])
    found = model.objective_, model.inner_radius_**2, model.outer_radius_**2
    assert found == pytest.approx(expected, abs=1e-6)


@given(tables(), kernels, papers)
def test_dshdd_reaches_the_optimum_of_the_unsplit_dual(X, kernel, paper):
    model = DSHDD(**kernel, **paper).fit(X)
    K, alpha = kernel_matrix(model, X), cvxpy.Variable(len(X), nonneg=True)
    gain = K.diagonal() @ alpha - cvxpy.quad_form(alpha, cvxpy.psd_wrap(K)) / 2
    excess = cvxpy.sum(cvxpy.pos(alpha - model.C))
    rules = [cvxpy.sum(alpha) == 2, alpha <= model.delta * model.C, excess <= 1 - model.k]
    best = cvxpy.Problem(cvxpy.Maximize(gain), rules).solve(solver=cvxpy.CLARABEL)
    assert model.objective_ == pytest.approx(best, rel=1e-5)


@given(tables(), kernels, st.floats(0.02, 1), st.sampled_from([OneClassSVM, SVDD]))
def test_one_boundary_methods_match_cvxpy(X, kernel, nu, kind):
    model = kind(nu=nu, **kernel).fit(X + 5)
    reference = clone(model).set_params(solver="cvxpy").fit(X + 5)
    assert model.objective_ == pytest.approx(reference.objective_, rel=1e-5)


@given(tables(), kernels, papers)
def test_each_alpha_puts_its_row_in_the_right_region(X, kernel, paper):
    assert_five_cases(DSHDD(**kernel, **paper).fit(X), X)


@pytest.mark.parametrize("sigma", [0.3, 2])
def test_five_cases_hold_over_many_working_sets_with_far_rows_among_them(sigma):
    X = np.random.default_rng(0).standard_t(2, size=(2600, 4))
    assert_five_cases(DSHDD(C=0.002, delta=6, k=0.2, sigma=sigma, scale=None).fit(X), X)


@given(st.integers(0, 99), st.sampled_from([40, 700]), st.floats(0.03, 0.9), kernels)
def test_one_class_svm_gives_libsvms_decision_function(seed, count, nu, kernel):
    X, new = np.split(np.random.default_rng(seed).normal(5, 1, size=(count + 100, 3)), [count])
    ours = OneClassSVM(nu=nu, **kernel).fit(X)
    name = {"gaussian": "rbf", "linear": "linear"}[ours.kernel]
    theirs = svm.OneClassSVM(nu=nu, kernel=name, gamma=0.5 / ours.sigma**2, tol=1e-7).fit(X)
    expected = pytest.approx(theirs.decision_function(new), rel=1e-4, abs=1e-3 * theirs.offset_[0])
    assert ours.decision_function(new) == expected


def test_large_fit_computes_and_holds_a_small_part_of_the_kernel_matrix():
    X = np.random.default_rng(0).normal(size=(30_000, 8))
    model = DSHDD(sigma=2, review_rate=0.02).fit(X[:600])  # Keeps compiling out of the count.
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.n_kernel_evaluations_ < 3 * len(model.support_) * len(X) < len(X) ** 2 / 8
    assert peak < 100e6


def test_solver_works_where_numba_has_nowhere_to_cache():
    # Leaves numba only its locator for notebooks, which finds no folder, as in a read-only install.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    script = """
import numpy as np
from offnominal_detectors.kernel.smo import descend
shares = np.array([[1.0, 0.0]])
descend(np.eye(2), np.array([1.0, 0.0]), shares, np.ones(1), 1e-9, 10)
print(shares.tolist(), descend.stats.cache_path)
"""
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.strip() == "[[0.5, 0.5]] None"


@pytest.mark.parametrize("sigma", [1, 300])
def test_solver_matches_cvxpy_on_enough_rows_for_single_precision(sigma):
    X = np.random.default_rng(0).normal(size=(510, 4))
    model = DSHDD(C=0.01, delta=6, sigma=sigma, scale=None).fit(X)
    reference = clone(model).set_params(solver="cvxpy").fit(X)
    assert model.objective_ == pytest.approx(reference.objective_, rel=1e-5)
    assert (model.verdict(1.3 * X) == reference.verdict(1.3 * X)).mean() > 0.995


@pytest.mark.filterwarnings("error")
def test_tolerance_finer_than_rounding_ends_soon_on_duplicate_rows():
    X = (np.random.default_rng(0).random((900, 12)) < 0.1).astype(float)
    model = OneClassSVM(sigma=1, nu=0.3, tol=1e-12).fit(X)
    assert model.n_kernel_evaluations_ < 30 * len(X) ** 2
    assert model.objective_ == pytest.approx(OneClassSVM(sigma=1, nu=0.3).fit(X).objective_, rel=1e-5)
