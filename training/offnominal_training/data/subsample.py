"""Bounds the memory of a fit: of a long history it keeps blocks of rows, spread evenly over all of it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from offnominal_agent.core.samples import ABSENT, Flag, Samples, join
from offnominal_agent.errors import UserError

MOST_VALUES = 12_000_000
MOST_ROWS = 1_000_000


def thinned(chunks: Iterable[Samples], notes: list[str]) -> Samples:
    """Where rows were left out, the next is marked as a break, and `notes` says so."""
    blocks: list[tuple[int, Samples, dict[str, float]]] = []
    last_values: dict[str, float] = {}
    stride, number, read, kept = 1, 0, 0, 0
    for chunk in chunks:
        read += len(chunk)
        most_rows = min(MOST_ROWS, MOST_VALUES // max(len(chunk.channels), 1))
        length = most_rows // 256
        for start in range(0, len(chunk), length):
            block = chunk.take(slice(start, start + length))
            if number % stride == 0:
                # A copy, since a view would keep its whole chunk alive.
                blocks.append((number, block.take(np.arange(len(block))), dict(last_values)))
                kept += len(block)
            last_values |= _last_values(block)
            number += 1
            if kept > most_rows:
                stride *= 2
                blocks = [entry for entry in blocks if entry[0] % stride == 0]
                kept = sum(len(entry[1]) for entry in blocks)
    if not blocks:
        raise UserError("there is no history to learn from.")
    if stride == 1:
        return join([block for _, block, _ in blocks])
    notes.append(f"Learned from {kept:,} of {read:,} rows, in blocks spread over all of them.")
    return join([part for _, block, before in blocks for part in (_resumption(block, before), block)])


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
