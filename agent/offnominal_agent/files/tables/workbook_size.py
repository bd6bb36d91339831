"""Refuses a workbook that is too large to load. Each sheet is loaded as a rectangle, empty cells and all."""

import io
import re
import zipfile
from pathlib import Path
from typing import IO

from offnominal_agent.errors import UserError

MAX_CELLS = 25_000_000
MAX_UNPACKED = 2 << 30
_READ_BYTES = 4 << 20
_OVERLAP = 1024
_FILLED_CELL = re.compile(rb"""[<:]c\s(?:[^<>]*?\s)?r=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>\s*<(?!/)""")


def check_size(path: Path, body: bytes) -> None:
    if not body.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(body)) as book:
        if sum(member.file_size for member in book.infolist()) > MAX_UNPACKED:
            raise UserError(f"{path} unpacks to over {MAX_UNPACKED >> 30} GiB. Save the table as CSV.")
        corners = []
        for member in book.infolist():
            with book.open(member) as file:
                corners.append(_far_corner(file))
    if sum(map(_cells, corners)) > MAX_CELLS:
        column, row = max(corners, key=_cells)
        raise UserError(
            f"{path} spans over {MAX_CELLS:,} cells: one sheet reaches to {column.decode()}{row}. "
            "Delete any stray cell out there, or save the table as CSV."
        )


def _far_corner(sheet: IO[bytes]) -> tuple[bytes, int]:
    """The last column and row that hold anything. The size that a sheet declares is often wrong."""
    columns, last_row, text = {b""}, 0, b""
    while more := sheet.read(_READ_BYTES):
        text = text[-_OVERLAP:] + more
        cells = _FILLED_CELL.findall(text)
        columns.update(column for column, _ in cells)
        last_row = max([last_row, *map(int, {row for _, row in cells})])
    return max(columns, key=_number), last_row


def _cells(corner: tuple[bytes, int]) -> int:
    column, row = corner
    return _number(column) * row


def _number(column: bytes) -> int:
    """A is 1, and AA is 27."""
    number = 0
    for letter in column:
        number = 26 * number + letter - ord("A") + 1
    return number
