"""Gathers one asset's rows, from the messages of a batch, into `Samples`."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from offnominal_agent.core.samples import ABSENT, Flag, Samples, Times
from offnominal_agent.formats.common.fields import ChannelMap, Fields
from offnominal_agent.formats.common.timestamps import UNSET
from offnominal_detectors.contract import Floats

_UNTIMED = np.uint8(Flag.UNTIMED)


class _Piece(NamedTuple):
    rows: slice
    channels: tuple[str, ...]
    times: Times
    received: Times
    flag: int
    values: Floats


class RowBuffer:
    __slots__ = ("_cells", "_heads", "_names", "_pieces", "channels", "length")

    def __init__(self) -> None:
        self.length = 0
        self.channels: dict[str, None] = {}
        self._pieces: list[_Piece] = []
        # Single rows are kept in flat lists. A head is the row's number, time, receipt, flag and width.
        self._heads: list[int] = []
        self._names: list[str] = []
        self._cells: list[float] = []

    def add_row(
        self, mapping: ChannelMap, time: int, received: int, flag: int, values: Collection[float]
    ) -> None:
        self._heads += (self.length, time, received, flag, len(mapping.channels))
        self._names += mapping.channels
        self._cells += values if mapping.kept is None else map(list(values).__getitem__, mapping.kept)
        self.length += 1

    def add_rows(self, mapping: ChannelMap, times: Times, received: Times, flag: int, values: Floats) -> None:
        rows = slice(self.length, self.length + len(times))
        self._pieces.append(_Piece(rows, mapping.channels, times, received, flag, mapping.select(values)))
        self.length = rows.stop

    def samples(self, fields: Fields) -> Samples:
        if len(self._pieces) == 1 and not self._heads:
            _, channels, times, received, flag, values = self._pieces[0]
            flags = np.full(self.length, flag, np.uint8)
            samples = Samples(channels, times, received, np.ascontiguousarray(values), flags, fields.words)
        else:
            samples = self._merge(fields.words)
        fields.mark_missing(samples.values)
        if np.count_nonzero(samples.times) < self.length:
            untimed = samples.times == UNSET
            samples.times[untimed] = samples.received[untimed]
            samples.flags[untimed] |= _UNTIMED
        return samples

    def _merge(self, words: dict[float, str]) -> Samples:
        column = {channel: at for at, channel in enumerate(self.channels)}
        times, received = np.empty(self.length, np.int64), np.empty(self.length, np.int64)
        flags = np.empty(self.length, np.uint8)
        values = np.full((self.length, len(column)), ABSENT)
        for piece in self._pieces:
            times[piece.rows] = piece.times
            received[piece.rows] = piece.received
            flags[piece.rows] = piece.flag
            values[piece.rows, [column[channel] for channel in piece.channels]] = piece.values
        if self._heads:
            rows, row_times, row_received, row_flags, widths = (
                np.array(self._heads, np.int64).reshape(-1, 5).T
            )
            times[rows], received[rows], flags[rows] = row_times, row_received, row_flags
            columns = np.fromiter(map(column.__getitem__, self._names), np.intp, len(self._names))
            values[rows.repeat(widths), columns] = self._cells
        return Samples(tuple(column), times, received, values, flags, words)
