"""Scoring a frame by how far its patches lie from the remembered ones."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from offnominal_detectors.contract import Array, Explanation, Floats, Scorer, State
from offnominal_detectors.patches.backbone import resnet
from offnominal_detectors.patches.coreset import Memory
from offnominal_detectors.vision.engine import Engine
from offnominal_detectors.vision.frames import checked, planes, resized
from offnominal_detectors.vision.layers import Tensor

PATCH_PIXELS = 8
_WORST_SHARE = 0.01
_IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
_IMAGENET_SPREAD = 255 * np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]


class Features:
    """From uint8 planes to (frames, patches, features)."""

    def __init__(self, engine: Engine, weights: Mapping[str, Array]) -> None:
        self._xp = engine.xp
        self._backbone = engine.compile(partial(resnet, set(weights)), weights)
        self._mean = engine.put(_IMAGENET_MEAN)
        self._spread = engine.put(_IMAGENET_SPREAD)

    def __call__(self, pixels: Tensor) -> Tensor:
        # Broadcasting gives a grey frame its three channels.
        stages = self._xp.concatenate(self._backbone((pixels - self._mean) / self._spread), 1)
        return stages.reshape(*stages.shape[:2], -1).swapaxes(1, 2)


def frame_scores(distances: Array) -> Floats:
    """The mean of each frame's worst patches, which is steadier than the single worst."""
    ordered = np.sort(distances.reshape(len(distances), np.prod(distances.shape[1:])).astype(np.float64))
    worst = max(1, round(_WORST_SHARE * ordered.shape[1]))
    scores: Floats = ordered[:, -worst:].mean(1)
    return scores


class PatchScorer(Scorer):
    def __init__(self, state: State, engine: Engine) -> None:
        self._engine = engine
        self._shape = state.settings["shape"]
        self._size = state.settings["size"]
        self._features = Features(engine, state.arrays)
        self._centre = engine.put(state.arrays["centre"])
        self._axes = engine.put(state.arrays["axes"])
        self._memory = Memory(engine, engine.put(state.arrays["memory"]))

    def score(self, X: Array) -> Floats:
        return frame_scores(self._distance_maps(X))

    def explain(self, X: Array) -> Explanation:
        from scipy.ndimage import gaussian_filter

        smooth = gaussian_filter(self._distance_maps(X), sigma=1, axes=(1, 2))
        return Explanation(resized(smooth, *self._shape[:2]))

    def _distance_maps(self, X: Array) -> Array:
        height, width = self._size
        rows, columns = height // PATCH_PIXELS, width // PATCH_PIXELS
        pixels = planes(checked(X, self._shape), height, width)
        return self._engine.apply(self._distances, pixels, (rows * columns,)).reshape(-1, rows, columns)

    def _distances(self, pixels: Tensor) -> Tensor:
        patches = (self._features(pixels) - self._centre) @ self._axes
        squared = self._memory.squared_distances(patches.reshape(-1, patches.shape[2]))
        return squared.reshape(len(pixels), -1) ** 0.5
