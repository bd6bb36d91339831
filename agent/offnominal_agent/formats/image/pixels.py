"""Decodes a frame: upright, cropped to the region of interest, and at the size that is asked for."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.BmpImagePlugin import BmpImageFile
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from offnominal_agent.core.frame import BMP, JPEG, TIFF, CameraFault, FaultyFrame, Frame
from offnominal_agent.formats.image import jpeg
from offnominal_detectors.contract import Array

MOST_PIXELS = 80_000_000
Roi = tuple[int, int, int, int]
"""Left, top, width and height, in the pixels of the upright frame."""
Size = tuple[int, int]
"""Height and width."""
_PREVIEW_SIDE = 320
_LOOK_AHEAD = bytes(8)
"""The decoder reads this far past the last block that it needs."""
_NOISE = bytes(range(255)) * 8
_SIDEWAYS = (5, 6, 7, 8)


def decode(frame: Frame, roi: Roi | None, size: Size | None = None) -> Array:
    """uint8 (h, w) or (h, w, 3), or uint16 (h, w). Raises FaultyFrame.

    With no `size`, it is shrunk to one that a person can look at.
    """
    with _as_camera_fault(frame):
        if frame.body.startswith(JPEG):
            return _whole_jpeg(frame.body, roi, size)
        return _pixels(_opened(frame.body), roi, size)


def measure(frame: Frame, roi: Roi | None) -> Size:
    """The watched region as it was sent, read from the header alone. Raises FaultyFrame."""
    with _as_camera_fault(frame):
        _, _, width, height = _region(_opened(frame.body), roi)
        return height, width


def shrunk(size: Size, side: float) -> Size:
    """To the area of a square of this side, if it is larger."""
    height, width = size
    scale = min(side / math.sqrt(height * width), 1)
    return max(round(height * scale), 1), max(round(width * scale), 1)


@contextmanager
def _as_camera_fault(frame: Frame) -> Iterator[None]:
    if frame.oversized:
        raise FaultyFrame(CameraFault.OVERSIZED)
    if not frame.body:
        raise FaultyFrame(CameraFault.MISSING)
    try:
        yield
    except FaultyFrame:
        raise
    except Exception as error:  # Pillow has no one class for what a damaged file raises.
        raise FaultyFrame(CameraFault.CUT_OFF) from error


def _opened(body: bytes) -> ImageFile:
    file = io.BytesIO(body)
    if body.startswith(JPEG):
        return JpegImageFile(file)
    if body.startswith(TIFF):
        return TiffImageFile(file)
    return BmpImageFile(file) if body.startswith(BMP) else PngImageFile(file)


def _whole_jpeg(body: bytes, roi: Roi | None, size: Size | None) -> Array:
    def ending_in(tail: bytes) -> Array:
        return _pixels(_opened(scans.data + tail), roi, size)

    scans = jpeg.scans_of(body)
    if scans.count == 1:
        # With no end marker to stop at, the decoder raises if it runs out of data.
        return ending_in(_LOOK_AHEAD)
    # Several scans need the marker. A whole last scan reads nothing of what is put before it.
    pixels = ending_in(jpeg.END)
    if not np.array_equal(pixels, ending_in(_NOISE + jpeg.END)):
        raise FaultyFrame(CameraFault.CUT_OFF)
    return pixels


def _region(file: ImageFile, roi: Roi | None) -> Roi:
    if file.width * file.height > MOST_PIXELS:
        raise FaultyFrame(CameraFault.OVERSIZED)
    if file.mode in ("F", "I"):
        raise FaultyFrame(CameraFault.TOO_DEEP)
    # Pillow gives a TIFF's size as it is when upright.
    sideways = file.format != "TIFF" and file.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS
    full_width, full_height = file.size[::-1] if sideways else file.size
    left, top, width, height = region = roi or (0, 0, full_width, full_height)
    if not (0 <= left < left + width <= full_width and 0 <= top < top + height <= full_height):
        raise FaultyFrame(CameraFault.OUTSIDE_ROI)
    return region


def _pixels(file: ImageFile, roi: Roi | None, size: Size | None) -> Array:
    left, top, width, height = _region(file, roi)
    rows, columns = size or shrunk((height, width), _PREVIEW_SIDE)

    # A JPEG can be decoded at a half, a quarter or an eighth of its size, for much less work.
    longest, shrink = max(file.size), max(rows / height, columns / width)
    file.draft(None, (math.ceil(file.width * 2 * shrink), math.ceil(file.height * 2 * shrink)))
    ImageOps.exif_transpose(file, in_place=True)
    drafted = max(file.size) / longest
    start = [math.floor(edge * drafted) for edge in (left, top)]
    end = [math.ceil(edge * drafted) for edge in (left + width, top + height)]
    region = file.crop((start[0], start[1], min(end[0], file.width), min(end[1], file.height)))

    deep = region.mode.startswith("I")
    mode = "I" if deep else "L" if region.mode in ("1", "L", "LA") else "RGB"
    small = region.convert(mode).resize((columns, rows), Image.Resampling.BILINEAR)
    return np.asarray(small, np.uint16 if deep else np.uint8)
