"""What a model knows of its camera: the form of its frames, and how they are usually lit."""

from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec import Struct

from offnominal_agent.core.frame import CameraFault
from offnominal_detectors.contract import Array

if TYPE_CHECKING:
    from PIL.Image import Image

BLACK, WHITE = 20, 245
DEEPEST = 2**16 - 1
_ROUNDING, _NOISE = 1, 16
"""How many levels the pixels of a flat frame span: from a decoder, and at most from a covered lens."""


class Light(NamedTuple):
    """How a frame is lit. The levels leave out a thousandth of the pixels, such as hot or dead ones."""

    shadows: float
    highlights: float
    white_share: float
    contrast: float
    """From the least to the greatest pixel, in the colour that varies most."""
    is_white: bool

    @classmethod
    def of(cls, pixels: Array) -> "Light":
        colours = [pixels] if pixels.ndim == 2 else [pixels[..., each].copy() for each in range(3)]
        # In the frame's own depth, since a thermal image may lie within one level of 8 bits.
        contrast = max(int(np.ptp(colour)) for colour in colours)
        # By its brightest colour, so that a scene under red or blue light is not taken for dark.
        levels = eight_bit(reduce(np.maximum, colours))
        shares = np.cumsum(_picture(levels).histogram()) / levels.size
        shadows, highlights = np.searchsorted(shares, [0.001, 0.999]).tolist()
        is_white = shadows >= WHITE and int(pixels.min()) >= WHITE
        return cls(shadows, highlights, float(1 - shares[WHITE - 1]), contrast, is_white)


class Exposure(Struct, frozen=True):
    """The bounds of usable lighting. The defaults hold for any scene, and a fit narrows them."""

    least_highlights: float = BLACK
    most_shadows: float = WHITE
    most_white: float = 0.5
    flat_contrast: float = _ROUNDING

    @classmethod
    def fit(cls, lights: list[Light]) -> "Exposure":
        shadows, highlights, _, contrast, _ = np.median(lights, axis=0).tolist()
        white = float(np.quantile([light.white_share for light in lights], 0.9))
        flat = min(max(contrast / 8, _ROUNDING), _NOISE)
        return cls(max(highlights / 4, BLACK), min(2 * shadows, WHITE), (1 + white) / 2, flat)

    def fault(self, light: Light) -> CameraFault | None:
        if light.highlights < self.least_highlights:
            return CameraFault.DARK
        if light.contrast <= self.flat_contrast and not light.is_white:
            return CameraFault.FLAT
        # A backlit part with a piece missing also shows more white, but its shadows stay as they were.
        if light.white_share >= self.most_white and light.shadows >= self.most_shadows:
            return CameraFault.BLOWN_OUT
        return None


class CameraView(Struct, frozen=True, kw_only=True):
    shape: tuple[int, ...]
    """(h, w) or (h, w, 3)."""
    levels: tuple[int, int] = (0, DEEPEST)
    """The 16-bit values that are shown as black and as white."""
    exposure: Exposure = Exposure()
    normal: Array
    """A typical frame, as the bytes of a JPEG."""

    @property
    def size(self) -> tuple[int, int]:
        return self.shape[0], self.shape[1]


def conformed(pixels: Array, shape: tuple[int, ...], levels: tuple[int, int]) -> Array:
    """A frame that was decoded at this shape's size, in the depth and colours that a model takes."""
    pixels = eight_bit(pixels, levels)
    if pixels.ndim == len(shape):
        return pixels
    return np.asarray(_picture(pixels).convert("L" if len(shape) == 2 else "RGB"))


def _picture(pixels: Array) -> "Image":
    # Every monitor's model imports this module, and only cameras need Pillow.
    from PIL import Image

    return Image.fromarray(pixels)


def eight_bit(pixels: Array, levels: tuple[int, int] | None = None) -> Array:
    """Without `levels`, a 16-bit frame is shown by the depth that its own values suggest."""
    if pixels.dtype == np.uint8:
        return pixels
    black, white = levels or (0, full_scale(int(pixels.max())))
    return np.rint(np.interp(pixels, (black, white), (0, 255))).astype(np.uint8)


def full_scale(brightest: int) -> int:
    """Sensors of 10, 12 and 14 bits are saved in 16-bit files, often with no scaling."""
    return next(top for top in (2**10 - 1, 2**12 - 1, 2**14 - 1, DEEPEST) if brightest <= top)
