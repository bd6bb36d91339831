"""The first pass over a table. It meets every fault, and finds each asset's channels and times."""

import re
from collections import Counter, defaultdict
from collections.abc import Generator, Mapping
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

import polars as pl

from offnominal_agent.config.schema import Monitor
from offnominal_agent.errors import UserError
from offnominal_agent.files import memory
from offnominal_agent.files.tables.merge import ROW, TAG, TIME, VALUE, FilePieces
from offnominal_agent.files.tables.reader import FileReader, TableState
from offnominal_agent.text import listed

KEPT_BYTES = 256 << 20
"""A table up to this size is kept in memory, and so is read only once."""


class _Tally:
    """What one asset's pieces hold."""

    def __init__(self) -> None:
        self.samples = 0
        self.good: Counter[str] = Counter()
        self.missing: Counter[str] = Counter()
        self.spans: defaultdict[FileReader, list[tuple[int, int]]] = defaultdict(list)

    def add(self, reader: FileReader, piece: pl.DataFrame) -> None:
        self.spans[reader].append(_span(piece))
        if TAG in piece.columns:
            counts = piece.group_by(TAG).agg(pl.len(), pl.col(VALUE).is_nan().sum()).rows()
            self.samples += max(piece[TIME].n_unique(), *(cells for _, cells, _ in counts))
        else:
            counts = [
                (cells.name[1:], cells.count(), cells.is_nan().sum()) for cells in piece.drop(TIME, ROW)
            ]
            self.samples += len(piece)
        for channel, cells, missing in counts:
            self.good[channel] += cells - missing
            self.missing[channel] += missing

    def overlap(self) -> tuple[str, str] | None:
        """Two wide files with the same columns that share more than half of their time."""
        alike: dict[frozenset[str], list[tuple[int, int, str]]] = {}
        for reader, spans in self.spans.items():
            if reader.timed and reader.columns is not None:
                alike.setdefault(reader.columns, []).append(
                    (min(spans)[0], max(end for _, end in spans), reader.name)
                )
        for files in alike.values():
            for (start, end, first), (later_start, later_end, second) in pairwise(sorted(files)):
                if 2 * (min(end, later_end) - later_start) > min(end - start, later_end - later_start):
                    return first, second
        return None


class Survey:
    def __init__(self, readers: list[FileReader], monitor: Monitor, units: Mapping[str, str]) -> None:
        self.readers, self.state = readers, TableState(monitor, units)
        self.tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
        self._monitor = monitor
        self._kept: defaultdict[tuple[FileReader, str], list[pl.DataFrame]] = defaultdict(list)
        # Otherwise each asset of a fleet takes a pass of its own.
        room = memory.room() // 2 if monitor.asset_field else KEPT_BYTES
        first_row = 0
        for reader in readers:
            reader.first_row = first_row
            for asset, piece in reader.pieces(self.state):
                self.tallies[asset].add(reader, piece)
                self._kept[reader, asset].append(piece)
                room -= int(piece.estimated_size())
                if room < 0:
                    self._kept.clear()
                if len(self.tallies) > monitor.max_assets:
                    raise UserError(
                        f"{reader.name} names over {monitor.max_assets:,} assets. Raise max_assets."
                    )
            first_row += reader.rows
        self.good = sum((tally.good for tally in self.tallies.values()), Counter[str]())
        for watch in self.state.watches.values():
            watch.check()
        self.state.cells.check(self.good)

    def streams(self, asset: str) -> list[FilePieces]:
        return [
            FilePieces(self._again(reader, asset), [start for start, _ in spans])
            for reader, spans in self.tallies[asset].spans.items()
        ]

    def channels(self, path: Path, asset: str) -> tuple[str, ...]:
        """Those that hold numbers, and the monitor's context."""
        monitor, met = self._monitor, self.state.naming.channels
        channels = [name for name in met if self.tallies[asset].good[name] or name in monitor.context]
        names, held = _listed(list(self.state.naming.names)), list(map(str.casefold, channels))
        asked = [name for name in filter(monitor.watches, monitor.channels) if not re.search(r"[*?]", name)]
        lacking = [name for name in monitor.context if name not in channels]
        lacking += [
            name
            for name in asked
            if not any(each == name.casefold() or fnmatchcase(each, name.casefold()) for each in held)
        ]
        for name in lacking[:1]:
            if name.casefold() in map(str.casefold, met):
                raise UserError(
                    f'{path}: "{name}" holds no numbers. Take it out of channels, or use other history.'
                )
            raise UserError(
                f'{path} has no column or tag "{name}". It has: {names}. '
                "Correct the name in the config, or map it with rename."
            )
        if not channels:
            self.check_loss(path)
            raise UserError(
                f"{path} has no channel with numbers among: {names}. Check channels, ignore and separator."
            )
        return tuple(channels)

    def notes(self, asset: str) -> list[str]:
        tally, notes = self.tallies[asset], []
        met = [
            name
            for name in self.state.naming.channels
            if name in tally.good and name not in self._monitor.context
        ]
        if empty := [name for name in met if not tally.good[name]]:
            notes.append(f"left out for holding no usable numbers: {_listed(empty)}")
        if gaps := [
            f"{name} ({tally.missing[name]:,})" for name in met if tally.good[name] and tally.missing[name]
        ]:
            notes.append(f"text, sentinels or bad quality read as missing: {_listed(gaps)}")
        if overlap := tally.overlap():
            notes.append(f"{' and '.join(overlap)} cover the same period; the rows of both are kept")
        return notes

    def check_loss(self, path: Path) -> None:
        lost, kept = sum(reader.lost for reader in self.readers), self.good.total()
        why = max(self.readers, key=lambda reader: reader.lost).why_lost
        is_about_quality = "good_quality" in why
        if lost > kept and not (is_about_quality and self._monitor.good_quality and kept):
            raise UserError(
                f"{path}: {lost:,} of {lost + kept:,} readings would be lost, since {why}",
                "good_quality" if is_about_quality else None,
            )

    def _again(self, reader: FileReader, asset: str) -> Generator[pl.DataFrame, None, None]:
        if self._kept:
            yield from self._kept[reader, asset]
            return
        pieces = (piece for own, piece in reader.pieces(self.state) if own == asset)
        for start, _ in self.tallies[asset].spans[reader]:
            piece = next(pieces, None)
            if piece is None or _span(piece)[0] != start:
                raise UserError(f"{reader.name} changed while it was being read. Use a copy of it.")
            yield piece


def _span(piece: pl.DataFrame) -> tuple[int, int]:
    start, end = piece.select(pl.min(TIME).alias("start"), pl.max(TIME)).row(0)
    return start, end


def _listed(names: list[str]) -> str:
    return listed([name[:60] for name in names], 30)
