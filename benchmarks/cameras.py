"""The verdicts on good and defective parts, through the product's own fit, with limits from normal images."""

import argparse

import numpy as np

from benchmarks.product import monitor
from benchmarks.report import data_folder, table
from offnominal_agent.core.limits import Verdict
from offnominal_agent.files.image_folders import ImageFolder
from tests.support.models import fit_frames, score_frames

SETS = ("mvtec_transistor", "magnetic_tile")
BARS = {("mvtec_transistor", "good"): "anomaly ≤ 5%", ("mvtec_transistor", "defective"): "normal ≤ 5%"}
SHOWN = (Verdict.NORMAL, Verdict.REVIEW, Verdict.ANOMALY, Verdict.UNKNOWN)


def measure(name, detectors, device, quick):
    folder = data_folder() / "images" / name
    train, test = ImageFolder(folder / "train" / "good"), ImageFolder(folder / "test")
    if quick:
        train.paths, test.paths = train.paths[:24], test.paths[::10]
    camera = monitor(detectors, "frames", device=device)
    verdicts = score_frames(camera, fit_frames(camera, train), test).verdicts
    good = np.array([path.parent.name == "good" for path in test.paths])
    for parts, chosen in (("good", good), ("defective", ~good)):
        shares = [f"{(verdicts[chosen] == verdict).mean():.1%}" for verdict in SHOWN]
        yield [name, " and ".join(detectors), parts, chosen.sum(), *shares, BARS.get((name, parts), "")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--detector", nargs="+", default=["patches"], help="several give one verdict")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--quick", action="store_true", help="a smoke run on a few images")
    arguments = parser.parse_args()
    settings = tuple(arguments.detector), arguments.device, arguments.quick
    rows = [row for name in SETS for row in measure(name, *settings)]
    header = ["Set", "Detector", "Parts", "Count", *(verdict.name.lower() for verdict in SHOWN), "Bar"]
    table("Verdicts on parts", header, rows)


if __name__ == "__main__":
    main()
