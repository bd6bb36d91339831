"""GeoTrans on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017): one class is normal, the other nine are not."""

import argparse
import gzip
import sys
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.report import table, timed
from offnominal_detectors import GeoTrans

NAMES = ["T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"]


def read(folder, part):
    def values(name, header):
        path = folder / f"{part}-{name}-ubyte.gz"
        if not path.exists():
            sys.exit(f"{path} is missing: apt-get install dataset-fashion-mnist, or name a --folder.")
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)

    return values("images-idx3", 16).reshape(-1, 28, 28), values("labels-idx1", 8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, nargs="+", choices=range(10), default=range(10))
    parser.add_argument("--folder", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--network", default=GeoTrans().network)
    parser.add_argument("--scoring", default=GeoTrans().scoring)
    parser.add_argument("--quick", action="store_true", help="a smoke run on a few images")
    arguments = parser.parse_args()
    train, train_labels = read(arguments.folder, "train")
    test, test_labels = read(arguments.folder, "t10k")
    if arguments.quick:
        train, train_labels, test, test_labels = (
            train[:300],
            train_labels[:300],
            test[:100],
            test_labels[:100],
        )

    rows = []
    for normal in arguments.classes:
        model = GeoTrans(device=arguments.device, network=arguments.network, scoring=arguments.scoring)
        _, fitting, _ = timed(partial(model.fit, train[train_labels == normal]))
        scores, scoring, _ = timed(partial(model.anomaly_score, test))
        auroc = 100 * roc_auc_score(test_labels != normal, scores)
        kept = len(model.state_.settings["transforms"])
        rows.append([NAMES[normal], auroc, kept, fitting, 1000 * scoring / len(test)])
        print(f"{NAMES[normal]}: {auroc:.2f}", file=sys.stderr)
    mean = ["mean", *np.mean([row[1:] for row in rows], axis=0)]
    header = ["Normal class", "AUROC", "Transforms kept", "CPU s to fit", "CPU ms a frame"]
    bar = ["bar", "at least 93.5, the paper's mean", "", "at most 180", "at most 5"]
    table("GeoTrans on Fashion-MNIST", header, [*rows, mean, bar])


if __name__ == "__main__":
    main()
