"""Tennessee Eastman (simulated): detection at 1% false alarms with defaults, beside other detectors."""

import argparse

import numpy as np

from benchmarks import peers, product
from benchmarks.report import data_folder, table
from tests.support.models import fit_model, score_rows

PERIOD = 180.0
ONSET = 160
SUBTLE = (3, 9, 15)


def read(name):
    return np.loadtxt(data_folder() / "tep" / f"{name}.dat")


def offnominal(history):
    monitor = product.monitor()
    model = fit_model(monitor, [product.samples(history, PERIOD)])
    return lambda run: score_rows(monitor, model, [product.samples(run, PERIOD)], explains=False).steps.scores


def detection(score, faults):
    """Percent of each fault's rows above the limit, and percent of the scored rows before the faults."""
    limit = np.nanquantile(score(read("d00_te")), 0.99)
    scores = np.array([score(read(f"d{fault:02}_te")) for fault in faults])
    before = scores[:, :ONSET][np.isfinite(scores[:, :ONSET])]
    return 100 * (scores[:, ONSET:] > limit).mean(axis=1), 100 * float((before > limit).mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    faults = np.arange(1, 4 if parser.parse_args().quick else 22)
    history = read("d00").T
    scorers = {"**offnominal** (bar: 84)": offnominal(history)}
    scorers |= {name: peers.fitted(peer, history) for name, peer in peers.PEERS.items()}
    subtle = np.isin(faults, SUBTLE)
    rows = []
    for name, score in scorers.items():
        found, before = detection(score, faults)
        rows.append([name, found.mean(), found[subtle].mean(), found[~subtle].mean(), before])
    header = ["detector", "mean detection, %", "faults 3, 9, 15", "the others", "flagged before the fault, %"]
    table(f"Tennessee Eastman, {len(faults)} faults", header, rows)


if __name__ == "__main__":
    main()
