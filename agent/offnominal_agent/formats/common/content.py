"""What one message says, under the source's own names. Every format is read into this."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np

from offnominal_agent.core.run_lengths import any_true
from offnominal_agent.core.samples import ABSENT, Flag, Times
from offnominal_agent.formats.common.errors import MAX_LOOSE_VALUES, MAX_MESSAGE_CELLS, Refusal
from offnominal_agent.formats.common.timestamps import UNSET
from offnominal_detectors.contract import Array, Floats

T = TypeVar("T")
Values = dict[str, float]


class Row(NamedTuple):
    time: int
    values: Values
    flag: int = 0


class Block(NamedTuple):
    """Many rows at once. A value may be ABSENT."""

    times: Times
    names: tuple[str, ...]
    values: Floats
    flag: int = 0

    def rows(self) -> Iterator[Row]:
        is_sparse = (self.values == ABSENT).any()
        for time, row in zip(self.times.tolist(), self.values, strict=True):
            pairs = zip(self.names, row.tolist(), strict=True)
            spoken = {name: value for name, value in pairs if value != ABSENT} if is_sparse else dict(pairs)
            yield Row(time, spoken, self.flag)


def check_cells(rows: int, channels: int) -> None:
    if rows * channels > MAX_MESSAGE_CELLS:
        cause = f"its rows times its channels come to over {MAX_MESSAGE_CELLS:,} values"
        raise Refusal("too_large", f"{cause}; send smaller batches")


def numbered(items: Sequence[T]) -> tuple[list[T], Array]:
    """The distinct items in order of first appearance, and each item's position among them."""
    count = len(items)
    with suppress(ValueError):
        # A source that polls names its tags in the same order, round after round.
        turn = items.index(items[0], 1)
        if items[turn:] == items[:-turn]:
            distinct, positions = _numbered(items[:turn])
            return distinct, np.tile(positions, count // turn + 1)[:count]
    return _numbered(items)


def _numbered(items: Sequence[T]) -> tuple[list[T], Array]:
    position: defaultdict[T, int] = defaultdict(itertools.count().__next__)
    positions = np.fromiter(map(position.__getitem__, items), np.intp, len(items))
    return list(position), positions


def members(positions: Array) -> list[Array]:
    """For each of `numbered`'s distinct items, where it occurs."""
    return np.split(np.argsort(positions, kind="stable"), np.bincount(positions).cumsum()[:-1])


def pivot(names: Sequence[str], columns: Array, times: Times, values: Floats) -> Block | None:
    """A row for each time, from records whose values go to these columns. None if two go to one cell."""
    if any_true(times[1:] < times[:-1]):
        instants, rows = np.unique(times, return_inverse=True)
    else:
        is_new = np.concatenate([[True], times[1:] != times[:-1]])
        instants, rows = times[is_new], is_new.cumsum() - 1
    check_cells(len(instants), len(names))
    table = np.full((len(instants), len(names)), ABSENT)
    table[rows[:, None], columns] = values
    is_whole = np.count_nonzero(table != ABSENT) == values.size
    return Block(instants, tuple(names), table) if is_whole else None


class Content:
    """One message's readings of one asset."""

    __slots__ = ("_block", "_latest", "_loose", "_rows", "envelope", "follows_a_gap")

    def __init__(self) -> None:
        self._rows: list[Row] = []
        self._latest: dict[tuple[int, int], Values] = {}
        self._block: Block | None = None
        self._loose = 0
        self.envelope: Values = {}
        """Readings that stand beside a batch. They join its last row."""
        self.follows_a_gap = False

    def add(self, time: int, values: Values, flag: int = 0) -> None:
        """Readings of one time share a row, unless that would overwrite one of them."""
        if self._block is not None:
            self._spread_block()
        self._loose += len(values)
        if self._loose > MAX_LOOSE_VALUES:
            raise Refusal("too_large", f"it holds over {MAX_LOOSE_VALUES:,} values; send smaller batches")
        row = self._latest.get((time, flag))
        if row is not None and row.keys().isdisjoint(values):
            row.update(values)
        elif values:
            self._latest[time, flag] = values
            self._rows.append(Row(time, values, flag))

    def add_block(self, block: Block) -> None:
        if self._block is None and not self._rows:
            self._block = block
            return
        for row in block.rows():
            self.add(*row)

    def lone_row(self) -> Row | None:
        """The one row, if that is all there is."""
        rows = list(self._block.rows()) if self._block and len(self._block.times) == 1 else self._rows
        return rows[0] if len(rows) == 1 and not self.envelope else None

    def finish(self, received: int) -> list[Row] | Block:
        """The rows in order of time."""
        if self._block is not None and self.envelope.keys().isdisjoint(self._block.names):
            return self._finish_block(self._block, received)
        self._spread_block()
        if len(self._rows) > 1:
            self._rows.sort(key=lambda row: row.time or received)
        if self.envelope:
            time, values, flag = self._rows.pop() if self._rows else Row(UNSET, {})
            self._rows.append(Row(time, self.envelope | values, flag))
        if self.follows_a_gap and self._rows:
            self._rows[0] = self._rows[0]._replace(flag=self._rows[0].flag | Flag.BREAK)
        return self._rows

    def _finish_block(self, block: Block, received: int) -> Block:
        times, names, values, flag = block
        placed = np.where(times == UNSET, received, times)
        if (placed[1:] < placed[:-1]).any():
            order = np.argsort(placed, kind="stable")
            times, values = times[order], values[order]
        if self.envelope:
            check_cells(len(times), len(names) + len(self.envelope))
            beside = np.full((len(times), len(self.envelope)), ABSENT)
            beside[-1] = list(self.envelope.values())
            names, values = (*names, *self.envelope), np.hstack([values, beside])
        return Block(times, names, values, flag)

    def _spread_block(self) -> None:
        block, self._block = self._block, None
        for row in block.rows() if block is not None else ():
            self.add(*row)
