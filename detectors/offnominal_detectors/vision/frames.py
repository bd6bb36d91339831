"""Checking frames, and taking them to a network's size and back."""

from typing import Any

import numpy as np
from PIL import Image

from offnominal_detectors.contract import Array

FEWEST_FRAMES = 8
_MOST_HELD_OUT = 500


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


def split(frames: Array) -> tuple[Array, Array]:
    """The earlier frames, and the last tenth, which shows how unseen normal frames score."""
    if len(frames) < FEWEST_FRAMES:
        raise ValueError(f"fitting needs at least {FEWEST_FRAMES} normal frames, and got {len(frames)}")
    held_out = int(np.clip(len(frames) // 10, 2, _MOST_HELD_OUT))
    return frames[:-held_out], frames[-held_out:]


def spread_over(frames: Array, most: int) -> Array:
    """At most this many frames, evenly spaced in time."""
    return frames.take(np.linspace(0, len(frames) - 1, min(most, len(frames))).astype(int), axis=0)


def resized(pictures: Array, height: int, width: int) -> Array:
    """Frames or float32 heat maps. Pillow averages as it shrinks, so fine patterns do not alias."""
    result = np.empty((len(pictures), height, width, *pictures.shape[3:]), pictures.dtype)
    for index, picture in enumerate(pictures):
        result[index] = Image.fromarray(picture).resize((width, height), Image.Resampling.BILINEAR)
    return result


def planes(frames: Array, height: int, width: int) -> Array:
    """uint8 (n, channels, height, width)."""
    small = resized(frames, height, width)
    return small[:, None] if small.ndim == 3 else small.transpose(0, 3, 1, 2)


def heat_maps(cells: Array, height: int, width: int) -> Array:
    """A value for each cell of a coarse grid, smoothed and enlarged to the frames' size."""
    from scipy.ndimage import gaussian_filter

    return resized(gaussian_filter(cells, sigma=1, axes=(1, 2)), height, width)
