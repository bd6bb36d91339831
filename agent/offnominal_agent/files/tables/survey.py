"""The first pass over a table. It meets every fault, and finds the channels and each piece's times."""

import re
from collections import Counter
from collections.abc import Generator, Iterator
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

import polars as pl

from offnominal_agent.config.schema import Monitor
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.merge import ROW, TAG, TIME, VALUE, FilePieces, column_of
from offnominal_agent.files.tables.naming import Naming
from offnominal_agent.files.tables.source import FileReader
from offnominal_agent.text import listed

KEPT_BYTES = 256 << 20
"""A table up to this size is kept in memory, and so is read only once."""


class Survey:
    def __init__(self, sources: list[FileReader], monitor: Monitor) -> None:
        self.naming = Naming(monitor)
        self.samples = 0
        self._monitor = monitor
        self._spans: dict[FileReader, list[tuple[int, int]]] = {}
        self._kept: dict[FileReader, list[pl.DataFrame]] = {}
        self._good: Counter[str] = Counter()
        self._missing: Counter[str] = Counter()
        first_row = size = 0
        for source in sources:
            source.first_row = first_row
            for piece in source.pieces(self.naming):
                self._spans.setdefault(source, []).append(_span(piece))
                self._count(piece)
                self._kept.setdefault(source, []).append(piece)
                size += int(piece.estimated_size())
                if size > KEPT_BYTES:
                    self._kept.clear()
            first_row += source.rows

    def streams(self) -> list[FilePieces]:
        return [
            FilePieces(self._again(source), [start for start, _ in spans])
            for source, spans in self._spans.items()
        ]

    def channels(self, path: Path, notes: list[str]) -> tuple[str, ...]:
        """Those that hold numbers, and the monitor's context."""
        met = self.naming.channels
        channels = [name for name in met if self._good[column_of(name)] or name in self._monitor.context]
        empty = [name for name in met if name not in channels]
        names = _listed(list(self.naming.names))
        for name in self._lacking(channels):
            if name.casefold() in map(str.casefold, empty):
                raise UserError(
                    f'{path}: "{name}" holds no numbers. Take it out of channels, or use other history.'
                )
            raise UserError(
                f'{path} has no column or tag "{name}". It has: {names}. '
                "Correct the name in the config, or map it with rename."
            )
        if not channels:
            raise UserError(
                f"{path} has no channel with numbers among: {names}. Check the channels and ignore "
                "settings, any quality column, and that commas, semicolons or tabs separate the fields."
            )
        if empty:
            notes.append(f"left out for holding no usable numbers: {_listed(empty)}")
        if gaps := [f"{name} ({count:,})" for name in channels if (count := self._missing[column_of(name)])]:
            notes.append(f"text, sentinels or bad quality read as missing: {_listed(gaps)}")
        return tuple(channels)

    def overlap(self) -> tuple[FileReader, FileReader] | None:
        """Two wide files with the same columns that share more than half of their time."""
        alike: dict[frozenset[str], list[tuple[int, int, FileReader]]] = {}
        for source, spans in self._spans.items():
            if source.layout.time and source.layout.tag is None:
                columns = frozenset(map(str.casefold, source.layout.names))
                alike.setdefault(columns, []).append((min(spans)[0], max(end for _, end in spans), source))
        for files in alike.values():
            files.sort(key=lambda file: file[0])
            for (start, end, first), (later_start, later_end, second) in pairwise(files):
                if 2 * (min(end, later_end) - later_start) > min(end - start, later_end - later_start):
                    return first, second
        return None

    def _lacking(self, channels: list[str]) -> Iterator[str]:
        monitor = self._monitor
        yield from (name for name in monitor.context if name not in channels)
        for name in filter(monitor.watches, monitor.channels):
            wanted = name.casefold()
            found = any(have == wanted or fnmatchcase(have, wanted) for have in map(str.casefold, channels))
            if not found and not re.search(r"[*?]", name):
                yield name

    def _count(self, piece: pl.DataFrame) -> None:
        if TAG in piece.columns:
            tallies = piece.group_by(TAG).agg(pl.len(), pl.col(VALUE).is_nan().sum()).rows()
            counts = [(column_of(channel), cells, missing) for channel, cells, missing in tallies]
            self.samples += max(piece[TIME].n_unique(), *(cells for _, cells, _ in counts))
        else:
            counts = [(cells.name, cells.count(), cells.is_nan().sum()) for cells in piece.drop(TIME, ROW)]
            self.samples += len(piece)
        for column, cells, missing in counts:
            self._good[column] += cells - missing
            self._missing[column] += missing

    def _again(self, source: FileReader) -> Generator[pl.DataFrame, None, None]:
        if self._kept:
            yield from self._kept[source]
            return
        pieces = source.pieces(self.naming)
        for start, _ in self._spans[source]:
            piece = next(pieces, None)
            if piece is None or _span(piece)[0] != start:
                raise UserError(f"{source.grid.name} changed while it was being read. Use a copy of it.")
            yield piece


def _span(piece: pl.DataFrame) -> tuple[int, int]:
    start, end = piece.select(pl.min(TIME).alias("start"), pl.max(TIME)).row(0)
    return start, end


def _listed(names: list[str]) -> str:
    return listed([name[:60] for name in names], 30)
