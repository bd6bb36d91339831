"""Chooses the frames that a camera's model learns from, and the form that it gives them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.camera.frame import FaultyFrame, Frame
from offnominal_agent.core.camera.pictures import as_jpeg
from offnominal_agent.core.camera.pipeline import digest
from offnominal_agent.core.camera.pixels import decode
from offnominal_agent.core.camera.view import DEEPEST, Exposure, Light, View, conformed, eight_bit, full_scale
from offnominal_agent.core.timestamps import iso
from offnominal_agent.errors import UserError
from offnominal_agent.text import listed
from offnominal_detectors.contract import Array
from offnominal_training.calibrate import needed

MOST_BYTES = 2**28
"""Of decoded frames: about 870 large ones in colour."""
_REPEAT = "the same as an earlier one"
_LeftOut = defaultdict[str, list[str]]
"""The names of frames, by what is wrong with them."""


@dataclass(frozen=True, slots=True)
class Album:
    pixels: Array
    names: list[str]
    times: list[int]
    view: View
    notes: list[str]


@dataclass(frozen=True, slots=True)
class _Shot:
    name: str
    time: int
    pixels: Array


def collect(monitor: Monitor, frames: Iterable[Frame]) -> Album:
    left_out: _LeftOut = defaultdict(list)
    shots, stride = _decoded(monitor, frames, left_out)
    _require_enough(shots, left_out)
    shape, levels = _common_shape(shots), _levels(shots)
    shots = [_Shot(shot.name, shot.time, conformed(shot.pixels, shape, levels)) for shot in shots]

    lights = [Light.of(shot.pixels) for shot in shots]
    exposure, well_lit = Exposure.fit(lights), []
    for shot, light in zip(shots, lights, strict=True):
        if fault := exposure.fault(light):
            left_out[fault].append(shot.name)
        else:
            well_lit.append(shot)
    _require_enough(well_lit, left_out)

    pixels = np.stack([shot.pixels for shot in well_lit])
    normal = np.frombuffer(as_jpeg(_typical(pixels)), np.uint8)
    notes = [f"Frames are scored at {shape[1]} x {shape[0]} pixels, in {'colour' if shape[2:] else 'grey'}."]
    if stride > 1:
        notes.append(f"Learned from one frame in {stride}, spread over all of them.")
    return Album(
        pixels,
        [shot.name for shot in well_lit],
        [shot.time for shot in well_lit],
        View(shape=shape, levels=levels, exposure=exposure, normal=normal),
        notes + _told(left_out),
    )


def _decoded(monitor: Monitor, frames: Iterable[Frame], left_out: _LeftOut) -> tuple[list[_Shot], int]:
    """The sound ones of every `stride`th frame. The stride doubles whenever they would be too many."""
    shots: list[_Shot] = []
    known: set[bytes] = set()
    stride, largest = 1, 0
    for number, frame in enumerate(frames):
        if number % stride:
            continue
        name = frame.name or iso(frame.time)
        try:
            pixels = decode(frame, monitor.roi)
        except FaultyFrame as faulty:
            left_out[faulty.fault].append(name)
            continue
        # A copy among the held-out frames would score as seen, and pull the limits down.
        picture = digest(pixels)
        if flaw := Exposure().fault(Light.of(eight_bit(pixels))) or (picture in known and _REPEAT):
            left_out[flaw].append(name)
            continue
        known.add(picture)
        shots.append(_Shot(name, frame.time, pixels))
        largest = max(largest, pixels.nbytes)
        if len(shots) * largest > MOST_BYTES:
            shots, stride = shots[::2], 2 * stride
    return shots, stride


def _common_shape(shots: list[_Shot]) -> tuple[int, ...]:
    """The size of most frames, or a middle one where they vary. In colour if most are."""
    sizes = [shot.pixels.shape[:2] for shot in shots]
    size, count = Counter(sizes).most_common(1)[0]
    if 2 * count <= len(shots):
        size = tuple(np.median(sizes, axis=0).astype(int).tolist())
    in_colour = sum(shot.pixels.ndim == 3 for shot in shots)
    return (*size, 3) if 2 * in_colour > len(shots) else size


def _levels(shots: list[_Shot]) -> tuple[int, int]:
    """A thermal camera uses a sliver of its 16 bits, so the range that history shows is spread over all 8."""
    ranges = [(shot.pixels.min(), shot.pixels.max()) for shot in shots if shot.pixels.dtype == np.uint16]
    if 2 * len(ranges) <= len(shots):
        return 0, DEEPEST
    low, high = np.median(ranges, axis=0).astype(int).tolist()
    room = (high - low) // 2 + 1
    return max(low - room, 0), min(high + room, full_scale(high))


def _typical(pixels: Array) -> Array:
    """The frame nearest to the median of all."""
    coarse = pixels[:, ::8, ::8].reshape(len(pixels), -1).astype(np.float32)
    typical: Array = pixels[np.abs(coarse - np.median(coarse, axis=0)).sum(axis=1).argmin()]
    return typical


def _require_enough(shots: list[_Shot], left_out: _LeftOut) -> None:
    if len(shots) < (least := needed("frames", 1)):
        problem = f"too little history. At least {least} normal frames are needed, and it has {len(shots)}."
        raise UserError(" ".join([problem, *_told(left_out), "Record or supply more."]))


def _told(left_out: _LeftOut) -> list[str]:
    return [f"Left out {len(names)} as {flaw}: {listed(names)}." for flaw, names in left_out.items()]
