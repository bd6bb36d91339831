"""Filling each view's memory from normal frames, and scoring those frames as if they were unseen.

Each fold of the frames gets a memory of its own. The model's memory is chosen from all of those, and a frame
is scored by one chosen from those of the other folds. So the networks see each frame only once.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict

import numpy as np

from offnominal_detectors.contract import (
    ALWAYS_FITTED,
    FEWEST_FAULTS,
    Array,
    FoldedFit,
    Progress,
    State,
    portion,
    silent,
)
from offnominal_detectors.patches import teaching
from offnominal_detectors.patches.backbones import BACKBONES, network_of
from offnominal_detectors.patches.coreset import Memory, choose
from offnominal_detectors.patches.looks import Looks
from offnominal_detectors.patches.options import PatchOptions
from offnominal_detectors.patches.scorer import prefixed
from offnominal_detectors.patches.scores import combined
from offnominal_detectors.patches.views import Features, Projection, View, planned_views
from offnominal_detectors.vision.engine import Engine, Weights
from offnominal_detectors.vision.frames import spread_over

_PATCHES_FOR_AXES = 20_000
_PATCHES_IN_A_LOT = 100_000
"""A memory is chosen again after each lot, so that fitting needs no more space for more frames."""
_PATCHES_HELD_OUT = 1_200_000
"""In one view. They wait in memory until the other folds are learned."""
_HELD_OUT_FRAMES = 20, 2000


def fit(
    frames: Array,
    folds: Array,
    faults: Array | None,
    weights: Mapping[str, Weights],
    options: PatchOptions,
    engine: Engine,
    progress: Progress = silent,
) -> FoldedFit:
    """`weights` are by backbone."""
    plans = planned_views(options)
    views = [View.of(plan, *frames.shape[1:3]) for plan in plans]
    held = _held_out(folds, max(view.patches for view in views))
    arrays: dict[str, Array] = {}
    scores, descriptors, by_view = [], [], []
    for number, (plan, view) in enumerate(zip(plans, views, strict=True)):
        share_done = portion(progress, number, len(views))
        learner = _Learner(engine, view, weights[view.backbone], frames, plan.patches)
        patches, distances = learner.learn(folds, held, share_done)
        scores.append(teaching.mean_of_worst(distances, view))
        descriptors.append(patches.mean(1, dtype=np.float32))
        if faults is not None and len(faults) >= FEWEST_FAULTS:
            faulty = learner.project(faults)
            known = faulty, learner.distances(learner.arrays["memory"], faulty)
            by_view.append(teaching.score_faults(engine, view, (patches, distances), known))
        arrays |= prefixed(f"view{number}.", learner.arrays)
        arrays |= prefixed(f"{view.backbone}.", weights[view.backbone])
        del patches

    joined = teaching.join(np.stack(scores, 1), np.array([plan.weight for plan in plans]), by_view)
    for number, remembered in enumerate(joined.faults):
        arrays[f"view{number}.faults"] = remembered
    arrays |= {"weights": joined.weights, "offsets": joined.offsets}
    unseen = np.full(len(frames), np.nan)
    unseen[held] = combined(joined.scores, joined.weights, joined.offsets)
    notes = list(joined.notes)
    if looks := Looks.of(descriptors[0], unseen[held]):
        unseen[held] = looks.evened(descriptors[0], unseen[held])
        arrays |= prefixed("looks.", asdict(looks))
        notes.append(looks.note())
    progress(1.0)
    settings = {"shape": list(frames.shape[1:]), "views": list(map(asdict, views))}
    return FoldedFit(State(settings, arrays), unseen, notes, bool(joined.faults))


def _held_out(folds: Array, patches_in_a_frame: int) -> Array:
    """The frames to score, in ascending order."""
    most = int(np.clip(_PATCHES_HELD_OUT // patches_in_a_frame, *_HELD_OUT_FRAMES))
    return spread_over(np.flatnonzero(folds != ALWAYS_FITTED), most)


class _Learner:
    """Of one view."""

    def __init__(self, engine: Engine, view: View, weights: Weights, frames: Array, count: int) -> None:
        self._engine, self._view, self._frames, self._count = engine, view, frames, count
        self._backbone, pixels = BACKBONES[view.backbone], view.height * view.width
        features = Features(engine, view, engine.compile(network_of(view.backbone, weights), weights))
        self.arrays = self._principal_axes(engine.batched(features, pixels))
        self.project = engine.batched(Projection(engine, features, **self.arrays), pixels)

    def _principal_axes(self, features: Callable[[Array], Array]) -> dict[str, Array]:
        sample = spread_over(self._frames, max(8, _PATCHES_FOR_AXES // self._view.patches))
        random, most = np.random.default_rng(0), -(-2 * _PATCHES_FOR_AXES // len(sample))
        patches = np.concatenate([random.permutation(features(frame[None])[0])[:most] for frame in sample])
        centre = patches.mean(0)
        patches -= centre
        _, axes = np.linalg.eigh((patches.T @ patches).astype(np.float64))
        return {"centre": centre, "axes": np.ascontiguousarray(axes[:, -self._backbone.axes :], np.float32)}

    def learn(self, folds: Array, held: Array, progress: Progress) -> tuple[Array, Array]:
        """Fills the memory. Returns the patches of the frames `held`, and their distances when unseen."""
        width, done = self._backbone.axes + 1, 0
        waiting = np.empty((len(held), self._view.patches, width), np.float16)
        memories = {fold: np.empty((0, width), np.float32) for fold in np.unique(folds).tolist()}
        for fold in memories:
            members = np.flatnonzero(folds == fold)
            lots = min(-(-len(members) * self._view.patches // _PATCHES_IN_A_LOT), len(members))
            for lot in np.array_split(members, lots):
                progress(0.9 * done / len(folds))
                patches, is_held = self.project(self._frames[lot]), np.isin(lot, held)
                waiting[held.searchsorted(lot[is_held])] = patches[is_held]
                # What a person has called normal must pass, however far off the axes it lies.
                if not self._backbone.remembers_off_axes and fold != ALWAYS_FITTED:
                    patches[..., -1] = 0
                memories[fold] = self._chosen([memories[fold], patches.reshape(-1, width)])
                done += len(lot)
        self.arrays["memory"] = self._chosen(list(memories.values()))

        distances = np.empty(waiting.shape[:2], np.float32)
        for fold in np.unique(folds[held]).tolist():
            others = self._chosen([memory for other, memory in memories.items() if other != fold])
            distances[folds[held] == fold] = self.distances(others, waiting[folds[held] == fold])
        return waiting, distances

    def distances(self, memory: Array, patches: Array) -> Array:
        return Memory(self._engine, self._engine.put(memory)).frame_by_frame(patches)

    def _chosen(self, pools: list[Array]) -> Array:
        return self._engine.get(choose(self._engine, self._engine.put(np.concatenate(pools)), self._count))
