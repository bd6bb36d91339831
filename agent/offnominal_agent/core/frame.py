"""A frame as it came, and what can be wrong with one."""

import unicodedata
from enum import StrEnum

from msgspec import Struct

from offnominal_agent.core.samples import word_code

JPEG = b"\xff\xd8\xff"
PNG = b"\x89PNG"
BMP = b"BM"
TIFF = (b"II*\0", b"MM\0*")
IMAGE_FORMATS = "JPEG, PNG, BMP or TIFF"


class Frame(Struct, frozen=True):
    body: bytes
    """An image file. Empty for a part whose message held none."""
    time: int = 0
    part: str | None = None
    name: str = ""
    """Its path, if it is a file."""
    oversized: bool = False
    """It was too large to read, and `body` is empty."""
    timed: bool = False
    """Its message said when it was taken."""
    mode: str | None = None
    """The product that it shows, for a monitor with `mode`."""


def mode_of(product: str | None) -> float | None:
    """A product's number. "7" and "07" are one, and so are "A" and "a", but "1.1" and "1.10" are two."""
    name = unicodedata.normalize("NFC", product or "").strip()
    return word_code(name.lstrip("0") if name.isdecimal() else name) if name else None


class CameraFault(StrEnum):
    """A fault of the camera, in the words that follow "the frame is"."""

    CUT_OFF = "cut off or damaged"
    MISSING = "missing or unreadable"
    OVERSIZED = "oversized"
    OUTSIDE_ROI = "too small for the roi"
    TOO_DEEP = "not of 8 or 16 bits"
    DARK = "dark"
    BLOWN_OUT = "blown out"
    FLAT = "one flat colour"
    FROZEN = "frozen"
    NO_PRODUCT = "without the product that `mode` asks for"


class FaultyFrame(Exception):
    def __init__(self, fault: CameraFault) -> None:
        self.fault = fault
