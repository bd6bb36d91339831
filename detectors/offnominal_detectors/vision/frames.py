"""Checking frames, and taking them to a network's size and back."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

from offnominal_detectors.contract import FOLDS, Array, Scorer

FEWEST_FRAMES = 8
LARGEST_SIZE = 2048
"""The side of a square with the most pixels that a detector is given."""


def checked(X: Any, shape: list[int] | None = None) -> Array:
    """`shape` is that of the frames at fitting, once there has been one."""
    frames = np.asarray(X)
    is_picture = frames.ndim >= 3 and frames.shape[3:] in ((), (3,)) and 0 not in frames.shape[1:]
    if frames.dtype != np.uint8 or not is_picture:
        raise ValueError(
            f"frames must be uint8, of shape (n, h, w) or (n, h, w, 3), not {frames.dtype} {frames.shape}"
        )
    if shape is not None and list(frames.shape[1:]) != shape:
        raise ValueError(
            f"the model was fitted on frames of shape {tuple(shape)}, not {frames.shape[1:]}. "
            "Resize or convert them, or fit again"
        )
    return frames


def to_fit(X: Any) -> Array:
    frames = checked(X)
    if len(frames) < FEWEST_FRAMES:
        raise ValueError(f"fitting needs at least {FEWEST_FRAMES} normal frames, and got {len(frames)}")
    return frames


def warmed_up(scorer: Scorer, shape: list[int], device: str) -> Scorer:
    """A GPU's first frame takes seconds, for which no part should wait."""
    if device != "cpu":
        blank = np.zeros((1, *shape), np.uint8)
        scorer.score(blank)
        scorer.explain(blank)
    return scorer


def assign_folds(count: int) -> Array:
    """A fold for each of so many frames, such that each fold holds some of every look.

    The order changes with each round: a fixed one could give a fold every part from one of four moulds.
    """
    rounds = np.tile(np.arange(FOLDS), (-(-count // FOLDS), 1))
    return np.random.default_rng(0).permuted(rounds, axis=1).ravel()[:count]


def mean_of_highest(values: Array, count: int) -> Array:
    """Along the last axis."""
    means: Array = np.partition(values, -count)[..., -count:].mean(-1)
    return means


def spread_over(frames: Array, most: int) -> Array:
    """At most this many frames, spread over all of them. A fixed stride could lock on to a line's cycle."""
    bounds = np.linspace(0, len(frames), min(most, len(frames)) + 1).astype(int)
    return frames.take(np.random.default_rng(0).integers(bounds[:-1], bounds[1:]), axis=0)


def resized(picture: Array, height: int, width: int) -> Array:
    """A frame or a float32 heat map. Pillow averages as it shrinks, so fine patterns do not alias."""
    if picture.shape[:2] == (height, width):
        return picture
    # The width first, as on a GPU. Pillow rounds after each side, and may choose either order.
    narrow = Image.fromarray(picture).resize((width, len(picture)), Image.Resampling.BILINEAR)
    return np.asarray(narrow.resize((width, height), Image.Resampling.BILINEAR))


def planes(frames: Array, height: int, width: int) -> Array:
    """uint8 (n, channels, height, width)."""
    small = np.stack([resized(frame, height, width) for frame in frames])
    return small[:, None] if small.ndim == 3 else small.transpose(0, 3, 1, 2)


def heat_maps(grids: Iterable[Array], height: int, width: int) -> Array:
    """For each frame a coarse grid of values, smoothed and enlarged to this size."""
    from scipy.ndimage import gaussian_filter

    maps = [resized(gaussian_filter(grid, sigma=1), height, width) for grid in grids]
    return np.array(maps, np.float32).reshape(-1, height, width)
