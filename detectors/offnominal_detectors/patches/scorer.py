"""Scoring a frame by how far its patches lie from the remembered ones.

A state has each backbone's weights as `BACKBONE.NAME`, and each view's arrays as `viewN.NAME`.
"""

from dataclasses import asdict

import numpy as np

from offnominal_detectors.contract import Array, Explanation, Floats, Scorer, State
from offnominal_detectors.patches.backbones import network_of
from offnominal_detectors.patches.coreset import Memory
from offnominal_detectors.patches.views import Features, Projection, View, worst_share
from offnominal_detectors.vision.engine import Engine, Tensor, Weights
from offnominal_detectors.vision.frames import checked, heat_maps

TOWARDS_FAULTS = 0.5
"""Once taught, a patch scores its distance to normal less this share of its distance to a known defect."""


def under(prefix: str, arrays: Weights) -> dict[str, Array]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def prefixed(prefix: str, arrays: Weights) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}


class _ViewScorer:
    def __init__(self, engine: Engine, view: View, weights: Weights, arrays: Weights) -> None:
        self.view, self._engine = view, engine
        features = Features(engine, view, engine.compile(network_of(view.backbone, weights), weights))
        self._projection = Projection(engine, features, arrays["centre"], arrays["axes"])
        self._normal = Memory(engine, engine.put(arrays["memory"]))
        self._faults = Memory(engine, engine.put(arrays["faults"])) if "faults" in arrays else None

    def distances(self, frames: Tensor) -> Tensor:
        return self._normal.distances(self._projection(frames))

    def scores(self, frames: Tensor) -> Tensor:
        """(frames, 1), or (frames, 2) once it is taught."""
        patches = self._projection(frames)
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
        pixels = sum(each.view.height * each.view.width for each in self._views)
        self._scores = engine.batched(
            lambda frames: engine.xp.stack([each.scores(frames) for each in self._views], 1), pixels
        )
        self._distances = [engine.batched(each.distances, pixels) for each in self._views]

    def score(self, X: Array) -> Floats:
        frames = checked(X, self._shape)
        return combined(self._scores(frames), self._weights, self._offsets) if len(frames) else np.zeros(0)

    def explain(self, X: Array) -> Explanation:
        frames = checked(X, self._shape)
        heat = np.zeros(frames.shape[:3], np.float32)
        for each, distances, weight in zip(self._views, self._distances, self._weights[:, 0], strict=True):
            grids = (distances(frame[None]).reshape(each.view.grid) for frame in frames)
            heat += weight * heat_maps(grids, *self._shape[:2])
        return Explanation(heat)


def combined(scores: Array, weights: Floats, offsets: Floats) -> Floats:
    """From (frames, views, 1 or 2). The higher of the two counts, so a new kind of defect loses nothing."""
    highest: Floats = ((scores * weights).sum(1) + offsets).max(1)
    return highest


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
