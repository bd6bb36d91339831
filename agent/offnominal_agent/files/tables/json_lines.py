"""JSON Lines, or one array of objects. Polars parses the regular blocks, and the json module the rest."""

import io
import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count, islice, repeat
from pathlib import Path
from typing import Any, TextIO

import polars as pl

from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.raw_table import (
    HEAD_ROWS,
    LINE,
    MAX_LINE,
    RawTable,
    block_rows,
    check_width,
    limited_lines,
    open_text,
)

BLOCK_LETTERS = 4 << 20
MAX_NESTING = 32
_CELL_BYTES = 16
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_AFTER_ITEM = re.compile(r"\s*(,\s*|\]\s*\Z)")
_KEY = re.compile(r'"([^"]*)"\s*:')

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
            lines = self._array_items(file) if array else limited_lines(file, path)
            head = islice(self._records(lines, 1), HEAD_ROWS)
            self.head = [[record.get(name, "").strip() for name in self.names] for _, record in head]

    def blocks(
        self, start: int, width: int, numeric: Collection[int], decimal: str
    ) -> Iterator[pl.DataFrame]:
        kept, self._kept = self._kept, []
        for lines, cells in (kept.pop(0) for _ in range(len(kept))) if kept else self._read():
            absent = pl.repeat(None, len(lines), dtype=pl.String, eager=True)
            found = enumerate(cells.get_column(name, default=absent) for name in self.names)
            columns = {str(at): column if at in numeric else _as_written(column) for at, column in found}
            block = pl.DataFrame({LINE: pl.Series(lines, dtype=pl.Int64), **columns})
            yield from block.slice(start).iter_slices(block_rows(width))
            start = max(start - len(lines), 0)

    def _every_key(self, room: int) -> list[str]:
        """One may first appear on the last line. The blocks are kept for the next pass, if they fit."""
        keys: dict[str, None] = {}
        size = 0.0
        for lines, cells in self._read():
            keys |= dict.fromkeys(cells.columns)
            check_width(self.name, len(keys))
            self._kept.append((lines, cells))
            # Polars does not count the room that an empty cell of text takes.
            size += cells.estimated_size() + _CELL_BYTES * sum(column.null_count() for column in cells)
            if size > room:
                self._kept.clear()
        return list(keys)

    def _read(self) -> Iterator[_Block]:
        with open_text(self.path, self.encoding) as file:
            first = 1
            for text in self._texts(file):
                lines = text.removesuffix("\n").split("\n")
                if (cells := _parsed(text, lines)) is None:
                    yield from self._parsed_slowly(lines, first)
                else:
                    yield range(first, first + len(lines)), cells
                first += len(lines)

    def _texts(self, file: TextIO) -> Iterator[str]:
        """Blocks of whole lines."""
        if not self.array:
            while text := file.read(BLOCK_LETTERS):
                yield text + next(limited_lines(file, self.path), "")
            return
        block = io.StringIO()
        for item in self._array_items(file):
            block.write(f"{item}\n")
            if block.tell() >= BLOCK_LETTERS:
                yield block.getvalue()
                block = io.StringIO()
        if block.tell():
            yield block.getvalue()

    def _array_items(self, file: TextIO) -> Iterator[str]:
        """Each as one line. The text in hand always reaches a line's greatest length ahead."""
        text, at = file.read(2 * MAX_LINE).lstrip().removeprefix("[").lstrip(), 0
        is_closed = text.rstrip() == "]"
        for record in count(1):
            if is_closed:
                return
            if len(text) - at < MAX_LINE and (more := file.read(MAX_LINE)):
                text, at = (text[at:] + more).lstrip(), 0
            try:
                _, end = _DECODER.raw_decode(text, at)
            except json.JSONDecodeError as error:
                raise self._broken_array(record, error.msg) from error
            if not (after := _AFTER_ITEM.match(text, end)):
                raise self._broken_array(record, "neither a comma nor the end of the array follows")
            yield text[at:end].replace("\n", " ")
            at, is_closed = after.end(), "]" in after[0]

    def _broken_array(self, record: int, cause: str) -> UserError:
        return UserError(
            f"{self.place(record)} cannot be read: {cause}. "
            f"The file must hold one whole array of objects, each under {MAX_LINE >> 20} MiB."
        )

    def _parsed_slowly(self, lines: list[str], first: int) -> Iterator[_Block]:
        records: dict[int, dict[str, str]] = {}
        names: dict[str, str] = {}
        for line, record in self._records(lines, first):
            records[line] = record
            names |= record
            check_width(self.name, len(names))
            if len(records) >= block_rows(len(names)):
                yield _block_of(records, names)
                records, names = {}, {}
        if records:
            yield _block_of(records, names)

    def _records(self, lines: Iterable[str], first: int) -> Iterator[tuple[int, dict[str, str]]]:
        for line, item in zip(count(first), lines):
            try:
                if item.strip():
                    yield line, dict(_flattened(_DECODER.decode(item), ()))
            except (ValueError, RecursionError) as error:
                raise UserError(
                    f'{self.place(line)}: "{item.strip()[:80]}" cannot be read ({error}). '
                    f"Each {self.unit} must hold one whole JSON object."
                ) from error


def _block_of(records: dict[int, dict[str, str]], names: Iterable[str]) -> _Block:
    columns = {
        name: pl.Series([each.get(name) for each in records.values()], dtype=pl.String) for name in names
    }
    return list(records), pl.DataFrame(columns)


def _parsed(text: str, lines: list[str]) -> pl.DataFrame | None:
    """None where polars might drop a key, take a key that is left out for a null, or need too much room."""
    if "[" in text or (
        text.count("{") > len(lines) and max(map(str.count, lines, repeat("{"))) > MAX_NESTING
    ):
        return None
    keys, nulls, data = text.count('":'), text.count(":null") + text.count(": null"), text.encode()
    for looked_at in (100, None):
        if len(lines) > block_rows(len(set(_KEY.findall("".join(lines[:looked_at]))))):
            return None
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
