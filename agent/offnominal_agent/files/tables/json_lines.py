"""JSON Lines, or one array of objects. Polars parses the regular blocks, and the json module the rest."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count, islice, repeat
from pathlib import Path
from typing import Any

import polars as pl

from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.raw_table import (
    HEAD_ROWS,
    LINE,
    RawTable,
    check_width,
    limited_lines,
    open_text,
)

BLOCK_LETTERS = 4 << 20
MAX_NESTING = 32
_RECORDS_A_BLOCK = 50_000
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode

_Block = tuple[Sequence[int], pl.DataFrame]
"""Line numbers, and a column for each key that these lines have."""


class JsonLines(RawTable):
    def __init__(self, path: Path, encoding: str, *, array: bool, room: int) -> None:
        self.path = path
        self.name = str(path)
        self.encoding = encoding
        self.array = array
        self.unit = "record" if array else "line"
        self._kept: list[_Block] = []
        self.names: list[str] = self._every_key(room)
        with open_text(path, encoding) as file:
            head = islice(
                self._records(_decode(file.read()) if array else limited_lines(file, path), 1), HEAD_ROWS
            )
            self.head = [[record.get(name, "").strip() for name in self.names] for _, record in head]
        check_width(self.name, len(self.names))

    def blocks(
        self, start: int, width: int, numeric: Collection[int], decimal: str
    ) -> Iterator[pl.DataFrame]:
        kept, self._kept = self._kept, []
        for lines, cells in (kept.pop(0) for _ in range(len(kept))) if kept else self._read():
            absent = pl.repeat(None, len(lines), dtype=pl.String, eager=True)
            found = enumerate(cells.get_column(name, default=absent) for name in self.names)
            columns = {str(at): column if at in numeric else _as_written(column) for at, column in found}
            yield pl.DataFrame({LINE: pl.Series(lines, dtype=pl.Int64), **columns}).slice(start)
            start = max(start - len(lines), 0)

    def _every_key(self, room: int) -> list[str]:
        """One may first appear on the last line. The blocks are kept for the next pass, if they fit."""
        keys: dict[str, None] = {}
        size = 0.0
        for lines, cells in self._read():
            keys |= dict.fromkeys(cells.columns)
            self._kept.append((lines, cells))
            size += cells.estimated_size()
            if size > room:
                self._kept.clear()
        return list(keys)

    def _read(self) -> Iterator[_Block]:
        with open_text(self.path, self.encoding) as file:
            if self.array:
                items = _decode(file.read())
                for first in range(0, len(items), _RECORDS_A_BLOCK):
                    yield self._parsed_slowly(items[first : first + _RECORDS_A_BLOCK], first + 1)
                return
            first = 1
            while text := file.read(BLOCK_LETTERS):
                text += next(limited_lines(file, self.path), "")
                lines = text.removesuffix("\n").split("\n")
                cells = _parsed(text, lines)
                yield (
                    self._parsed_slowly(lines, first)
                    if cells is None
                    else (range(first, first + len(lines)), cells)
                )
                first += len(lines)

    def _parsed_slowly(self, items: list[Any], first: int) -> _Block:
        records = dict(self._records(items, first))
        names = dict.fromkeys(key for record in records.values() for key in record)
        check_width(self.name, len(names))
        columns = {
            name: pl.Series([each.get(name) for each in records.values()], dtype=pl.String) for name in names
        }
        return list(records), pl.DataFrame(columns)

    def _records(self, items: Iterable[Any], first: int) -> Iterator[tuple[int, dict[str, str]]]:
        for line, item in zip(count(first), items):
            try:
                if self.array or item.strip():
                    yield line, dict(_flattened(item if self.array else _decode(item), ()))
            except (ValueError, RecursionError) as error:
                raise UserError(
                    f'{self.place(line)}: "{str(item).strip()[:80]}" cannot be read ({error}). '
                    "Each line must hold one whole JSON object."
                ) from error


def _parsed(text: str, lines: list[str]) -> pl.DataFrame | None:
    """None where polars might have dropped a key, or could not tell a null from a key that is left out."""
    if "[" in text or (
        text.count("{") > len(lines) and max(map(str.count, lines, repeat("{"))) > MAX_NESTING
    ):
        return None
    keys, nulls, data = text.count('":'), text.count(":null") + text.count(": null"), text.encode()
    for looked_at in (100, None):
        with suppress(pl.exceptions.PolarsError):
            cells, groups = pl.read_ndjson(data, infer_schema_length=looked_at), 0
            while structs := [column for column in cells if column.dtype == pl.Struct]:
                if nulls and any(column.has_nulls() for column in structs):
                    return None
                groups += sum(column.count() for column in structs)
                cells = cells.unnest([column.name for column in structs], separator=".")
            values = sum(column.count() for column in cells)
            is_whole = len(cells) == len(lines) and keys == groups + values + nulls
            if is_whole and nulls in (0, cells.height * cells.width - values):
                return pl.DataFrame([_plain(column, nulls_are_sent=nulls > 0) for column in cells])
    return None


def _plain(column: pl.Series, *, nulls_are_sent: bool) -> pl.Series:
    if not column.dtype.is_numeric():
        column = column.cast(pl.String)
    if not (nulls_are_sent and column.has_nulls()):
        return column
    return (
        column.fill_null("None") if column.dtype == pl.String else column.cast(pl.Float64).fill_null(math.nan)
    )


def _as_written(column: pl.Series) -> pl.Series:
    """Among fractions or nulls, polars makes 2.0 of a name such as 2."""
    return column.cast(pl.String).str.strip_suffix(".0") if column.dtype.is_float() else column


def _flattened(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if len(path) > MAX_NESTING:
        raise ValueError(f"nested more than {MAX_NESTING} deep")
    if isinstance(value, dict) or (path and isinstance(value, list)):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(inner, (*path, str(key)))
    elif path:
        yield ".".join(path), str(value)
    else:
        raise ValueError("not an object")
