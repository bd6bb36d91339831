"""Chooses the frames that one product's model learns from, and the form that it gives them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from offnominal_agent.core.camera_view import (
    DEEPEST,
    CameraView,
    Exposure,
    Light,
    conformed,
    full_scale,
)
from offnominal_agent.core.frame import FaultyFrame, Frame
from offnominal_agent.core.timestamps import iso
from offnominal_agent.errors import UserError
from offnominal_agent.formats.image.pixels import Roi, Size, decode, measure
from offnominal_agent.kinds.frames.pictures import as_jpeg
from offnominal_agent.kinds.frames.pipeline import digest
from offnominal_agent.text import listed
from offnominal_detectors.contract import Array
from offnominal_detectors.vision.frames import spread_over
from offnominal_training.calibration.calibrate import needed

MOST_PIXELS = 2**28
"""Of decoded frames: 2,600 at the usual size, or 130 in full HD."""
_REPEAT = "the same as an earlier one"
_COARSE_SIDE = 40
T = TypeVar("T")


class TooFewFrames(UserError):
    pass


@dataclass(frozen=True, slots=True)
class FrameDataset:
    pixels: Array
    names: list[str]
    times: list[int]
    is_labelled: Array
    sent: Size
    """The size of the watched region, in a frame as it was sent."""
    view: CameraView
    notes: list[str]


@dataclass(slots=True)
class _Candidate:
    frame: Frame
    is_labelled: bool
    pixels: Array

    @property
    def name(self) -> str:
        return self.frame.name or iso(self.frame.time)


class _Sieve:
    """Leaves frames out, and remembers their names by what was wrong with them."""

    def __init__(self, candidates: list[_Candidate]) -> None:
        self.kept = candidates
        self._left_out: defaultdict[str, list[str]] = defaultdict(list)

    def sift(self, examine: Callable[[_Candidate], T]) -> list[T]:
        """What `examine` gives for those that are kept. It raises _Repeat or FaultyFrame for the rest."""
        found = list(self._examined(examine))
        self.kept = [each for each, _ in found]
        if len(found) < (least := needed("frames", 1)):
            problem = (
                f"too little history. At least {least} normal frames are needed, and it has {len(found)}."
            )
            if not found and self.notes:
                raise TooFewFrames(" ".join(["none of its frames can be used.", *self.notes]))
            raise TooFewFrames(" ".join([problem, *self.notes, "Record or supply more."]))
        return [result for _, result in found]

    def _examined(self, examine: Callable[[_Candidate], T]) -> Iterator[tuple[_Candidate, T]]:
        for each in self.kept:
            try:
                yield each, examine(each)
            except FaultyFrame as faulty:
                self._left_out[faulty.fault].append(each.name)
            except _Repeat:
                self._left_out[_REPEAT].append(each.name)

    @property
    def notes(self) -> list[str]:
        return [
            f"Left out {len(names)} as {flaw}: {listed(names)}." for flaw, names in self._left_out.items()
        ]


class _Repeat(Exception):
    pass


def collect(
    history: Sequence[Frame], labelled: Sequence[Frame], roi: Roi | None, size_for: Callable[[Size], Size]
) -> FrameDataset:
    """`labelled` are those that people have called normal. `size_for` gives the size to score a region at."""
    # They come first, so that of two copies the labelled one is kept.
    marked = [*((frame, True) for frame in labelled), *((frame, False) for frame in history)]
    sieve = _Sieve([_Candidate(frame, is_labelled, np.zeros(0)) for frame, is_labelled in marked])
    sent = _common_size(sieve.sift(lambda each: measure(each.frame, roi)))
    size, offered = size_for(sent), len(sieve.kept)
    sieve.kept = _within_memory(sieve.kept, MOST_PIXELS // (size[0] * size[1]))
    notes = []
    if len(sieve.kept) < offered:
        notes.append(f"Memory holds {len(sieve.kept):,} of the {offered:,} frames, spread over all of them.")

    _decode(sieve, roi, size)
    in_colour = sum(each.pixels.ndim == 3 for each in sieve.kept)
    shape = (*size, 3) if 2 * in_colour > len(sieve.kept) else size
    levels = _levels([each.pixels for each in sieve.kept])
    for each in sieve.kept:
        each.pixels = conformed(each.pixels, shape, levels)
    exposure = Exposure.fit([Light.of(each.pixels) for each in sieve.kept])
    sieve.sift(lambda each: _check_light(exposure, each.pixels))

    pixels = np.empty((len(sieve.kept), *shape), np.uint8)
    for row, each in zip(pixels, sieve.kept, strict=True):
        row[:], each.pixels = each.pixels, row
    normal = np.frombuffer(as_jpeg(_typical(pixels)), np.uint8)
    return FrameDataset(
        pixels,
        [each.name for each in sieve.kept],
        [each.frame.time for each in sieve.kept],
        np.array([each.is_labelled for each in sieve.kept]),
        sent,
        CameraView(shape=shape, levels=levels, exposure=exposure, normal=normal),
        notes + sieve.notes,
    )


def _common_size(sizes: list[Size]) -> Size:
    """That of most frames, or a middle one where they vary."""
    size, count = Counter(sizes).most_common(1)[0]
    height, width = size if 2 * count > len(sizes) else np.median(sizes, axis=0).astype(int).tolist()
    return height, width


def _within_memory(candidates: list[_Candidate], most: int) -> list[_Candidate]:
    """Labelled frames may take up to half of it before any is left out."""
    labelled = np.flatnonzero([each.is_labelled for each in candidates])
    others = np.arange(len(labelled), len(candidates))
    labelled = spread_over(labelled, max(most // 2, most - len(others)))
    return [candidates[at] for at in (*labelled, *spread_over(others, most - len(labelled)))]


def _decode(sieve: _Sieve, roi: Roi | None, size: Size) -> None:
    known: set[bytes] = set()

    def decoded(each: _Candidate) -> None:
        each.pixels = decode(each.frame, roi, size)
        _check_light(Exposure(), each.pixels)
        # A copy in another fold would score as seen, and pull the limits down.
        if (picture := digest(each.pixels)) in known:
            raise _Repeat
        known.add(picture)

    sieve.sift(decoded)


def _check_light(exposure: Exposure, pixels: Array) -> None:
    if fault := exposure.fault(Light.of(pixels)):
        raise FaultyFrame(fault)


def _levels(decoded: list[Array]) -> tuple[int, int]:
    """A thermal camera uses a sliver of its 16 bits, so the range that history shows is spread over all 8."""
    ranges = [(each.min(), each.max()) for each in decoded if each.dtype == np.uint16]
    if 2 * len(ranges) <= len(decoded):
        return 0, DEEPEST
    low, high = np.median(ranges, axis=0).astype(int).tolist()
    room = (high - low) // 2 + 1
    return max(low - room, 0), min(high + room, full_scale(high))


def _typical(pixels: Array) -> Array:
    """The frame nearest to the median of all."""
    stride = max(pixels.shape[1:3]) // _COARSE_SIDE + 1
    coarse = pixels[:, ::stride, ::stride].reshape(len(pixels), -1).astype(np.float32)
    typical: Array = pixels[np.abs(coarse - np.median(coarse, axis=0)).sum(axis=1).argmin()]
    return typical
