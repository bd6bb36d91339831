"""Finds out whether a JPEG is whole.

A decoder that meets the end marker too soon makes up the rest without a word, and cameras
that drop data often do append that marker.
"""

import re
from dataclasses import dataclass

from offnominal_agent.core.frame import CameraFault, FaultyFrame

END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_START_OF_SCAN = 0xDA
_STARTS_OF_FRAME = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA)
_COEFFICIENTS = 64
_MOST_SCANS = 100
"""Encoders write about ten, and each costs a pass over the whole picture."""
_MOST_SEGMENTS = 10_000


@dataclass(frozen=True, slots=True)
class Scans:
    data: bytes
    """The file up to the end of its last scan, without the end marker."""
    count: int


def scans_of(body: bytes) -> Scans:
    """Raises FaultyFrame unless the scans' headers promise every coefficient of every colour."""
    position, count, end = 2, 0, len(body)
    colours, progressive, finished = 1, False, set[tuple[int, int]]()
    for _ in range(_MOST_SEGMENTS):
        found = _MARKER.search(body, position)
        if found is None or found[0] == END:
            end = found.start() if found else end
            break
        position = found.end() + int.from_bytes(body[found.end() : found.end() + 2])
        kind, header = found[0][1], body[found.end() + 2 : position]
        if kind in _STARTS_OF_FRAME:
            colours = int.from_bytes(header[5:6])
            progressive = kind & 3 == 2
        elif kind == _START_OF_SCAN and len(header) >= 6:
            count += 1
            first, last, precision = header[-3:] if progressive else (0, _COEFFICIENTS - 1, 0)
            if precision & 15 == 0:
                finished |= {
                    (colour, each) for colour in header[1:-3:2][:4] for each in range(first, last + 1)
                }
        if count > _MOST_SCANS:
            raise FaultyFrame(CameraFault.OVERSIZED)
    if len(finished) < colours * _COEFFICIENTS:
        raise FaultyFrame(CameraFault.CUT_OFF)
    return Scans(body[:end], count)
