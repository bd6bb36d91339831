"""Each file format as a grid of cells, read in blocks. What the cells mean is decided elsewhere."""

import csv
import gzip
import io
import json
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from offnominal_agent.errors import UserError

Rows = list[list[str]]
LINE = "line"
"""A block's column of line numbers. Its other columns are named by position: "0", "1" and so on."""
HEAD_ROWS = 400
BLOCK_BYTES = 16 << 20
BLOCK_CELLS = 4_000_000
MAX_LINE = 4 << 20
MAX_COLUMNS = 20_000
MAX_NESTING = 32


class Grid:
    """Cells with no meaning yet."""

    name: str
    head: Rows
    """The first rows as stripped text."""
    names: list[str] | None = None
    """The column names, where the format keeps them apart from the rows."""
    separator: str | None = None
    unit = "row"

    def blocks(
        self, start: int, width: int, numeric: Collection[int], decimal: str
    ) -> Iterator[pl.DataFrame]:
        """The rows from `head[start]` on. Columns in `numeric` may come already parsed."""
        raise NotImplementedError

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"


def open_grids(path: Path, notes: list[str]) -> list[Grid]:
    """Goes by content, since exports are often misnamed."""
    with _explained(path), _open_bytes(path) as file:
        start = file.read(1 << 16)
    if start.startswith(b"PAR1"):
        return [Parquet(path)]
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return list(_sheets(path, notes))
    encoding = _encoding(path, start)
    text = start.decode(encoding, "replace").lstrip()
    if text.startswith("{") or (text.startswith("[") and text[1:].lstrip().startswith("{")):
        return [JsonLines(path, encoding, array=text.startswith("["))]
    return [Delimited(path, encoding)]


class Delimited(Grid):
    unit = "line"

    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        self.name = str(path)
        self.encoding = encoding
        with _open_text(path, encoding) as file:
            lines = list(islice(_lines(file, path), HEAD_ROWS))
            self.separator: str = max("\t;|,", key=lambda separator: _fit(lines, separator))
            records = list(self._records(lines, 1))
        self.head = [[cell.strip() for cell in cells] for _, cells in records]
        self._first_lines = [line for line, _ in records]

    def blocks(
        self, start: int, width: int, numeric: Collection[int], decimal: str
    ) -> Iterator[pl.DataFrame]:
        line = self._first_lines[start]
        with _open_text(self.path, self.encoding) as file:
            for _ in range(line - 1):
                file.readline()
            lines = _lines(file, self.path)
            while text := file.read(BLOCK_BYTES):
                text += next(lines, "")
                quoted = '"' in text
                if quoted and text.count('"') % 2:
                    text += _rest_of_quote(lines)
                frame = self._parsed(text.encode(), width, numeric, decimal)
                length = text.count("\n") + (text[-1] != "\n") if quoted or frame is None else len(frame)
                if frame is not None and len(frame) == length:
                    yield frame.with_row_index(LINE, line)
                else:
                    yield self._parsed_slowly(text, line, width)
                line += length

    def _parsed(self, data: bytes, width: int, numeric: Collection[int], decimal: str) -> pl.DataFrame | None:
        """With typed columns if the block is clean, else as text. None for ragged rows or stray quotes."""
        for typed in (numeric, ()):
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(
                    data,
                    has_header=False,
                    separator=self.separator,
                    schema={str(at): pl.Float64 if at in typed else pl.String for at in range(width)},
                    decimal_comma=decimal == "," and self.separator != ",",
                )
                # Polars takes a point as decimal even beside decimal commas, where it marks thousands.
                if not typed or decimal != "," or data.count(b".") == _points_in_text(frame):
                    return frame
        return None

    def _parsed_slowly(self, text: str, first_line: int, width: int) -> pl.DataFrame:
        lines, rows = [], []
        for line, cells in self._records(io.StringIO(text), first_line):
            surplus = "".join(cells[width:]).strip()
            if surplus and not cells[0].startswith("#") and any(map(_is_digits, cells)):
                raise UserError(
                    f'{self.place(line)}: "{self.separator.join(cells)[:80]}" has {len(cells)} fields, but the '
                    f'table has {width} columns. Correct the line, or quote values that hold "{self.separator}".'
                )
            lines.append(line)
            rows.append(cells[:width] + [""] * (width - len(cells)))
        frame = pl.DataFrame(rows, schema={str(at): pl.String for at in range(width)}, orient="row")
        return frame.with_columns(pl.Series(LINE, lines))

    def _records(self, lines: Iterable[str], first_line: int) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        line = first_line
        for cells in reader:
            inner_lines = [part for cell in cells for part in cell.split("\n")[1:]]
            if any(
                part.count(self.separator) >= len(cells) - 1 and part[:1].isdigit() for part in inner_lines
            ):
                raise UserError(
                    f"{self.place(line)}: a quotation mark opens here and takes in the rows below. "
                    "Close it or remove it."
                )
            yield line, cells
            line = first_line + reader.line_num


class Parquet(Grid):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path)
        with _explained(path):
            scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            while structs := [name for name, kind in scan.collect_schema().items() if kind == pl.Struct]:
                scan = scan.unnest(structs, separator=".")
            schema = scan.collect_schema()
            self.names = schema.names()
            self._scan = scan.select(_plain(at, kind) for at, kind in enumerate(schema.dtypes()))
            self.head = _as_text(self._scan.head(HEAD_ROWS).collect())

    def blocks(
        self, start: int, width: int, numeric: Collection[int], decimal: str
    ) -> Iterator[pl.DataFrame]:
        length = max(BLOCK_CELLS // width, 1)
        with _explained(self.path):
            for offset in count(start, length):
                frame = self._scan.slice(offset, length).collect()
                yield frame.with_row_index(LINE, offset + 1)
                if len(frame) < length:
                    return


class JsonLines(Grid):
    def __init__(self, path: Path, encoding: str, *, array: bool) -> None:
        self.path = path
        self.name = str(path)
        self.encoding = encoding
        self.array = array
        self.unit = "record" if array else "line"
        # A key may first appear on the last line.
        self.names: list[str] = list(dict.fromkeys(key for _, record in self._records() for key in record))
        check_width(self.name, len(self.names))
        head = islice(self._records(), HEAD_ROWS)
        self.head = [[record.get(name, "").strip() for name in self.names] for _, record in head]

    def blocks(
        self, start: int, width: int, numeric: Collection[int], decimal: str
    ) -> Iterator[pl.DataFrame]:
        records = islice(self._records(), start, None)
        while batch := list(islice(records, max(BLOCK_CELLS // 8 // width, 1))):
            columns = {
                str(at): pl.Series([record.get(name) for _, record in batch], dtype=pl.String)
                for at, name in enumerate(self.names)
            }
            yield pl.DataFrame({LINE: [line for line, _ in batch], **columns})

    def _records(self) -> Iterator[tuple[int, dict[str, str]]]:
        decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
        with _open_text(self.path, self.encoding) as file:
            for line, item in enumerate(decode(file.read()) if self.array else _lines(file, self.path), 1):
                try:
                    if self.array or item.strip():
                        yield line, dict(_flattened(item if self.array else decode(item), ()))
                except (ValueError, RecursionError) as error:
                    raise UserError(
                        f'{self.place(line)}: "{str(item).strip()[:80]}" cannot be read ({error}). '
                        "Each line must hold one whole JSON object."
                    ) from error


class Sheet(Grid):
    def __init__(self, name: str, cells: pl.DataFrame) -> None:
        self.name = name
        self._cells = cells
        self.head = _as_text(cells.head(HEAD_ROWS))

    def blocks(
        self, start: int, width: int, numeric: Collection[int], decimal: str
    ) -> Iterator[pl.DataFrame]:
        yield self._cells.with_row_index(LINE, 1).slice(start)


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise UserError(f"{name}: {width:,} columns is past the limit of {MAX_COLUMNS:,}. Export fewer.")


def _sheets(path: Path, notes: list[str]) -> Iterator[Sheet]:
    """The largest sheet of a workbook, and those that continue it under the same first row."""
    import fastexcel

    sheets = []
    with _explained(path, fastexcel.FastExcelError), _open_bytes(path) as file:
        book = fastexcel.read_excel(file.read())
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


def _fit(lines: list[str], separator: str) -> float:
    """How many lines this separator splits into one same number of fields."""
    rows = csv.reader((line for line in lines if line[0] != "#"), delimiter=separator, skipinitialspace=True)
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        widths.update(len(row) for row in rows if len(row) > 1)
    agreeing = max(widths.values(), default=0)
    if separator == ",":
        return agreeing / 2 + 0.1
    # Commas also occur inside numbers, so another separator wins if it splits most lines at all.
    return widths.total() if widths.total() > 1 or len(lines) == 1 else 0


def _points_in_text(frame: pl.DataFrame) -> int:
    texts = (column for column in frame if column.dtype == pl.String)
    return int(sum(column.str.count_matches(".", literal=True).sum() for column in texts))


def _is_digits(cell: str) -> bool:
    return cell.strip(" -+").replace(".", "").replace(",", "").isdigit()


def _rest_of_quote(lines: Iterator[str]) -> str:
    rest = []
    for line in islice(lines, 1000):
        rest.append(line)
        if line.count('"') % 2:
            break
    return "".join(rest)


def _lines(file: IO[str], path: Path) -> Iterator[str]:
    while line := file.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise UserError(f"{path}: a line is longer than {MAX_LINE >> 20} MiB. Save one row on each line.")
        yield line


def _encoding(path: Path, start: bytes) -> str:
    # The last few bytes may be a character cut in two.
    if "\ufffd" not in start.decode(errors="replace")[:-1]:
        return "utf-8-sig"
    from charset_normalizer import from_bytes

    match = from_bytes(start).best()
    if match is None:
        raise UserError(f"{path} is not a table. Save it as CSV, Parquet, JSON Lines or xlsx.")
    return match.encoding


def _open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if zipped else path.open("rb")


@contextmanager
def _open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    with _explained(path), io.TextIOWrapper(_open_bytes(path), encoding, errors="replace") as file:
        yield file


@contextmanager
def _explained(path: Path, *more: type[Exception]) -> Iterator[None]:
    damaged = (OSError, EOFError, RecursionError, zlib.error, csv.Error, json.JSONDecodeError)
    try:
        yield
    except (*damaged, pl.exceptions.PolarsError, *more) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{path} cannot be read: {cause}. Check the file, or export it again.") from error
