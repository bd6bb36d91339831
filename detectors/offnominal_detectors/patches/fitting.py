"""Filling the memory from normal frames."""

from collections.abc import Mapping

import numpy as np

from offnominal_detectors.contract import Array, Progress, State, silent
from offnominal_detectors.patches.coreset import Memory, choose
from offnominal_detectors.patches.options import PatchOptions
from offnominal_detectors.patches.scorer import PATCH_PIXELS, Features, frame_scores
from offnominal_detectors.vision.engine import Engine
from offnominal_detectors.vision.frames import planes, split, spread_over
from offnominal_detectors.vision.layers import Tensor

_DIMENSIONS = 128
_PATCHES_FOR_AXES = 25_000
# The memory is chosen again after each lot, so that fitting needs no more space for more frames.
_PATCHES_IN_A_LOT = 160_000


def fit(
    frames: Array,
    weights: Mapping[str, Array],
    options: PatchOptions,
    engine: Engine,
    progress: Progress = silent,
) -> State:
    earlier, last = split(frames)
    height, width = _working_size(frames.shape[1], frames.shape[2], options.size)
    per_frame = height * width // PATCH_PIXELS**2
    features = Features(engine, weights)
    sample = planes(spread_over(earlier, max(8, _PATCHES_FOR_AXES // per_frame)), height, width)
    centre, axes = _principal_axes(engine, features, sample)

    def patches_of(lot: Array) -> list[Tensor]:
        batches = engine.in_batches(features, planes(lot, height, width))
        return [((batch - centre) @ axes).reshape(-1, _DIMENSIONS) for batch in batches]

    per_lot = max(1, _PATCHES_IN_A_LOT // per_frame)
    memory = engine.put(np.empty((0, _DIMENSIONS), np.float32))
    for start in range(0, len(earlier), per_lot):
        progress(start / len(frames))
        pool = engine.xp.concatenate([memory, *patches_of(earlier[start : start + per_lot])])
        memory = choose(engine, pool, options.patches)

    # The last frames are scored before they join the memory.
    unseen = spread_over(last, max(2, per_lot))
    patches = engine.xp.concatenate(patches_of(unseen))
    distances = engine.get(Memory(engine, memory).squared_distances(patches)) ** 0.5
    memory = choose(engine, engine.xp.concatenate([memory, patches]), options.patches)
    progress(1.0)

    learnt = {"centre": centre, "axes": axes, "memory": memory}
    arrays = {name: np.ascontiguousarray(engine.get(tensor)) for name, tensor in learnt.items()}
    arrays["unseen_scores"] = frame_scores(distances.reshape(len(unseen), -1))
    return State({"shape": list(frames.shape[1:]), "size": [height, width]}, {**weights, **arrays})


def _working_size(height: int, width: int, size: int) -> tuple[int, int]:
    """About size² pixels, in whole cells of the backbone's third stage."""
    cell = 2 * PATCH_PIXELS
    cells = (size / cell) ** 2
    rows = int(np.clip(round((cells * height / width) ** 0.5), 1, cells))
    return rows * cell, max(1, round(cells / rows)) * cell


def _principal_axes(engine: Engine, features: Features, pixels: Array) -> tuple[Tensor, Tensor]:
    patches = np.concatenate([engine.get(batch) for batch in engine.in_batches(features, pixels)])
    patches = patches.reshape(-1, patches.shape[2])
    centre = patches.mean(0)
    patches -= centre
    _, axes = np.linalg.eigh((patches.T @ patches).astype(np.float64))
    return engine.put(centre), engine.put(axes[:, -_DIMENSIONS:].astype(np.float32))
