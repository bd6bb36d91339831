"""Scoring a frame by what the classifier makes of its transforms."""

from functools import cached_property

import numpy as np

from offnominal_detectors.contract import Array, Explanation, Floats, Scorer, State
from offnominal_detectors.geotrans.networks import NETWORKS
from offnominal_detectors.geotrans.transforms import pixel_sources, scaled, views
from offnominal_detectors.vision.engine import Engine
from offnominal_detectors.vision.frames import checked, planes, resized
from offnominal_detectors.vision.layers import Tensor


class GeoTransScorer(Scorer):
    def __init__(self, state: State, engine: Engine) -> None:
        self._state = state
        self._engine = engine
        self._shape = state.settings["shape"]
        self._side = state.settings["side"]
        sources = pixel_sources(3 if len(self._shape) == 3 else 1, self._side)
        self._sources = engine.put(sources[state.settings["transforms"]])
        self._network = engine.compile(NETWORKS[state.settings["network"]], state.arrays)
        self._alpha = engine.put(state.arrays["alpha"])

    def score(self, X: Array) -> Floats:
        return self._engine.apply(self._scores, self._images(X)).astype(np.float64)

    def explain(self, X: Array) -> Explanation:
        """The size of the score's gradient: the pixels whose change would move it most."""
        from scipy.ndimage import gaussian_filter

        twin = self._differentiable
        slopes = twin._engine.apply(twin._slopes, self._images(X), (self._side, self._side))
        return Explanation(resized(gaussian_filter(slopes, sigma=1, axes=(1, 2)), *self._shape[:2]))

    @cached_property
    def _differentiable(self) -> "GeoTransScorer":
        from offnominal_detectors.vision.torch_engine import TorchEngine

        return GeoTransScorer(self._state, TorchEngine(self._engine.device, mixed=False))

    def _images(self, X: Array) -> Array:
        images: Array = scaled(planes(checked(X, self._shape), self._side, self._side))
        return images

    def _scores(self, images: Tensor) -> Tensor:
        count = len(self._sources)
        log_probabilities = self._network(views(images, self._sources))[0].reshape(-1, count, count)
        if self._state.settings["scoring"] == "simple":
            return -self._engine.xp.exp(log_probabilities.diagonal(0, 1, 2)).mean(1)
        return -((self._alpha - 1) * log_probabilities).sum(2).mean(1)

    def _slopes(self, images: Tensor) -> Tensor:
        with self._engine.xp.enable_grad():
            self._scores(images.requires_grad_()).sum().backward()
        return images.grad.abs().sum(1)
