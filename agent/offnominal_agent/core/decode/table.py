"""Gathers one asset's rows, from the messages of a batch, into `Samples`."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offnominal_agent.core.decode.fields import Fields
from offnominal_agent.core.decode.stamps import UNSET
from offnominal_agent.core.samples import ABSENT, Flag, Samples, Times
from offnominal_detectors.contract import Floats

_UNTIMED = np.uint8(Flag.UNTIMED)


class Layout(NamedTuple):
    """Which of a row's fields are kept, and as which channels."""

    channels: tuple[str, ...]
    kept: tuple[int, ...] | None
    """None where all are."""

    @classmethod
    def of(cls, names: Iterable[str], fields: Fields) -> "Layout":
        channels = [fields.channel(name) for name in names]
        position = {channel: at for at, channel in enumerate(channels) if channel is not None}
        return cls(tuple(position), None if len(position) == len(channels) else tuple(position.values()))

    def select(self, values: Floats) -> Floats:
        return values if self.kept is None else values[:, self.kept]


class _Piece(NamedTuple):
    rows: slice | list[int]
    channels: tuple[str, ...]
    times: Times
    received: Times
    flags: NDArray[np.uint8]
    values: Floats


class Table:
    def __init__(self) -> None:
        self.length = 0
        self.channels: dict[str, None] = {}
        self._pieces: list[_Piece] = []
        self._loose: dict[Layout, tuple[list[int], list[float]]] = {}
        """Single rows by layout, as flat lists: each row's number, time, receipt and flag; its values."""

    def add_row(self, layout: Layout, time: int, received: int, flag: int, values: Iterable[float]) -> None:
        lists = self._loose.get(layout)
        if lists is None:
            lists = self._loose[layout] = ([], [])
        lists[0].extend((self.length, time, received, flag))
        lists[1].extend(values)
        self.length += 1

    def add_rows(self, layout: Layout, times: Times, received: Times, flag: int, values: Floats) -> None:
        rows = slice(self.length, self.length + len(times))
        flags = np.full(len(times), flag, np.uint8)
        self._pieces.append(_Piece(rows, layout.channels, times, received, flags, layout.select(values)))
        self.length = rows.stop

    def samples(self, fields: Fields) -> Samples:
        pieces = self._pieces + [_gather(layout, *lists) for layout, lists in self._loose.items()]
        _, channels, times, received, flags, values = pieces[0] if len(pieces) == 1 else self._merge(pieces)
        fields.mark_missing(values)
        if not times.all():
            untimed = times == UNSET
            times = np.where(untimed, received, times)
            flags[untimed] |= _UNTIMED
        return Samples(channels, times, received, np.ascontiguousarray(values), flags, fields.words)

    def _merge(self, pieces: list[_Piece]) -> _Piece:
        column = {channel: at for at, channel in enumerate(self.channels)}
        times, received = np.empty((2, self.length), np.int64)
        flags = np.empty(self.length, np.uint8)
        values = np.full((self.length, len(column)), ABSENT)
        for piece in pieces:
            times[piece.rows] = piece.times
            received[piece.rows] = piece.received
            flags[piece.rows] = piece.flags
            rows = piece.rows if isinstance(piece.rows, slice) else np.array(piece.rows)[:, None]
            values[rows, [column[channel] for channel in piece.channels]] = piece.values
        return _Piece(slice(None), tuple(column), times, received, flags, values)


def _gather(layout: Layout, heads: list[int], values: list[float]) -> _Piece:
    _, times, received, flags = np.array(heads, np.int64).reshape(-1, 4).T.copy()
    matrix = layout.select(np.array(values, np.float64).reshape(len(times), -1))
    return _Piece(heads[::4], layout.channels, times, received, flags.astype(np.uint8), matrix)
