"""Moves readings from one zero of a sensor to another."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from msgspec import Struct

from offnominal_agent.core.samples import ABSENT, Samples
from offnominal_detectors.contract import Floats
from offnominal_training.data.segments import Segment

Offsets = dict[str, float]
"""By channel, what is added to its readings."""


class Rezero(Struct, frozen=True):
    """From `since` on, a channel reads `offset` more than it did."""

    channel: str
    offset: float
    since: int


def total(rezeros: Iterable[Rezero]) -> Offsets:
    offsets: Offsets = {}
    for each in rezeros:
        offsets[each.channel] = offsets.get(each.channel, 0) + each.offset
    return offsets


def between(source: Offsets, target: Offsets) -> Offsets:
    """What takes readings that have had `source` added to ones that have had `target` added."""
    return {channel: target.get(channel, 0) - source.get(channel, 0) for channel in source | target}


def shifted_samples(samples: Samples, offsets: Offsets) -> Samples:
    return replace(samples, values=samples.values + _row(offsets, samples.channels))


def shifted_steps(segment: Segment, offsets: Offsets, channels: Sequence[str]) -> Segment:
    """`channels` are the first columns of the segment."""
    if not any(offsets.values()):
        return segment
    values = segment.values.copy()
    values[:, : len(channels)] += _row(offsets, channels)
    return replace(segment, values=values)


def _row(offsets: Offsets, channels: Sequence[str]) -> Floats:
    """Names are matched as those of any samples are."""
    row = Samples.of(list(offsets), np.zeros(1), np.array(list(offsets.values()))).columns(tuple(channels))
    return np.where(row == ABSENT, 0, row)
