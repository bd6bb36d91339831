"""Error on decided rows against the share rejected: DSHDD beside PyOD's `predict_with_rejection`."""

import argparse
from collections import defaultdict

import numpy as np
from pyod.models.iforest import IForest
from pyod.models.knn import KNN

from benchmarks.adbench import split, standardised, tables
from benchmarks.report import table
from offnominal_detectors import DSHDD

# Every method starts from a boundary with 5% of normal rows outside, and widens a band about it.
OUTSIDE = 0.05
RATES = ((0.0, OUTSIDE), (0.03, 0.035), (0.06, 0.025), (0.12, 0.015), (0.2, 0.01))
STRICTNESS = (4, 8, 32)
REJECTED = -2


def decisions(train, test):
    """(method, setting, decisions), in PyOD's codes: 0 normal, 1 anomalous, -2 rejected."""
    for review_rate, alarm_rate in RATES:
        verdicts = DSHDD(review_rate=review_rate, alarm_rate=alarm_rate).fit(train).verdict(test)
        codes = np.where(verdicts == "review", REJECTED, verdicts == "anomaly")
        yield "DSHDD", f"review {review_rate:.0%}, alarm {alarm_rate:.1%}", codes
    train, test = standardised(train, test)
    for peer in (KNN(contamination=OUTSIDE), IForest(contamination=OUTSIDE, random_state=0)):
        name = f"PyOD {type(peer).__name__}"
        yield name, "no rejection", peer.fit(train).predict(test)
        for strictness in STRICTNESS:
            yield name, f"T = {strictness}", peer.predict_with_rejection(test, T=strictness, c_r=OUTSIDE)


def shares(codes, labels):
    """Rejected and wrong among the decided; then false alarms and misses, each of its own class."""
    decided = codes != REJECTED
    wrong = (codes[decided] != labels[decided]).mean()
    return (~decided).mean(), wrong, (codes[labels == 0] == 1).mean(), (codes[labels == 1] == 0).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    chosen, most = (list(tables())[:2], 200) if parser.parse_args().quick else (tables(), 2000)
    results = defaultdict(list)
    for _, X, y in chosen:
        train, test, labels = split(X, y, seed=0, most_fitted=most)
        for method, setting, codes in decisions(train, test[:most]):
            results[method, setting].append(shares(codes, labels[:most]))
    rows = [[*key, *(f"{share:.1%}" for share in np.mean(runs, axis=0))] for key, runs in results.items()]
    header = ["method", "setting", "rejected", "error on decided", "false alarms", "anomalies passed"]
    table("Rejection on ADBench, mean over tables", header, rows)


if __name__ == "__main__":
    main()
