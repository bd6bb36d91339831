"""CSV and its kin. The first lines show the separator, and polars reads the rest."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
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
    whole_lines,
)

BLOCK_BYTES = 16 << 20
_HEAD_LETTERS = 32 << 20
_SPARE_COLUMNS = 2
"""Read beyond the table's width, to catch a line with too many fields."""


class Delimited(RawTable):
    unit = "line"

    def __init__(self, path: Path, encoding: str, separator: str | None) -> None:
        self.path, self.name, self.encoding = path, str(path), encoding
        with open_text(path, encoding) as file:
            lines = list(_head(limited_lines(file, path)))
            is_there = separator and _splits(lines, separator).total() > len(lines) / 2
            self.separator: str = (is_there and separator) or max("\t;|,", key=lambda each: _fit(lines, each))
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
            records = [(cells, reader.line_num) for cells in reader]
        self.head = [[cell.strip() for cell in cells] for cells, _ in records]
        self._lines_before = [0, *(line for _, line in records)]

    def blocks(self, start: int, width: int, numeric: Mapping[int, str] = {}) -> Iterator[pl.DataFrame]:
        line, rows = self._lines_before[start] + 1, block_rows(width)
        commas = self.separator != "," and "," in numeric.values()
        typed = {str(at) for at, mark in numeric.items() if (mark == ",") == commas}
        parts = whole_lines(self.path, self.encoding, min(rows, BLOCK_BYTES), line - 1)
        for data, count in _gathered(parts, rows):
            data = self._with_sound_quotes(data if data.isascii() else data.decode(errors="replace").encode())
            frame = self._read(data, width, typed, commas)
            # A column that holds anything but plain numbers is read as text from here on.
            odd = {name for name in typed if frame[name].has_nulls()}
            # Polars takes a point as decimal even beside decimal commas, where it marks thousands.
            if odd := typed if commas and _count(data, b".") != _points_in_text(frame) else odd:
                typed = typed - odd
                frame = self._read(data, width, typed, commas)
            if typed and any(frame[name].count() for name in frame.columns[-_SPARE_COLUMNS:]):
                frame = self._read(data, width, typed := set(), commas)
            frame = frame.with_row_index(LINE, line)
            frame = frame if count == len(frame) else self._renumbered(frame, width)
            self._check_surplus(frame, spare := frame.columns[-_SPARE_COLUMNS:])
            yield frame.drop(spare)
            line += count

    def _read(self, data: bytes, width: int, typed: set[str], commas: bool) -> pl.DataFrame:
        names = map(str, range(width + _SPARE_COLUMNS))
        with explained(self.path):
            return pl.read_csv(
                data,
                has_header=False,
                separator=self.separator,
                schema={name: pl.Float64 if name in typed else pl.String for name in names},
                decimal_comma=commas,
                ignore_errors=bool(typed),
                truncate_ragged_lines=True,
                missing_columns="insert",
                extra_columns="ignore",
                raise_if_empty=False,
            )

    def _with_sound_quotes(self, data: bytes) -> bytes:
        """Polars takes no space beside a quoted cell, and no lone quote, as in 5" pipe. That becomes ″."""
        if b'"' not in data:
            return data
        letters = np.frombuffer(b"\n" + data + b"\n", np.uint8)
        quotes = np.flatnonzero(letters[1:] == ord('"'))
        before, after = letters.take(quotes[::2]), letters[2:].take(quotes[1::2])
        borders = b'"\r\n' + self.separator.encode()
        if len(before) == len(after) and not (before.tobytes() + after.tobytes()).translate(None, borders):
            return data
        mark = re.escape(self.separator)
        quoted = rf'(?<![^{mark}\n]) *+("(?:[^"]++|"")*+") *(?=[{mark}\r\n]|\Z)|"'
        return re.sub(quoted, lambda found: found[1] or "″", data.decode()).encode()

    def _renumbered(self, frame: pl.DataFrame, width: int) -> pl.DataFrame:
        """For the line ends inside quoted cells."""
        cells = pl.col(pl.String).str
        holds_rows = cells.contains(r"\n\d") & (
            cells.count_matches(self.separator, literal=True) >= width - 1
        )
        inner = pl.sum_horizontal(cells.count_matches("\n", literal=True))
        frame = frame.with_columns(pl.col(LINE) + inner.cum_sum() - inner)
        for line in frame.filter(pl.any_horizontal(holds_rows))[LINE].head(1):
            raise UserError(
                f"{self.place(line)}: a quotation mark opens here and takes in the rows below. "
                "Close it or remove it."
            )
        return frame

    def _check_surplus(self, frame: pl.DataFrame, spare: list[str]) -> None:
        if not any(frame[name].count() for name in spare):
            return
        is_long = pl.any_horizontal(pl.col(spare).str.strip_chars() != "")
        has_number = pl.any_horizontal(pl.exclude(LINE).str.contains(r"^[-+ ]*[\d.,]+ *$"))
        is_comment = pl.col("0").fill_null("").str.starts_with("#")
        for line, *cells in frame.filter(is_long & has_number & ~is_comment).head(1).iter_rows():
            text = self.separator.join(cell or "" for cell in cells).rstrip(self.separator)
            raise UserError(
                f'{self.place(line)}: "{text[:80]}" has more fields than the table has columns. '
                f'Correct the line, or put quotes around values that hold "{self.separator}".'
            )


def _head(lines: Iterable[str]) -> Iterator[str]:
    letters = 0
    for line in islice(lines, HEAD_ROWS):
        yield line
        letters += len(line)
        if letters > _HEAD_LETTERS:
            return


def _gathered(parts: Iterable[bytes], most_lines: int) -> Iterator[tuple[bytes, int]]:
    """Blocks, and how many lines each has. Where it can, one goes on to the end of a quoted cell."""
    block: list[bytes] = []
    size = lines = quotes = extra = 0
    for part in parts:
        block.append(part)
        size, lines = size + len(part), lines + _count(part, b"\n") + (part[-1:] != b"\n")
        quotes += _count(part, b'"') if b'"' in part else 0
        extra += size >= BLOCK_BYTES or lines >= most_lines
        if extra > 8 * (quotes % 2):
            yield b"".join(block), lines
            block, size, lines, quotes, extra = [], 0, 0, 0, 0
    if block:
        yield b"".join(block), lines


def _count(data: bytes, letter: bytes) -> int:
    """In half the time of `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == letter[0]))


def _points_in_text(frame: pl.DataFrame) -> int:
    return int(sum(frame.select(pl.col(pl.String).str.count_matches(".", literal=True).sum()).row(0)))


def _splits(lines: list[str], separator: str) -> Counter[int]:
    """How many of the lines it splits into each number of fields."""
    rows = csv.reader((line for line in lines if line[0] != "#"), delimiter=separator, skipinitialspace=True)
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        widths.update(len(row) for row in rows if len(row) > 1)
    return widths


def _fit(lines: list[str], separator: str) -> float:
    widths = _splits(lines, separator)
    if separator == ",":
        return max(widths.values(), default=0) / 2 + 0.1
    # Commas also occur inside numbers, so another separator wins if it splits most lines at all.
    return widths.total() if widths.total() > 1 or len(lines) == 1 else 0
