"""AUROC with defaults on the ADBench tables, beside scikit-learn's one-class SVM and nearest neighbours."""

import argparse

import numpy as np
from sklearn import svm
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from benchmarks.report import data_folder, table
from offnominal_detectors import DSHDD, SVDD, OneClassSVM


def tables():
    for path in sorted((data_folder() / "adbench").glob("*.npz")):
        with np.load(path) as stored:
            yield path.stem.partition("_")[2], stored["X"].astype(float), stored["y"]


def split(X, y, seed, most_fitted=2000):
    """(fitted rows, tested rows, their labels). Half of the normal rows are tested, with every anomaly."""
    random = np.random.default_rng(seed)
    fitted, held_out = np.array_split(random.permutation(np.flatnonzero(y == 0)), 2)
    tested = random.permutation(np.concatenate([held_out, np.flatnonzero(y == 1)]))
    return X[fitted[:most_fitted]], X[tested], y[tested]


def standardised(train, test):
    scaler = StandardScaler().fit(train)
    return scaler.transform(train), scaler.transform(test)


def scores(train, test):
    ours = {kind.__name__: kind().fit(train).anomaly_score(test) for kind in (DSHDD, SVDD, OneClassSVM)}
    train, test = standardised(train, test)
    return ours | {
        "scikit-learn OneClassSVM": -svm.OneClassSVM().fit(train).score_samples(test),
        "5th neighbour": NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)[0][:, -1],
        "nearest neighbour": NearestNeighbors(n_neighbors=1).fit(train).kneighbors(test)[0][:, -1],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    seeds, most_fitted = (1, 100) if parser.parse_args().quick else (3, 2000)
    rows = []
    for name, X, y in tables():
        runs = []
        for seed in range(seeds):
            train, test, labels = split(X, y, seed, most_fitted)
            by_method = scores(train, test)
            runs.append([roc_auc_score(labels, score) for score in by_method.values()])
        rows.append([name, *np.mean(runs, axis=0)])
    rows.append(["**mean** (bar 0.85)", *np.mean([row[1:] for row in rows], axis=0)])
    table(f"ADBench, mean AUROC of {seeds} splits", ["table", *by_method], rows)


if __name__ == "__main__":
    main()
