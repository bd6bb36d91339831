"""What a person is shown of a flagged frame: pictures, and where to look."""

import io

import numpy as np
from PIL import Image

from offnominal_detectors.contract import Array

_PLACES = (
    ("at the top left", "at the top", "at the top right"),
    ("on the left", "in the middle", "on the right"),
    ("at the bottom left", "at the bottom", "at the bottom right"),
)
_LONGEST_HEAT_SIDE = 640
_WIDESPREAD = 0.25
_HEAT_STEPS = np.linspace(0, 1, 64)
_HEAT_COLOURS = np.stack(
    [
        np.full_like(_HEAT_STEPS, 255),
        np.interp(_HEAT_STEPS, (0.3, 1), (230, 0)),
        np.zeros_like(_HEAT_STEPS),
        np.interp(_HEAT_STEPS, (0.25, 0.8), (0, 180)),
    ],
    axis=1,
).astype(np.uint8)
"""RGBA, from clear through yellow to a red that still lets the part show."""


def as_jpeg(pixels: Array) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=92)
    return file.getvalue()


def heat_png(heat: Array) -> bytes:
    file = io.BytesIO()
    # The page stretches it over the frame.
    stride = -(-max(heat.shape) // _LONGEST_HEAT_SIDE)
    heat = np.asarray(Image.fromarray(heat.astype(np.float32)).reduce(stride))
    steps = np.rint(_above_background(heat) * (len(_HEAT_STEPS) - 1)).astype(int)
    Image.fromarray(_HEAT_COLOURS[steps]).save(file, "PNG", compress_level=1)
    return file.getvalue()


def summary_of(heat: Array) -> str:
    """One of ten sentences, so that look-alike episodes share theirs."""
    relative = _above_background(heat)
    if not relative.any() or (relative > 0.5).mean() > _WIDESPREAD:
        return "Differs from normal over much of the frame"
    rows, columns = np.nonzero(relative == relative.max())
    row, column = rows[len(rows) // 2], columns[len(rows) // 2]
    return f"Differs from normal {_PLACES[3 * row // heat.shape[0]][3 * column // heat.shape[1]]}"


def difference(pixels: Array, normal: bytes) -> Array:
    """A heat map for detectors that give none: where the frame is unlike the typical one."""
    from scipy.ndimage import gaussian_filter

    apart = np.abs(pixels.astype(np.float32) - np.asarray(Image.open(io.BytesIO(normal))))
    smooth: Array = gaussian_filter(np.atleast_3d(apart).mean(axis=2), max(pixels.shape) / 64)
    return smooth


def _above_background(heat: Array) -> Array:
    """From 0, for the calmest quarter of the frame, to 1 at the peak."""
    excess = np.maximum(heat - np.quantile(heat, 0.25), 0)
    relative: Array = excess / (excess.max() or 1)
    return relative
