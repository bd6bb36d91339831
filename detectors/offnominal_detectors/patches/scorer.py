"""Scoring a frame by how far its patches lie from the remembered ones."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from offnominal_detectors.contract import Array, Explanation, Floats, Scorer, State
from offnominal_detectors.patches.backbone import resnet
from offnominal_detectors.patches.coreset import Memory
from offnominal_detectors.vision.engine import Engine, Tensor
from offnominal_detectors.vision.frames import checked, heat_maps, planes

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
        """The mean distance of each frame's worst patches, which is steadier than the single worst."""
        distances = np.sort(self._distances(X))
        worst = max(1, round(_WORST_SHARE * distances.shape[1]))
        scores: Floats = distances[:, -worst:].mean(1, dtype=np.float64)
        return scores

    def explain(self, X: Array) -> Explanation:
        rows, columns = (side // PATCH_PIXELS for side in self._size)
        return Explanation(heat_maps(self._distances(X).reshape(-1, rows, columns), *self._shape[:2]))

    def _distances(self, X: Array) -> Array:
        height, width = self._size
        pixels = planes(checked(X, self._shape), height, width)
        return self._engine.apply(self._batch_distances, pixels, (height * width // PATCH_PIXELS**2,))

    def _batch_distances(self, pixels: Tensor) -> Tensor:
        patches = self._features(pixels) - self._centre
        along_axes = patches @ self._axes
        to_memory = self._memory.squared_distances(along_axes.reshape(-1, along_axes.shape[2]))
        # The memory lies on the axes of normal variation, and a defect may well point away from them.
        off_axes = ((patches**2).sum(2) - (along_axes**2).sum(2)).clip(min=0)
        return (to_memory.reshape(off_axes.shape) + off_axes) ** 0.5
