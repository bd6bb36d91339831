"""A file as a grid of cells, read in blocks. What the cells mean is decided elsewhere."""

import codecs
import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

import polars as pl
from polars.exceptions import PolarsError

from offnominal_agent.errors import UserError

Rows = list[list[str]]
LINE = "line"
"""A block's column of line numbers. Its other columns are named by position: "0", "1" and so on."""
HEAD_ROWS = 400
MAX_LINE = 16 << 20
MAX_COLUMNS = 20_000
BLOCK_CELLS = 4_000_000
UTF_8 = "utf-8-sig"
_DAMAGED = (OSError, EOFError, UnicodeError, zlib.error, csv.Error, PolarsError)


class RawTable:
    """Cells with no meaning yet."""

    name: str
    head: Rows
    """The first rows as stripped text."""
    names: list[str] | None = None
    """The column names, where the format keeps them apart from the rows."""
    separator: str | None = None
    encoding = UTF_8
    unit = "row"
    passed_over = 0
    """How many numbers lie in parts of its file that are not read."""

    def blocks(self, start: int, width: int, numeric: Mapping[int, str] = {}) -> Iterator[pl.DataFrame]:
        """The rows from `head[start]` on. The columns in `numeric`, by decimal mark, may come as numbers."""
        raise NotImplementedError

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise UserError(f"{name}: {width:,} columns is past the limit of {MAX_COLUMNS:,}. Export fewer.")


def block_rows(width: int) -> int:
    """Short rows take as much room in a block as full ones, so a block's bytes do not bound its size."""
    return max(BLOCK_CELLS // max(width, 8), 1)


def first_bytes(path: Path) -> bytes:
    with explained(path), open_bytes(path) as file:
        return file.read(1 << 16)


def encoding_of(path: Path, start: bytes, chosen: str | None) -> str:
    """Text in Unicode shows that it is. A code page can only be guessed, and `chosen` says which it is."""
    is_wide = b"\0" in start[:200]
    # The last few bytes may be a character cut in two.
    if not is_wide and "\ufffd" not in start.decode(errors="replace")[:-1]:
        return UTF_8
    if chosen and not (is_wide and "utf" not in chosen.lower()):
        return chosen
    # A degree sign or an accent here and there is too little for a library to go by.
    if not is_wide and not re.search(rb"[\x80-\xff]{3}", start):
        return "cp1252"
    from charset_normalizer import from_bytes

    if best := from_bytes(start, cp_isolation=["utf_16", "utf_32", "cp1251", "cp932", "cp949"]).best():
        return best.encoding
    raise UserError(f"{path} is not a table, or its text needs the encoding setting.", "encoding")


def limited_lines(file: IO[Any], path: Path) -> Iterator[Any]:
    while line := file.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise UserError(f"{path}: a line is longer than {MAX_LINE >> 20} MiB. Save one row on each line.")
        yield line


def whole_lines(path: Path, encoding: str, size: int, skip: int = 0) -> Iterator[bytes]:
    """About `size` bytes of UTF-8 at a time. Most files hold that already, and decoding is slow."""
    is_plain = encoding == UTF_8 and b"\n" in first_bytes(path)
    with open_text(path, encoding) as text:
        file: IO[Any] = text.buffer if is_plain else text
        lines = limited_lines(file, path)
        for _ in zip(range(skip), lines, strict=False):
            pass
        while data := file.read(size):
            data += next(lines, data[:0])
            yield data.removeprefix(codecs.BOM_UTF8) if is_plain else data.encode()


def open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if zipped else path.open("rb")


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    with explained(path), io.TextIOWrapper(open_bytes(path), encoding, errors="replace") as file:
        yield file


@contextmanager
def explained(path: Path, *more: type[Exception]) -> Iterator[None]:
    damaged: tuple[type[Exception], ...] = (*_DAMAGED, *more)
    try:
        yield
    except damaged as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{path} cannot be read: {cause}. Check the file, or export it again.") from error
