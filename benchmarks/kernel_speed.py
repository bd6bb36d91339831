"""The kernel solver beside libsvm and cvxpy, at equal kernel and tolerance, on one core. Simulated rows."""

import argparse
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from sklearn import svm
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from benchmarks.report import table, timed
from offnominal_detectors import DSHDD, OneClassSVM

TOL = 1e-3
# (rows, features, nu). libsvm alone would take ten minutes for nu = 0.5 at 100,000 rows.
PROBLEMS = [
    *((rows, features, nu) for rows in (2000, 10_000) for features in (8, 32, 128) for nu in (0.05, 0.5)),
    (100_000, 8, 0.05),
    (100_000, 128, 0.05),
]


def simulated(rows, features, seed=0):
    """Four operating modes, with about unit variance in all."""
    modes = np.random.default_rng(0).normal(0, 0.6, (4, features))
    random = np.random.default_rng([1, seed])
    return modes[random.integers(4, size=rows)] + random.normal(0, 0.8, (rows, features))


def usual_kernel(features):
    """scikit-learn's gamma = 1/features."""
    return {"sigma": (features / 2) ** 0.5, "scale": None}


def best_seconds(work):
    """The least CPU time of up to five calls, or of as many as start within a second."""
    seconds = []
    while len(seconds) < 5 and sum(seconds) < 1:
        seconds.append(timed(work)[1])
    return min(seconds)


def against_libsvm(rows, features, nu):
    X, new = simulated(rows, features), simulated(min(rows, 5000), features, seed=1)
    ours = OneClassSVM(nu=nu, tol=TOL, **usual_kernel(features))
    theirs = svm.OneClassSVM(nu=nu, tol=TOL, gamma=1 / features)
    our_fit, their_fit = (best_seconds(partial(model.fit, X)) for model in (ours, theirs))
    our_score, their_score = (best_seconds(partial(model.decision_function, new)) for model in (ours, theirs))
    same = (ours.predict(new[:1000]) == theirs.predict(new[:1000])).mean()
    ratios = their_fit / our_fit, their_score / our_score
    bars = "2, 10" if rows >= 10_000 else "1, 1"
    return [f"{rows:,}", features, nu, our_fit, their_fit, *ratios, bars, f"{same:.1%}"]


def against_cvxpy(rows, features, width):
    X = simulated(rows, features)
    ours = DSHDD(**usual_kernel(features)) if width == "usual" else DSHDD()
    theirs = clone(ours).set_params(solver="cvxpy")
    our_fit, their_fit = best_seconds(partial(ours.fit, X)), timed(partial(theirs.fit, X))[1]
    apart = abs(ours.objective_ / theirs.objective_ - 1)
    return [f"{rows:,}", features, width, our_fit, their_fit, their_fit / our_fit, apart]


def large_fit(rows, features, width):
    X = simulated(rows, features)
    model = DSHDD(**usual_kernel(features)) if width == "usual" else DSHDD()
    with threadpool_limits(1):
        seconds = timed(partial(model.fit, X))[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return [f"{rows:,}", features, width, len(model.support_), seconds, peak]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    problems, small, large = ([(600, 8, 0.05)], 150, 600) if quick else (PROBLEMS, 2000, 100_000)

    # First, and each in a process of its own: a child inherits its parent's peak.
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        rows = list(pool.map(partial(large_fit, large, 128), ("usual", "automatic")))
    header = ["rows", "features", "width", "support vectors", "fit, s", "peak GiB (bar 2)"]
    table("DSHDD on a long history", header, rows)

    # Compiling and importing are no part of a fit.
    DSHDD(sigma=2).fit(simulated(600, 8))
    DSHDD(solver="cvxpy").fit(simulated(50, 8))
    with threadpool_limits(1):
        header = ["rows", "features", "nu", "fit, s", "libsvm, s", "fit, ×", "score, ×", "bars", "same side"]
        table("One-class SVM beside scikit-learn's", header, [against_libsvm(*each) for each in problems])
        header = ["rows", "features", "width", "fit, s", "cvxpy, s", "× (bar 100)", "objectives apart"]
        cases = ((8, "usual"), (128, "usual"), (8, "automatic"))
        table("DSHDD beside cvxpy", header, [against_cvxpy(small, *case) for case in cases])


if __name__ == "__main__":
    main()
