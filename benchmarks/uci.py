"""The DSHDD paper's experiment: DSHDD against SVDD on UCI tables, by 10 × 10-fold cross-validation."""

import argparse
from collections import defaultdict
from itertools import product

import numpy as np
from sklearn.model_selection import RepeatedStratifiedKFold, train_test_split

from benchmarks.report import data_folder, table
from offnominal_detectors import DSHDD, SVDD

# Name: (file, delimiter, header lines, leading columns that are no feature).
FILES = {
    "breast cancer": ("breast-cancer-wisconsin.data", ",", 0, 1),
    "heart": ("heart.dat", None, 1, 0),
    "ionosphere": ("ionosphere.csv", ",", 0, 0),
    "iris": ("iris.csv", ",", 0, 0),
    "pima": ("pima-indians-diabetes.csv", ",", 0, 0),
    "sonar": ("sonar.csv", ",", 0, 0),
    "wine": ("wine.csv", ",", 0, 0),
}
SIGMAS, COSTS, DELTAS = (1, 3, 10, 30, 100, 300), (0.01, 0.03, 0.1, 0.8), (1.5, 5, 15)
REVIEW_COST = 0.25
"""Of an error, when choosing from the grid. Were reviews free, rejecting everything would win."""


def load(file, delimiter, header_lines, leading):
    """(rows, which are anomalous). The smallest class is anomalous, and of equals the last."""
    cells = np.loadtxt(data_folder() / "uci" / file, str, delimiter=delimiter, skiprows=header_lines)
    cells = cells[(cells != "?").all(axis=1)]
    classes, counts = np.unique(cells[:, -1], return_counts=True)
    return cells[:, leading:-1].astype(float), cells[:, -1] == classes[counts == counts.min()][-1]


def outcomes(model, X, anomalous):
    """(wrong, rejected) for each row."""
    rejected = model.verdict(X) == "review" if isinstance(model, DSHDD) else np.zeros(len(X), bool)
    return ((model.predict(X) == -1) != anomalous) & ~rejected, rejected


def fitted_models(X, anomalous):
    """The grid is searched on a quarter of the training fold, so that the test fold chooses nothing."""
    X_fit, X_check, bad_fit, bad_check = train_test_split(X, anomalous, stratify=anomalous, random_state=0)
    normal = X_fit[~bad_fit]

    def cost(model):
        wrong, rejected = outcomes(model.fit(normal), X_check, bad_check)
        return wrong.mean() + REVIEW_COST * rejected.mean()

    grid = [{"sigma": sigma, "C": C, "scale": None} for sigma, C in product(SIGMAS, COSTS)]
    singles = [SVDD(**point) for point in grid if point["C"] * len(normal) >= 1]
    doubles = [
        DSHDD(delta=delta, **point)
        for point, delta in product(grid, DELTAS)
        if point["C"] * len(normal) >= max(1, 2 / delta)
    ]
    return {
        "SVDD, grid": min(singles, key=cost).fit(X[~anomalous]),
        "DSHDD, grid": min(doubles, key=cost).fit(X[~anomalous]),
        "DSHDD, defaults": DSHDD().fit(X[~anomalous]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--repeats", type=int, default=10)
    arguments = parser.parse_args()
    folds, repeats = (2, 1) if arguments.quick else (10, arguments.repeats)
    splitter = RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=0)
    rows = []
    for name, layout in FILES.items():
        X, anomalous = load(*layout)
        results = defaultdict(list)
        for train, test in splitter.split(X, anomalous):
            for method, model in fitted_models(X[train], anomalous[train]).items():
                results[method].append(outcomes(model, X[test], anomalous[test]))
        for method, runs in results.items():
            wrong, rejected = np.hstack(runs).mean(axis=1)
            figures = (1 - wrong, rejected, 1 - wrong / (1 - rejected))
            rows.append([name, method, *(f"{figure:.1%}" for figure in figures)])
    header = ["table", "method", "accuracy, rejected as correct", "rejected", "accuracy on decided"]
    table(f"UCI tables, {repeats} × {folds}-fold cross-validation", header, rows)


if __name__ == "__main__":
    main()
