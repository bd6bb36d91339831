"""Simulated frames, and a small plug-in detector for them that can be made slow."""

import io
import time
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

from offnominal_agent.config import Monitor
from offnominal_detectors import registry
from offnominal_detectors.contract import Detector, Explanation, Scorer, State, silent

ROOT = Path(__file__).parents[2]


def scene(seed, spot=None, size=(48, 64)):
    """A shaded plate with sensor noise. `spot` is the row and column of a dark stain."""
    pixels = np.linspace(80, 180, size[1]) + np.random.default_rng(seed).normal(0, 3, size)
    if spot:
        pixels[spot[0] : spot[0] + 8, spot[1] : spot[1] + 8] = 0
    return pixels.astype(np.uint8)


def encoded(pixels, form="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, form, **options)
    return file.getvalue()


def marked(frames, by):
    """Each with a small red mark, at a place of its own on the bracket's upright."""
    result = frames.copy()
    for frame, share in zip(result, np.random.default_rng(0).uniform(0.25, 0.6, len(frames)), strict=True):
        row, column = int(share * len(frame)), int(0.3 * frame.shape[1])
        frame[row : row + 5, column : column + 5, 1:] -= by
    return result


def mottled(count, seed, cracked=False):
    """Plates whose harmless flecks stand out about as much as a crack does."""
    random = np.random.default_rng(seed)
    frames = random.normal(128, 6, (count, 64, 64))
    for frame in frames:
        for _ in range(2):
            (row, column), (height, width) = random.integers(4, 50, 2), random.integers(2, 9, 2)
            frame[row : row + height, column : column + width] += random.uniform(-40, 40)
        if cracked:
            row, column = random.integers(8, 32, 2)
            frame[row + np.arange(22), column + np.arange(22)] -= 60
    return frames.astype(np.uint8)


def untrained_backbone(folder):
    from offnominal_detectors.cuda_check import random_backbone

    save_file(random_backbone(), folder / "model.safetensors")
    return folder


def pretrained_backbone(name):
    from offnominal_detectors.patches import backbones

    try:
        backbones.fetch(name, backbones.PatchOptions())
    except ValueError as error:
        if "could not be fetched" not in str(error):
            raise
        from tests.support.needs import lacking

        lacking("the Hugging Face hub, for a pretrained backbone")


def good(count, start=0):
    return [encoded(scene(seed)) for seed in range(start, start + count)]


def camera(**settings):
    return Monitor(**{"topic": "line/camera", "detector": "template", "kind": "frames", **settings})


def install(folder, monkeypatch):
    """Registers the plug-in as "template", here and for the programs that a test starts."""
    info = folder / "template-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: template\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[{registry.GROUP}]\ntemplate = {__name__}:DETECTOR\n")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", f"{folder}:{ROOT}")


class Template(Detector):
    inputs = ("frames",)

    def fit(self, X, options, progress=silent):
        if "no_such_option" in options:
            raise ValueError("there is no such option")
        return State(dict(options), {"mean": X.mean(axis=0)})

    def load(self, state, device="auto"):
        return Comparer(state)


class Comparer(Scorer):
    def __init__(self, state):
        self._mean, self._options = state.arrays["mean"], state.settings

    def score(self, X):
        return np.sqrt((self._apart(X) ** 2).mean(axis=(1, 2)))

    def explain(self, X):
        if cells := self._options.get("cells"):
            return Explanation(
                self._apart(X).reshape(len(X), cells, X.shape[1] // cells, cells, -1).mean((2, 4))
            )
        return None if self._options.get("mute") else Explanation(self._apart(X))

    def _apart(self, X):
        # A file holds the seconds that a frame takes, so that a fit need not be slow too.
        if (pace := self._options.get("pace")) and Path(pace).exists():
            time.sleep(len(X) * float(Path(pace).read_text()))
        return np.abs(X - self._mean).reshape(*X.shape[:3], -1).mean(axis=3)


DETECTOR = Template()
