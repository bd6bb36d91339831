"""Patch memory on defects: the transistor (MVTec, Bergmann et al.) and magnetic tiles (Huang et al.)."""

import argparse
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image

from benchmarks.report import data_folder, table, timed

BARS = {"mvtec_transistor": ("0.995", "0.97"), "magnetic_tile": ("0.88", "")}
SIDE = 320


@dataclass
class Parts:
    train: np.ndarray
    test: np.ndarray
    defective: np.ndarray
    masks: np.ndarray


def read(name, quick=False):
    """A camera gives one size, and the tiles come in many, so every image is scaled to one square."""
    folder = data_folder() / "images" / name
    train = sorted(folder.glob("train/good/*"))
    test = sorted(folder.glob("test/*/*"))
    if quick:
        train, test = train[:8], test[::12]
    defective = np.array([path.parent.name != "good" for path in test])
    masks = np.zeros((len(test), SIDE, SIDE), bool)
    for index in np.flatnonzero(defective):
        path = test[index]
        masks[index] = (
            pictures([folder / "ground_truth" / path.parent.name / f"{path.stem}_mask.png"], "L") > 127
        )
    return Parts(pictures(train, "RGB"), pictures(test, "RGB"), defective, masks)


def pictures(paths, mode):
    return np.stack([Image.open(path).convert(mode).resize((SIDE, SIDE)) for path in paths])


def main():
    # Imported here, so that the peer benchmark can read the images with neither library.
    from sklearn.metrics import roc_auc_score

    from offnominal_detectors import GeoTrans, PatchMemory

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--backbone", default=PatchMemory().backbone)
    parser.add_argument("--quick", action="store_true", help="a smoke run on a few images")
    arguments = parser.parse_args()
    rows = []
    for name, bars in BARS.items():
        parts = read(name, arguments.quick)
        patches = PatchMemory(device=arguments.device, backbone=arguments.backbone)
        for model, (image_bar, pixel_bar) in ((patches, bars), (GeoTrans(device=arguments.device), ("", ""))):
            _, fitting, _ = timed(partial(model.fit, parts.train))
            scores, scoring, _ = timed(partial(model.anomaly_score, parts.test))
            image = roc_auc_score(parts.defective, scores)
            pixel = roc_auc_score(parts.masks.ravel(), model.heat_map(parts.test).ravel())
            figures = [
                f"{image:.4f}",
                image_bar,
                f"{pixel:.4f}",
                pixel_bar,
                fitting,
                1000 * scoring / len(scores),
            ]
            rows.append([name, type(model).__name__, *figures])
    header = ["Set", "Detector", "Image AUROC", "Bar", "Pixel AUROC", "Bar", "CPU s to fit", "CPU ms a frame"]
    table("Defects", header, rows)


if __name__ == "__main__":
    main()
