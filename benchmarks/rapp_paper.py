"""RaPP's three scores with a plain autoencoder on the paper's tables, beside the authors' AUROC."""

import argparse

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks.report import data_folder, table
from offnominal_detectors import RaPP

SCORES = ("reconstruction", "sap", "nap")
SIGNALS = 47
PUBLISHED = {
    "MI-F": ".607 / .670 / .705",
    "MI-V": ".897 / .898 / .907",
    "one class normal": ".870 / .856 / .830",
    "one class novel": ".723 / .703 / .711",
}


def by_rows(normal, random):
    """Which rows to fit on: a random 70% of the normal ones."""
    return normal & (random.random(len(normal)) < 0.7)


def milling(random):
    """(name, the paper's name, splits). A split is (rows, which are normal, which to fit on)."""
    folder = data_folder() / "cnc_mill"
    outcomes = pl.read_csv(folder / "train.csv")
    paths = [folder / f"experiment_{number:02}.csv" for number in outcomes["No"]]
    runs = [np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(SIGNALS)) for path in paths]
    rows = np.vstack(runs)
    run_of = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
    for name, column in (("MI-F", "machining_finalized"), ("MI-V", "passed_visual_inspection")):
        labels = outcomes[column].fill_null("").to_numpy()
        # Unfinished runs were never inspected.
        known = (labels != "")[run_of]
        X, run, normal = rows[known], run_of[known], (labels == "yes")[run_of][known]
        yield f"{name}, random rows", name, [(X, normal, by_rows(normal, random)) for _ in range(3)]
        thirds = np.array_split(random.permutation(np.unique(run[normal])), 3)
        yield f"{name}, held-out runs", None, [(X, normal, normal & ~np.isin(run, held)) for held in thirds]


def steel_plates(random):
    lines = (data_folder() / "steel_plates/Faults.NNA").read_text().replace('"', "").splitlines()
    X, classes = np.hsplit(np.loadtxt(lines), [-7])
    for name, value in (("one class normal", 1), ("one class novel", 0)):
        splits = [(X, normal, by_rows(normal, random)) for normal in value == classes.T]
        yield f"steel plates, {name}", name, splits


def auroc(scoring, X, normal, fitted, steps):
    model = RaPP(scoring=scoring, steps=steps).fit(X[fitted])
    return roc_auc_score(~normal[~fitted], model.anomaly_score(X[~fitted]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    most_splits, steps = (1, 5) if parser.parse_args().quick else (None, None)
    random = np.random.default_rng(0)
    rows = []
    for name, published, splits in (*milling(random), *steel_plates(random)):
        ours = [
            np.mean([auroc(scoring, *split, steps) for split in splits[:most_splits]])
            for scoring in (*SCORES, "blend")
        ]
        rows.append([name, *ours, PUBLISHED.get(published, "")])
    header = ["table", "reconstruction", "SAP", "NAP", "blend", "authors' reconstruction / SAP / NAP"]
    table("RaPP on the paper's tables, mean AUROC", header, rows)


if __name__ == "__main__":
    main()
