"""Filling the memory from normal frames."""

from collections.abc import Mapping

import numpy as np

from offnominal_detectors.contract import Array, Progress, State, silent
from offnominal_detectors.patches.coreset import choose
from offnominal_detectors.patches.options import PatchOptions
from offnominal_detectors.patches.scorer import PATCH_PIXELS, Features, PatchScorer
from offnominal_detectors.vision.engine import Engine, Tensor
from offnominal_detectors.vision.frames import planes, split, spread_over

_DIMENSIONS = 96
_PATCHES_FOR_AXES = 20_000
# The memory is chosen again after each lot, so that fitting needs no more space for more frames.
_PATCHES_IN_A_LOT = 200_000


def fit(
    frames: Array,
    weights: Mapping[str, Array],
    options: PatchOptions,
    engine: Engine,
    progress: Progress = silent,
) -> State:
    earlier, last = split(frames)
    height, width = _working_size(frames.shape[1], frames.shape[2], options.size)
    settings = {"shape": list(frames.shape[1:]), "size": [height, width]}
    per_frame = height * width // PATCH_PIXELS**2
    per_lot = _PATCHES_IN_A_LOT // per_frame
    features = Features(engine, weights)
    sample = spread_over(earlier, max(4, _PATCHES_FOR_AXES // per_frame))
    arrays = {**weights, **_principal_axes(engine, features, planes(sample, height, width))}
    centre, axes = engine.put(arrays["centre"]), engine.put(arrays["axes"])

    def projected(pixels: Tensor) -> Tensor:
        return (features(pixels) - centre) @ axes

    def remember(memory: Array, new: Array, done: int) -> Array:
        for start in range(0, len(new), per_lot):
            progress((done + start) / len(frames))
            batches = engine.in_batches(projected, planes(new[start : start + per_lot], height, width))
            pool = [engine.put(memory), *(batch.reshape(-1, _DIMENSIONS) for batch in batches)]
            memory = engine.get(choose(engine, engine.xp.concatenate(pool), options.patches))
        return memory

    arrays["memory"] = remember(np.empty((0, _DIMENSIONS), np.float32), earlier, 0)
    # The last frames are scored before they join the memory.
    arrays["unseen_scores"] = PatchScorer(State(settings, arrays), engine).score(last)
    arrays["memory"] = remember(arrays["memory"], last, len(earlier))
    progress(1.0)
    return State(settings, arrays)


def _working_size(height: int, width: int, size: int) -> tuple[int, int]:
    """About size² pixels, in whole cells of the backbone's third stage."""
    cell = 2 * PATCH_PIXELS
    cells = (size / cell) ** 2
    rows = int(np.clip(round((cells * height / width) ** 0.5), 1, cells))
    return rows * cell, max(1, round(cells / rows)) * cell


def _principal_axes(engine: Engine, features: Features, pixels: Array) -> dict[str, Array]:
    patches = np.concatenate([engine.get(batch) for batch in engine.in_batches(features, pixels)])
    patches = patches.reshape(-1, patches.shape[2])
    centre = patches.mean(0)
    patches -= centre
    _, axes = np.linalg.eigh((patches.T @ patches).astype(np.float64))
    return {"centre": centre, "axes": np.ascontiguousarray(axes[:, -_DIMENSIONS:], np.float32)}
