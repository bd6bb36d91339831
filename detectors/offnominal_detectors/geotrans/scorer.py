"""Scoring a frame by what the classifier makes of its transforms."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from offnominal_detectors.contract import Array, Explanation, Floats, Scorer, State
from offnominal_detectors.geotrans.scores import SCORINGS
from offnominal_detectors.geotrans.transforms import TRANSFORMS, pixel_sources, scaled, views
from offnominal_detectors.vision.engine import Engine, Network, Tensor
from offnominal_detectors.vision.frames import checked, heat_maps

SCORE_PREFIX = "score."
_MODULES = {"small": "SmallNetwork", "wide": "WideNetwork"}


def network_of(settings: Mapping[str, Any]) -> Network:
    channels, side = 3 if len(settings["shape"]) == 3 else 1, settings["side"]
    module = f"offnominal_detectors.geotrans.networks:{_MODULES[settings['network']]}"
    return Network(module, (channels, side), (TRANSFORMS, channels, side, side), (1, 0, 0, 0))


class Classifier:
    """From frames to logits (frames, transform applied, transform named), over the transforms kept."""

    def __init__(self, state: State, engine: Engine) -> None:
        self._engine, self._side = engine, state.settings["side"]
        network, kept = network_of(state.settings), np.array(state.settings["transforms"])
        self._kept = engine.put(kept)
        self._sources = engine.put(pixel_sources(*network.arguments)[kept])
        self.network = engine.compile(network, state.arrays)
        self.pixels = len(kept) * self._side**2
        self.logits = engine.batched(lambda frames: self(self.images(frames)), self.pixels)

    def images(self, frames: Tensor) -> Tensor:
        return scaled(self._engine.planes(frames, self._side, self._side))

    def __call__(self, images: Tensor) -> Tensor:
        logits = self.network(views(images, self._sources))
        return logits.reshape(len(images), -1, TRANSFORMS)[:, :, self._kept]


class GeoTransScorer(Scorer):
    def __init__(self, state: State, engine: Engine) -> None:
        self._state, self._engine, self._shape = state, engine, state.settings["shape"]
        self._classifier = classifier = Classifier(state, engine)
        self._scoring = SCORINGS[state.settings["scoring"]]
        self._learnt = {
            name.removeprefix(SCORE_PREFIX): engine.put(array)
            for name, array in state.arrays.items()
            if name.startswith(SCORE_PREFIX)
        }
        self._batch_scores = engine.batched(lambda X: self._scores(classifier.images(X)), classifier.pixels)

    def score(self, X: Array) -> Floats:
        frames = checked(X, self._shape)
        return self._batch_scores(frames).astype(np.float64) if len(frames) else np.zeros(0)

    def explain(self, X: Array) -> Explanation:
        """The size of the score's gradient: the pixels whose change would move it most."""
        slopes = [self._differentiable._slopes(frame[None]) for frame in checked(X, self._shape)]
        return Explanation(heat_maps(slopes, *self._shape[:2]))

    @cached_property
    def _differentiable(self) -> "GeoTransScorer":
        """In float32, where a small gradient is not lost."""
        from offnominal_detectors.vision import modules
        from offnominal_detectors.vision.torch_engine import TorchEngine

        engine = TorchEngine(self._engine.device)
        twin = GeoTransScorer(self._state, engine)
        twin._classifier.network = engine.placed(
            modules.loaded(network_of(self._state.settings), self._state.arrays)
        )
        return twin

    def _scores(self, images: Tensor) -> Tensor:
        return self._scoring.score(self._engine.xp, self._classifier(images), self._learnt)

    def _slopes(self, frame: Array) -> Array:
        images = self._classifier.images(self._engine.put(frame))
        with self._engine.xp.enable_grad():
            self._scores(images.requires_grad_()).sum().backward()
        # The distance has no gradient at its very centre.
        return self._engine.get(images.grad.nan_to_num().abs().sum(1)[0])
