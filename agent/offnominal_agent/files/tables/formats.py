"""Tells the file formats apart, and reads Parquet and workbooks."""

from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from zipfile import BadZipFile

import polars as pl

from offnominal_agent.config.schema import Monitor
from offnominal_agent.files.tables.delimited import Delimited
from offnominal_agent.files.tables.payload_lines import PayloadLines, holds_payloads
from offnominal_agent.files.tables.raw_table import (
    HEAD_ROWS,
    LINE,
    RawTable,
    Rows,
    block_rows,
    check_width,
    encoding_of,
    explained,
    first_bytes,
    open_bytes,
)
from offnominal_agent.files.tables.workbook_size import MAX_UNPACKED, check_size

_PARQUET, _WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_payloads(path: Path, monitor: Monitor) -> PayloadLines | None:
    """None for a grid of cells. This goes by content, since exports are often misnamed."""
    if (start := first_bytes(path)).startswith((_PARQUET, *_WORKBOOKS)):
        return None
    encoding = encoding_of(path, start, monitor.encoding)
    text = start.decode(encoding, "replace")
    is_capture = holds_payloads(text) or (path.suffix.lower() in (".jsonl", ".ndjson") and text.strip())
    return PayloadLines(path, encoding, text) if is_capture else None


def open_grids(path: Path, notes: list[str], monitor: Monitor) -> list[RawTable]:
    if (start := first_bytes(path)).startswith(_PARQUET):
        return [Parquet(path)]
    if start.startswith(_WORKBOOKS):
        return list(_sheets(path, notes))
    return [Delimited(path, encoding_of(path, start, monitor.encoding), monitor.separator)]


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

    def blocks(self, start: int, width: int, numeric: Mapping[int, str] = {}) -> Iterator[pl.DataFrame]:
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

    def blocks(self, start: int, width: int, numeric: Mapping[int, str] = {}) -> Iterator[pl.DataFrame]:
        yield from self._cells.with_row_index(LINE, 1).slice(start).iter_slices(block_rows(width))


def open_records(lines: PayloadLines) -> Sheet:
    """A short list of flat JSON objects, such as a log of events."""
    with explained(lines.path):
        records = pl.read_ndjson(b"".join(data for _, data in lines.blocks()), infer_schema_length=None)
    sheet = Sheet(str(lines.path), records.select(_plain(*each) for each in enumerate(records.dtypes)))
    sheet.names = records.columns
    return sheet


def _sheets(path: Path, notes: list[str]) -> Iterator[Sheet]:
    """The largest sheet of a workbook, and those that continue it under the same first row."""
    import fastexcel

    sheets = []
    with explained(path, fastexcel.FastExcelError, BadZipFile, RuntimeError), open_bytes(path) as file:
        body = file.read(MAX_UNPACKED)
        check_size(path, body)
        book = fastexcel.read_excel(body)
        for name in book.sheet_names:
            # The text of a number is rounded. Only a real number, not one typed as text, has a truth value.
            kinds: tuple[fastexcel.DType, ...] = ("string", "float", "boolean")
            views = [
                book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars() for kind in kinds
            ]
            cells = {str(at): _exact(*column) for at, column in enumerate(zip(*views, strict=True))}
            filled = sum(column.count() for column in views[1])
            sheets.append((filled, Sheet(f'{path}, sheet "{name}"', pl.DataFrame(cells))))
    _, largest = max(sheets, key=lambda pair: pair[0])
    for filled, sheet in sheets:
        if sheet.head[:1] == largest.head[:1]:
            yield sheet
        elif sheet.head:
            largest.passed_over += filled
            notes.append(f"{sheet.name}: not read, as it does not begin like the largest sheet")


def _exact(texts: pl.Series, numbers: pl.Series, truths: pl.Series) -> pl.Series:
    """A real 1.402 is written 1.4020, so that it cannot be taken for a thousand and more."""
    is_number = texts.cast(pl.Float64, strict=False).is_not_null() & truths.is_not_null()
    written = numbers.cast(pl.String).str.strip_suffix(".0").str.replace(r"\.\d{3}$", "${0}0")
    return written.zip_with(is_number, texts)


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
