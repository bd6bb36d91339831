"""Each detector's fit and score from Python, with its defaults, at two sizes. Simulated inputs, one core."""

import sys
from functools import partial

from numpy.lib.stride_tricks import sliding_window_view
from pyod.models.auto_encoder import AutoEncoder
from sklearn import svm

from benchmarks.peer_scripts import WINDOW, normal_rows
from benchmarks.report import table, timed
from offnominal_detectors import DSHDD, SVDD, GeoTrans, OneClassSVM, PatchMemory, RaPP
from offnominal_detectors.vision.simulated import brackets


def windows(count, seed):
    return sliding_window_view(normal_rows(count + WINDOW - 1, seed), WINDOW, axis=0).swapaxes(1, 2)


def flat_windows(count, seed):
    return windows(count, seed).reshape(count, -1)


def frames(count, seed):
    return brackets(count, 240, 320, seed)


# By name: the estimator, its inputs, and the usual count of them.
DETECTORS = {
    "RaPP": (RaPP, windows, 2000),
    "PyOD's AutoEncoder": (partial(AutoEncoder, verbose=0), flat_windows, 2000),
    "DSHDD": (DSHDD, normal_rows, 2000),
    "SVDD": (SVDD, normal_rows, 2000),
    "OneClassSVM": (OneClassSVM, normal_rows, 2000),
    "scikit-learn's OneClassSVM": (svm.OneClassSVM, normal_rows, 2000),
    "GeoTrans": (partial(GeoTrans, device="cpu"), frames, 50),
    "PatchMemory": (partial(PatchMemory, device="cpu"), frames, 50),
}


def measure(estimator, inputs, count):
    """CPU seconds to fit, and inputs scored a CPU-second."""
    model, new = estimator(), inputs(count, 1)
    fitting = timed(partial(model.fit, inputs(count, 0)))[1]
    model.decision_function(new[:2])
    return fitting, count / timed(partial(model.decision_function, new))[1]


def main():
    rows = []
    for name, (estimator, inputs, usual) in DETECTORS.items():
        usual //= 5 if "--quick" in sys.argv else 1
        # Importing and compiling are no part of a fit.
        measure(estimator, inputs, max(usual // 10, 10))
        (fit, score), (large_fit, large_score) = (measure(estimator, inputs, n) for n in (usual, 10 * usual))
        rows.append([name, f"{usual:,}", fit, large_fit, score, large_score])
    header = ["Detector", "Inputs", "Fit, CPU s", "On 10 ×", "Scored a CPU-second", "On 10 ×"]
    table("Detectors", header, rows)


if __name__ == "__main__":
    main()
