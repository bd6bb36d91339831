"""CSV and its kin. Polars parses the clean blocks, and the csv module the ragged ones."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import polars as pl

from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.raw_table import (
    HEAD_ROWS,
    LINE,
    RawTable,
    block_rows,
    explained,
    limited_lines,
    open_text,
)

BLOCK_BYTES = 16 << 20
MAX_QUOTED_LINES = 1000
_HEAD_LETTERS = 32 << 20


class Delimited(RawTable):
    unit = "line"

    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        self.name = str(path)
        self.encoding = encoding
        with open_text(path, encoding) as file:
            lines = list(_head(limited_lines(file, path)))
            self.separator: str = max("\t;|,", key=lambda separator: _fit(lines, separator))
            records = list(self._records(lines, 1))
            self._is_plain = encoding == "utf-8-sig" and file.newlines in ("\n", "\r\n")
        self.head = [[cell.strip() for cell in cells] for _, cells in records]
        self._first_lines = [line for line, _ in records]

    def blocks(
        self, start: int, width: int, numeric: Collection[int], decimal: str
    ) -> Iterator[pl.DataFrame]:
        line = self._first_lines[start]
        for data in _gathered(self._whole_lines(line - 1, block_rows(width)), block_rows(width)):
            frame = self._parsed(data, width, numeric, decimal)
            # A line end inside quotes would put the line numbers out.
            if frame is not None and (b'"' not in data or len(frame) == data.count(b"\n", 0, -1) + 1):
                yield frame.with_row_index(LINE, line)
                line += len(frame)
            else:
                lines = io.StringIO(data.decode(errors="replace"), newline=None).readlines()
                with explained(self.path):
                    yield self._parsed_slowly(lines, line, width)
                line += len(lines)

    def _whole_lines(self, skip: int, size: int) -> Iterator[bytes]:
        """About `size` bytes of UTF-8 at a time. Most files hold that already, and decoding is slow."""
        with open_text(self.path, self.encoding) as file:
            stream = file.buffer if self._is_plain else file

            def next_line() -> bytes:
                return _utf8(next(limited_lines(stream, self.path), b""))

            for _ in range(skip):
                next_line()
            while data := _utf8(stream.read(min(size, BLOCK_BYTES))):
                parts = [data, next_line()]
                quotes = sum(part.count(b'"') for part in parts if b'"' in part)
                while quotes % 2 and len(parts) < MAX_QUOTED_LINES:
                    parts.append(next_line())
                    quotes += parts[-1].count(b'"')
                yield b"".join(parts).removeprefix(codecs.BOM_UTF8)

    def _parsed(self, data: bytes, width: int, numeric: Collection[int], decimal: str) -> pl.DataFrame | None:
        """With typed columns if the block is clean, else as text. None for ragged rows or stray quotes."""
        if b'"' in data and f'{self.separator} "'.encode() in data:
            return None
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

    def _parsed_slowly(self, texts: list[str], first_line: int, width: int) -> pl.DataFrame:
        lines, rows = [], []
        for line, cells in self._records(texts, first_line):
            surplus = "".join(cells[width:]).strip()
            if surplus and not cells[0].startswith("#") and any(map(_is_digits, cells)):
                raise UserError(
                    f'{self.place(line)}: "{self.separator.join(cells)[:80]}" has {len(cells)} fields, '
                    f"but the table has {width} columns. Correct the line, or put quotes around "
                    f'values that hold "{self.separator}".'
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


def _head(lines: Iterable[str]) -> Iterator[str]:
    letters = 0
    for line in islice(lines, HEAD_ROWS):
        yield line
        letters += len(line)
        if letters > _HEAD_LETTERS:
            return


def _gathered(parts: Iterable[bytes], most_lines: int) -> Iterator[bytes]:
    block: list[bytes] = []
    size = lines = 0
    for part in parts:
        block.append(part)
        size, lines = size + len(part), lines + part.count(b"\n")
        if size >= BLOCK_BYTES or lines >= most_lines:
            yield b"".join(block)
            block, size, lines = [], 0, 0
    if block:
        yield b"".join(block)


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


def _utf8(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text
