"""Bounds the memory of a fit: of a long history it keeps a part, spread evenly over all of it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from offnominal_agent.core.samples import ABSENT, Flag, Samples, join
from offnominal_agent.errors import UserError

MOST_VALUES = 12_000_000
MOST_ROWS = 1_000_000


T = TypeVar("T")


class NoHistory(UserError):
    """Nothing is left to learn from."""


class Decimator(Generic[T]):
    """Keeps every `stride`th item of a stream, and doubles the stride whenever that would be too much."""

    def __init__(self) -> None:
        self.stride = 1
        self._kept: list[tuple[int, float, T]] = []
        self._number, self._load = -1, 0.0

    def wants_next(self) -> bool:
        """Call it once for each item of the stream."""
        self._number += 1
        return self._number % self.stride == 0

    def keep(self, item: T, share: float) -> None:
        """`share` is how much of the room the item takes."""
        self._kept.append((self._number, share, item))
        self._load += share
        if self._load > 1 + 1e-9:
            self.stride *= 2
            self._kept = [entry for entry in self._kept if entry[0] % self.stride == 0]
            self._load = sum(share for _, share, _ in self._kept)

    @property
    def items(self) -> list[T]:
        return [item for _, _, item in self._kept]


def most_for(width: int) -> int:
    """How many rows or steps of this width a fit learns from."""
    return min(MOST_ROWS, MOST_VALUES // max(width, 1))


def thinned(chunks: Iterable[Samples], notes: list[str]) -> Samples:
    """In blocks. Where rows were left out, the next is marked as a break, and `notes` says so."""
    blocks: Decimator[tuple[Samples, dict[str, float]]] = Decimator()
    last_values: dict[str, float] = {}
    read = 0
    for chunk in chunks:
        read += len(chunk)
        most_rows = most_for(len(chunk.channels))
        length = most_rows // 256
        for start in range(0, len(chunk), length):
            block = chunk.take(slice(start, start + length))
            if blocks.wants_next():
                # A copy, since a view would keep its whole chunk alive.
                blocks.keep((block.take(np.arange(len(block))), dict(last_values)), len(block) / most_rows)
            last_values |= _last_values(block)
    if not blocks.items:
        raise NoHistory("there is no history to learn from.")
    if blocks.stride == 1:
        return join([block for block, _ in blocks.items])
    kept = sum(len(block) for block, _ in blocks.items)
    notes.append(f"Learned from {kept:,} of {read:,} rows, in blocks spread over all of them.")
    return join([part for block, before in blocks.items for part in (_resumption(block, before), block)])


def _last_values(block: Samples) -> dict[str, float]:
    last = block.values[-1]
    if (last == ABSENT).any():
        from_end = (block.values[::-1] != ABSENT).argmax(axis=0)
        last = block.values[len(block) - 1 - from_end, np.arange(len(last))]
    return {
        channel: value
        for channel, value in zip(block.channels, last.tolist(), strict=True)
        if value != ABSENT
    }


def _resumption(block: Samples, before: dict[str, float]) -> Samples:
    """A break that carries each channel's last value, which one sent on change may not repeat for hours."""
    row = Samples.of(
        list(before), block.times[:1] - 1, np.array(list(before.values())), Flag.BREAK | Flag.RETAINED
    )
    return replace(row, received=block.received[:1])
