"""Scoring a frame by what the classifier makes of its transforms."""

from functools import cached_property

import numpy as np

from offnominal_detectors.contract import Array, Explanation, Floats, Scorer, State
from offnominal_detectors.geotrans.networks import NETWORKS, TRANSFORMS, pixel_sources, scaled, views
from offnominal_detectors.geotrans.scores import SCORINGS
from offnominal_detectors.vision.engine import Engine, Tensor
from offnominal_detectors.vision.frames import checked, heat_maps, planes

SCORE_PREFIX = "score."


class Classifier:
    """From frames to logits (frames, transform applied, transform named), over the transforms kept."""

    def __init__(self, state: State, engine: Engine) -> None:
        self._engine = engine
        self._shape = state.settings["shape"]
        self._side = state.settings["side"]
        kept = np.array(state.settings["transforms"])
        channels = 3 if len(self._shape) == 3 else 1
        self._kept = engine.put(kept)
        self._sources = engine.put(pixel_sources(channels, self._side)[kept])
        self._network = engine.compile(NETWORKS[state.settings["network"]], state.arrays)

    def images(self, X: Array) -> Array:
        images: Array = scaled(planes(checked(X, self._shape), self._side, self._side))
        return images

    def __call__(self, images: Tensor) -> Tensor:
        logits = self._network(views(images, self._sources))[0]
        return logits.reshape(len(images), -1, TRANSFORMS)[:, :, self._kept]

    def logits(self, X: Array) -> Array:
        return self._engine.apply(self, self.images(X), (len(self._kept), len(self._kept)))


class GeoTransScorer(Scorer):
    def __init__(self, state: State, engine: Engine) -> None:
        self._state = state
        self._engine = engine
        self._classifier = Classifier(state, engine)
        self._scoring = SCORINGS[state.settings["scoring"]]
        self._learnt = {
            name.removeprefix(SCORE_PREFIX): engine.put(array)
            for name, array in state.arrays.items()
            if name.startswith(SCORE_PREFIX)
        }

    def score(self, X: Array) -> Floats:
        return self._engine.apply(self._scores, self._classifier.images(X)).astype(np.float64)

    def explain(self, X: Array) -> Explanation:
        """The size of the score's gradient: the pixels whose change would move it most."""
        twin = self._differentiable
        images = self._classifier.images(X)
        slopes = twin._engine.apply(twin._slopes, images, images.shape[2:])
        return Explanation(heat_maps(slopes, *self._state.settings["shape"][:2]))

    @cached_property
    def _differentiable(self) -> "GeoTransScorer":
        from offnominal_detectors.vision.torch_engine import TorchEngine

        return GeoTransScorer(self._state, TorchEngine(self._engine.device, mixed=False))

    def _scores(self, images: Tensor) -> Tensor:
        return self._scoring.score(self._engine.xp, self._classifier(images), self._learnt)

    def _slopes(self, images: Tensor) -> Tensor:
        with self._engine.xp.enable_grad():
            self._scores(images.requires_grad_()).sum().backward()
        # The distance has no gradient at its very centre.
        return images.grad.nan_to_num().abs().sum(1)
