"""Chooses the frames that a camera's model learns from, and the form that it gives them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from offnominal_agent.config import Monitor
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
from offnominal_agent.formats.image.pixels import decode
from offnominal_agent.kinds.frames.pictures import as_jpeg
from offnominal_agent.kinds.frames.pipeline import digest
from offnominal_agent.text import listed
from offnominal_detectors.contract import Array
from offnominal_training.calibration.calibrate import needed
from offnominal_training.data.subsample import Decimator

MOST_BYTES = 2**28
"""Of decoded frames: about 870 large ones in colour."""
_REPEAT = "the same as an earlier one"
_LeftOut = defaultdict[str, list[str]]
"""The names of frames, by what is wrong with them."""


@dataclass(frozen=True, slots=True)
class FrameDataset:
    pixels: Array
    names: list[str]
    times: list[int]
    view: CameraView
    notes: list[str]


@dataclass(frozen=True, slots=True)
class DecodedFrame:
    name: str
    time: int
    pixels: Array


def collect(monitor: Monitor, frames: Iterable[Frame]) -> FrameDataset:
    left_out: _LeftOut = defaultdict(list)
    decoded, stride = _decoded(monitor, frames, left_out)
    _require_enough(decoded, left_out)
    shape, levels = _common_shape(decoded), _levels(decoded)
    decoded = [DecodedFrame(each.name, each.time, conformed(each.pixels, shape, levels)) for each in decoded]

    lights = [Light.of(each.pixels) for each in decoded]
    exposure, well_lit = Exposure.fit(lights), []
    for each, light in zip(decoded, lights, strict=True):
        if fault := exposure.fault(light):
            left_out[fault].append(each.name)
        else:
            well_lit.append(each)
    _require_enough(well_lit, left_out)

    pixels = np.stack([each.pixels for each in well_lit])
    normal = np.frombuffer(as_jpeg(_typical(pixels)), np.uint8)
    notes = [f"Frames are scored at {shape[1]} x {shape[0]} pixels, in {'colour' if shape[2:] else 'grey'}."]
    if stride > 1:
        notes.append(f"Learned from one frame in {stride}, spread over all of them.")
    return FrameDataset(
        pixels,
        [each.name for each in well_lit],
        [each.time for each in well_lit],
        CameraView(shape=shape, levels=levels, exposure=exposure, normal=normal),
        notes + _told(left_out),
    )


def _decoded(monitor: Monitor, frames: Iterable[Frame], left_out: _LeftOut) -> tuple[list[DecodedFrame], int]:
    """The sound ones of every `stride`th frame. Also the stride."""
    decoded: Decimator[DecodedFrame] = Decimator()
    known: set[bytes] = set()
    for frame in frames:
        if not decoded.wants_next():
            continue
        name = frame.name or iso(frame.time)
        try:
            pixels = decode(frame, monitor.roi)
        except FaultyFrame as faulty:
            left_out[faulty.fault].append(name)
            continue
        # A copy among the held-out frames would score as seen, and pull the limits down.
        picture = digest(pixels)
        if flaw := Exposure().fault(Light.of(pixels)) or (picture in known and _REPEAT):
            left_out[flaw].append(name)
            continue
        known.add(picture)
        decoded.keep(DecodedFrame(name, frame.time, pixels), pixels.nbytes / MOST_BYTES)
    return decoded.items, decoded.stride


def _common_shape(decoded: list[DecodedFrame]) -> tuple[int, ...]:
    """The size of most frames, or a middle one where they vary. In colour if most are."""
    sizes = [each.pixels.shape[:2] for each in decoded]
    size, count = Counter(sizes).most_common(1)[0]
    if 2 * count <= len(decoded):
        size = tuple(np.median(sizes, axis=0).astype(int).tolist())
    in_colour = sum(each.pixels.ndim == 3 for each in decoded)
    return (*size, 3) if 2 * in_colour > len(decoded) else size


def _levels(decoded: list[DecodedFrame]) -> tuple[int, int]:
    """A thermal camera uses a sliver of its 16 bits, so the range that history shows is spread over all 8."""
    ranges = [(each.pixels.min(), each.pixels.max()) for each in decoded if each.pixels.dtype == np.uint16]
    if 2 * len(ranges) <= len(decoded):
        return 0, DEEPEST
    low, high = np.median(ranges, axis=0).astype(int).tolist()
    room = (high - low) // 2 + 1
    return max(low - room, 0), min(high + room, full_scale(high))


def _typical(pixels: Array) -> Array:
    """The frame nearest to the median of all."""
    coarse = pixels[:, ::8, ::8].reshape(len(pixels), -1).astype(np.float32)
    typical: Array = pixels[np.abs(coarse - np.median(coarse, axis=0)).sum(axis=1).argmin()]
    return typical


def _require_enough(decoded: list[DecodedFrame], left_out: _LeftOut) -> None:
    if len(decoded) < (least := needed("frames", 1)):
        problem = f"too little history. At least {least} normal frames are needed, and it has {len(decoded)}."
        raise UserError(" ".join([problem, *_told(left_out), "Record or supply more."]))


def _told(left_out: _LeftOut) -> list[str]:
    return [f"Left out {len(names)} as {flaw}: {listed(names)}." for flaw, names in left_out.items()]
