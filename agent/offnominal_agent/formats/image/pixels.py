"""Decodes a frame: upright, cropped to the region of interest, and no larger than a detector needs."""

import io
import math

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

LONGEST_SIDE = 320
MOST_PIXELS = 80_000_000
Roi = tuple[int, int, int, int]
"""Left, top, width and height, in the pixels of the upright frame."""
_LOOK_AHEAD = bytes(8)
"""The decoder reads this far past the last block that it needs."""
_NOISE = bytes(range(255)) * 8
_SIDEWAYS = (5, 6, 7, 8)


def decode(frame: Frame, roi: Roi | None) -> Array:
    """uint8 (h, w) or (h, w, 3), or uint16 (h, w). Raises FaultyFrame."""
    if frame.oversized:
        raise FaultyFrame(CameraFault.OVERSIZED)
    if not frame.body:
        raise FaultyFrame(CameraFault.MISSING)
    try:
        if frame.body.startswith(JPEG):
            return _whole_jpeg(frame.body, roi)
        if frame.body.startswith(TIFF):
            return _pixels(TiffImageFile(io.BytesIO(frame.body)), roi)
        reader = BmpImageFile if frame.body.startswith(BMP) else PngImageFile
        return _pixels(reader(io.BytesIO(frame.body)), roi)
    except FaultyFrame:
        raise
    except Exception as error:  # Pillow has no one class for what a damaged file raises.
        raise FaultyFrame(CameraFault.CUT_OFF) from error


def _whole_jpeg(body: bytes, roi: Roi | None) -> Array:
    def ending_in(tail: bytes) -> Array:
        return _pixels(JpegImageFile(io.BytesIO(scans.data + tail)), roi)

    scans = jpeg.scans_of(body)
    if scans.count == 1:
        # With no end marker to stop at, the decoder raises if it runs out of data.
        return ending_in(_LOOK_AHEAD)
    # Several scans need the marker. A whole last scan reads nothing of what is put before it.
    pixels = ending_in(jpeg.END)
    if not np.array_equal(pixels, ending_in(_NOISE + jpeg.END)):
        raise FaultyFrame(CameraFault.CUT_OFF)
    return pixels


def _pixels(file: ImageFile, roi: Roi | None) -> Array:
    if file.width * file.height > MOST_PIXELS:
        raise FaultyFrame(CameraFault.OVERSIZED)
    if file.mode in ("F", "I"):
        raise FaultyFrame(CameraFault.TOO_DEEP)
    # Pillow gives a TIFF's size as it is when upright.
    sideways = file.format != "TIFF" and file.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS
    full_width, full_height = file.size[::-1] if sideways else file.size
    left, top, width, height = roi or (0, 0, full_width, full_height)
    if not (0 <= left < left + width <= full_width and 0 <= top < top + height <= full_height):
        raise FaultyFrame(CameraFault.OUTSIDE_ROI)

    # A JPEG can be decoded at a half, a quarter or an eighth of its size, for much less work.
    shrink = min(LONGEST_SIDE / max(width, height), 1)
    file.draft(None, (math.ceil(file.width * 2 * shrink), math.ceil(file.height * 2 * shrink)))
    ImageOps.exif_transpose(file, in_place=True)
    drafted = max(file.size) / max(full_width, full_height)
    start = [math.floor(edge * drafted) for edge in (left, top)]
    end = [math.ceil(edge * drafted) for edge in (left + width, top + height)]
    region = file.crop((start[0], start[1], min(end[0], file.width), min(end[1], file.height)))

    size = max(round(width * shrink), 1), max(round(height * shrink), 1)
    deep = region.mode.startswith("I")
    mode = "I" if deep else "L" if region.mode in ("1", "L", "LA") else "RGB"
    small = region.convert(mode).resize(size, Image.Resampling.BILINEAR)
    return np.asarray(small).astype(np.uint16 if deep else np.uint8)
