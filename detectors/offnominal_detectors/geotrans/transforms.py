"""The paper's 72 transforms, as one table of where each pixel comes from."""

from itertools import product

import numpy as np

from offnominal_detectors.contract import Array
from offnominal_detectors.vision.engine import Tensor

TRANSFORMS = 72


def pixel_sources(channels: int, side: int) -> Array:
    """(72, channels, side, side) indices into a flattened frame. The first transform changes nothing."""
    pixels = np.arange(channels * side * side).reshape(channels, side, side)
    shift = side // 4
    starts = (shift, 0, 2 * shift)
    tables = []
    for flip, top, left, turns in product((False, True), starts, starts, range(4)):
        flipped = pixels[:, :, ::-1] if flip else pixels
        reflected = np.pad(flipped, ((0, 0), (shift, shift), (shift, shift)), mode="symmetric")
        shifted = reflected[:, top : top + side, left : left + side]
        tables.append(np.rot90(shifted, turns, axes=(1, 2)))
    return np.stack(tables)


def scaled(pixels: Tensor) -> Tensor:
    """From 0…255 to −1…1, in float32."""
    return pixels / np.float32(127.5) - 1


def views(images: Tensor, sources: Tensor) -> Tensor:
    """Every transform of every image in one gather: (images × transforms, channels, side, side)."""
    return images.reshape(len(images), -1)[:, sources].reshape(-1, *sources.shape[1:])
