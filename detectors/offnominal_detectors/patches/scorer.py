"""Scoring a frame by how far its patches lie from the remembered ones.

A state has each backbone's weights as `BACKBONE.NAME`, and each view's arrays as `viewN.NAME`.
"""

from dataclasses import asdict

import numpy as np

from offnominal_detectors.contract import Array, Explanation, Floats, Scorer, State
from offnominal_detectors.patches.backbones import network_of
from offnominal_detectors.patches.coreset import Memory
from offnominal_detectors.patches.looks import Looks
from offnominal_detectors.patches.scores import TOWARDS_FAULTS, combined
from offnominal_detectors.patches.views import Features, Projection, View, worst_share
from offnominal_detectors.vision.engine import Engine, Tensor, Weights
from offnominal_detectors.vision.frames import checked, heat_maps


def under(prefix: str, arrays: Weights) -> dict[str, Array]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def prefixed(prefix: str, arrays: Weights) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}


class _ViewScorer:
    def __init__(self, engine: Engine, view: View, weights: Weights, arrays: Weights) -> None:
        self.view, self._engine = view, engine
        features = Features(engine, view, engine.compile(network_of(view.backbone, weights), weights))
        self.project = Projection(engine, features, arrays["centre"], arrays["axes"])
        self._normal = Memory(engine, engine.put(arrays["memory"]))
        self._faults = Memory(engine, engine.put(arrays["faults"])) if "faults" in arrays else None

    def distances(self, frames: Tensor) -> Tensor:
        return self._normal.distances(self.project(frames))

    def scores(self, patches: Tensor) -> Tensor:
        """(frames, 1), or (frames, 2) once it is taught."""
        by_patch = [self._normal.distances(patches)]
        if self._faults:
            by_patch.append(by_patch[0] - TOWARDS_FAULTS * self._faults.distances(patches))
        return self._engine.mean_of_highest(self._engine.xp.stack(by_patch, 1), self.view.worst)


class PatchScorer(Scorer):
    def __init__(self, state: State, engine: Engine) -> None:
        state = state if "views" in state.settings else _migrated(state)
        self._shape, self._views = state.settings["shape"], []
        for number, view in enumerate(View(**each) for each in state.settings["views"]):
            weights, own = (under(f"{name}.", state.arrays) for name in (view.backbone, f"view{number}"))
            self._views.append(_ViewScorer(engine, view, weights, own))
        self._weights, self._offsets = state.arrays["weights"], state.arrays["offsets"]
        self._looks = Looks(**looks) if (looks := under("looks.", state.arrays)) else None
        pixels = sum(each.view.height * each.view.width for each in self._views)
        self._xp, self._scores = engine.xp, engine.batched(self._scores_and_descriptor, pixels)
        self._distances = [engine.batched(each.distances, pixels) for each in self._views]

    def score(self, X: Array) -> Floats:
        frames = checked(X, self._shape)
        if not len(frames):
            return np.zeros(0)
        by_view, descriptors = np.split(self._scores(frames), [self._weights.size], axis=1)
        scores = combined(by_view.reshape(-1, *self._weights.shape), self._weights, self._offsets)
        return self._looks.evened(descriptors, scores) if self._looks else scores

    def _scores_and_descriptor(self, frames: Tensor) -> Tensor:
        """Side by side, so that a GPU sends one result back."""
        patches = [each.project(frames) for each in self._views]
        scores = [each.scores(own) for each, own in zip(self._views, patches, strict=True)]
        return self._xp.concatenate([*scores, patches[0].mean(1)], 1)

    def explain(self, X: Array) -> Explanation:
        frames = checked(X, self._shape)
        heat = np.zeros(frames.shape[:3], np.float32)
        for each, distances, weight in zip(self._views, self._distances, self._weights[:, 0], strict=True):
            grids = (distances(frame[None]).reshape(each.view.grid) for frame in frames)
            heat += weight * heat_maps(grids, *self._shape[:2])
        return Explanation(heat)


def _migrated(state: State) -> State:
    """From a bundle of format 1 or 2: one view, whose memory lies on its axes."""
    height, width = state.settings["size"]
    view = View("resnet", height, width, worst_share(height * width // 8**2), tiled=False)
    arrays = dict(state.arrays)
    own = {name: arrays.pop(name) for name in ("centre", "axes", "memory")}
    own["memory"] = np.pad(own["memory"], ((0, 0), (0, 1)))
    arrays = prefixed("resnet.", arrays) | prefixed("view0.", own)
    settings = {"shape": state.settings["shape"], "views": [asdict(view)]}
    return State(settings, arrays | {"weights": np.ones((1, 1)), "offsets": np.zeros(1)})
