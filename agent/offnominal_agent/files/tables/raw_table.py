"""A file as a grid of cells, read in blocks. What the cells mean is decided elsewhere."""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Collection, Iterator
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
MAX_LINE = 4 << 20
MAX_COLUMNS = 20_000
BLOCK_CELLS = 4_000_000
_DAMAGED = (OSError, EOFError, RecursionError, zlib.error, csv.Error, json.JSONDecodeError, PolarsError)


class RawTable:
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


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise UserError(f"{name}: {width:,} columns is past the limit of {MAX_COLUMNS:,}. Export fewer.")


def block_rows(width: int) -> int:
    """Short rows take as much room in a block as full ones, so a block's bytes do not bound its size."""
    return max(BLOCK_CELLS // max(width, 8), 1)


def limited_lines(file: IO[Any], path: Path) -> Iterator[Any]:
    while line := file.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise UserError(f"{path}: a line is longer than {MAX_LINE >> 20} MiB. Save one row on each line.")
        yield line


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
