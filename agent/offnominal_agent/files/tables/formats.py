"""Tells the file formats apart, and reads Parquet and workbooks."""

import re
from collections.abc import Collection, Iterator
from itertools import count
from pathlib import Path
from zipfile import BadZipFile

import polars as pl

from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.delimited import Delimited
from offnominal_agent.files.tables.json_lines import JsonLines
from offnominal_agent.files.tables.raw_table import (
    HEAD_ROWS,
    LINE,
    RawTable,
    Rows,
    block_rows,
    check_width,
    explained,
    open_bytes,
)
from offnominal_agent.files.tables.workbook_size import MAX_UNPACKED, check_size

ENCODINGS = ["utf_16", "utf_32", "cp1252", "cp1251", "cp932", "gb18030", "cp949"]
"""What Windows saves. A table has so few letters that several often fit, and then the first wins."""


def open_grids(path: Path, notes: list[str], room: int = 0) -> list[RawTable]:
    """Goes by content, since exports are often misnamed. They may keep `room` bytes of what they read."""
    with explained(path), open_bytes(path) as file:
        start = file.read(1 << 16)
    if start.startswith(b"PAR1"):
        return [Parquet(path)]
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return list(_sheets(path, notes))
    encoding = _encoding(path, start)
    text = start.decode(encoding, "replace").lstrip()
    if re.match(r"(\[\s*)?\{", text) or path.suffix.lower() in (".jsonl", ".ndjson"):
        return [JsonLines(path, encoding, array=text.startswith("["), room=room)]
    return [Delimited(path, encoding)]


class Parquet(RawTable):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path)
        with explained(path):
            scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            while structs := [name for name, kind in scan.collect_schema().items() if kind == pl.Struct]:
                scan = scan.unnest(structs, separator=".")
            schema = scan.collect_schema()
            self.names = schema.names()
            check_width(self.name, len(self.names))
            self._scan = scan.select(_plain(at, kind) for at, kind in enumerate(schema.dtypes()))
            self.head = _as_text(self._scan.head(HEAD_ROWS).collect())

    def blocks(
        self, start: int, width: int, numeric: Collection[int], decimal: str
    ) -> Iterator[pl.DataFrame]:
        length = block_rows(width)
        with explained(self.path):
            for offset in count(start, length):
                frame = self._scan.slice(offset, length).collect()
                yield frame.with_row_index(LINE, offset + 1)
                if len(frame) < length:
                    return


class Sheet(RawTable):
    def __init__(self, name: str, cells: pl.DataFrame) -> None:
        self.name = name
        self._cells = cells
        self.head = _as_text(cells.head(HEAD_ROWS))

    def blocks(
        self, start: int, width: int, numeric: Collection[int], decimal: str
    ) -> Iterator[pl.DataFrame]:
        yield from self._cells.with_row_index(LINE, 1).slice(start).iter_slices(block_rows(width))


def _sheets(path: Path, notes: list[str]) -> Iterator[Sheet]:
    """The largest sheet of a workbook, and those that continue it under the same first row."""
    import fastexcel

    sheets = []
    with explained(path, fastexcel.FastExcelError, BadZipFile, RuntimeError), open_bytes(path) as file:
        body = file.read(MAX_UNPACKED)
        check_size(path, body)
        book = fastexcel.read_excel(body)
        for name in book.sheet_names:
            texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            # The text of a number is rounded, so numbers are read again as numbers.
            numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
            cells = {str(at): _exact(*pair) for at, pair in enumerate(zip(texts, numbers, strict=True))}
            filled = sum(column.count() for column in numbers)
            sheets.append((filled, Sheet(f'{path}, sheet "{name}"', pl.DataFrame(cells))))
    _, largest = max(sheets, key=lambda pair: pair[0])
    for _, sheet in sheets:
        if sheet.head[:1] == largest.head[:1]:
            yield sheet
        elif sheet.head:
            notes.append(f"{sheet.name}: not read, as it does not begin like the largest sheet")


def _exact(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    is_number = texts.cast(pl.Float64, strict=False).is_not_null() & numbers.is_not_null()
    return numbers.cast(pl.String).str.strip_suffix(".0").zip_with(is_number, texts)


def _plain(at: int, kind: pl.DataType) -> pl.Expr:
    """A Parquet column as a number, a date and time, or text."""
    column = pl.nth(at)
    if kind.is_nested() or kind == pl.Binary:
        column = pl.when(column.is_not_null()).then(pl.lit("not one value"))
    elif kind == pl.Boolean:
        column = column.cast(pl.Int8)
    elif kind == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    elif kind == pl.Time:
        column = column.dt.to_string("%H:%M:%S%.f")
    elif not kind.is_numeric() and kind != pl.Datetime:
        column = column.cast(pl.String)
    return column.alias(str(at))


def _as_text(frame: pl.DataFrame) -> Rows:
    return [
        list(row) for row in frame.select(pl.all().cast(pl.String).str.strip_chars().fill_null("")).rows()
    ]


def _encoding(path: Path, start: bytes) -> str:
    # The last few bytes may be a character cut in two.
    if "\ufffd" not in start.decode(errors="replace")[:-1]:
        return "utf-8-sig"
    from charset_normalizer import from_bytes

    matches = from_bytes(start, cp_isolation=ENCODINGS, preemptive_behaviour=False)
    fits = [
        (round(match.chaos, 2), ENCODINGS.index(name))
        for match in matches
        for name in match.could_be_from_charset
    ]
    if not fits:
        raise UserError(f"{path} is not a table. Save it as CSV UTF-8, Parquet, JSON Lines or xlsx.")
    return ENCODINGS[min(fits)[1]]
