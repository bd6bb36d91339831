"""Simulated frames of a bracket, for checks that must run with no download."""

import numpy as np
from PIL import Image, ImageDraw

from offnominal_detectors.contract import Array

_OUTLINE = np.array([(0.2, 0.15), (0.45, 0.15), (0.45, 0.6), (0.8, 0.6), (0.8, 0.8), (0.2, 0.8)])


def brackets(count: int, height: int, width: int, seed: int = 0) -> Array:
    """Colour frames of a good part, each placed and lit a little differently."""
    random = np.random.default_rng(seed)
    frames = np.empty((count, height, width, 3), np.uint8)
    for frame in frames:
        picture = Image.new("RGB", (width, height), (40, 50, 60))
        corners = (_OUTLINE + random.uniform(-0.02, 0.02, 2)) * (width, height)
        ImageDraw.Draw(picture).polygon(corners.ravel().tolist(), fill=(190, 170, 120))
        lit = np.asarray(picture) * random.uniform(0.95, 1.05)
        frame[:] = np.clip(lit + random.normal(0, 3, frame.shape), 0, 255)
    return frames


def stain(height: int, width: int) -> tuple[slice, slice]:
    """The rows and columns that `stained` darkens."""
    return slice(int(0.3 * height), int(0.42 * height)), slice(int(0.27 * width), int(0.39 * width))


def stained(frames: Array) -> Array:
    rows, columns = stain(*frames.shape[1:3])
    result = frames.copy()
    result[:, rows, columns] = 10
    return result
