"""Tells the rows of data from the blank lines, repeated headers, totals and footers among them."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from offnominal_agent.core import units
from offnominal_agent.core.numbers import quantity
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.header import is_comment, kind_of
from offnominal_agent.files.tables.layout import ColumnRoles
from offnominal_agent.files.tables.merge import TIME
from offnominal_agent.files.tables.raw_table import LINE, RawTable
from offnominal_agent.files.tables.time_column import TimeReader

_SUMMARY = (
    r"(?i)^\s*((grand )?totals?|sum(me)?|average|avg|mean|min(imum)?|max(imum)?|count|std\w*|eof):?\s*$"
)


class DataRows:
    """A row that is not kept is blank, or is counted in `notes`, or is an error."""

    def __init__(self, grid: RawTable, layout: ColumnRoles, clock: TimeReader | None) -> None:
        self.grid = grid
        self.layout = layout
        self.clock = clock
        self._columns = [str(at) for at in range(len(layout.names))]
        self._skipped = 0
        self._example = ""

    @property
    def notes(self) -> list[str]:
        note = f"skipped {self._skipped} row(s) that hold no data, such as {self._example}"
        return [note] if self._skipped else []

    def of(self, block: pl.DataFrame) -> pl.DataFrame:
        """A block's rows of data. With a clock they gain the column TIME."""
        return self._timed(block, self.clock) if self.clock else self._untimed(block)

    def _timed(self, block: pl.DataFrame, clock: TimeReader) -> pl.DataFrame:
        sources = [str(at) for at in (self.layout.tag, self.layout.asset) if at is not None]
        tags = block[sources].to_struct() if sources else None
        block = block.with_columns(
            (clock.read(clock.time.cells(block), tags) + clock.time.fraction(block)).alias(TIME)
        )
        if not block[TIME].has_nulls():
            return block
        timeless = block.filter(pl.col(TIME).is_null()).filter(~self._is_blank(block))
        for (line, *cells), time in zip(self._texts(timeless), clock.time.cells(timeless), strict=True):
            if self._is_data(cells, line):
                raise clock.complaint(time, self.grid.place(line))
            self._skip(cells, line)
        return block.drop_nulls(TIME)

    def _untimed(self, block: pl.DataFrame) -> pl.DataFrame:
        block = block.filter(~self._is_blank(block))
        texts = [name for name in self._columns if block[name].dtype == pl.String]
        if not texts or self.grid.names is not None:
            return block
        odd = pl.col(texts).str.contains(_SUMMARY + "|^#|^```")
        if self.layout.header.row:
            names = [name.lower() for name in self.layout.header.row if kind_of(name) == "text"]
            odd |= pl.col(texts).str.strip_chars().str.to_lowercase().is_in(names)
        skipped = []
        for line, *cells in self._texts(block.filter(pl.any_horizontal(odd))):
            if not self._is_data(cells, line):
                self._skip(cells, line)
                skipped.append(line)
        return block.filter(~pl.col(LINE).is_in(skipped))

    def _is_data(self, cells: list[str], line: int) -> bool:
        layout = self.layout
        if is_comment(cells) or self._is_header(cells, line):
            return False
        for at, unit in layout.header.units.items():
            if (written := cells[at].strip("[]()")) and units.factor(written, unit) not in (1, None):
                raise UserError(
                    f'{self.grid.place(line)}: "{layout.names[at]}" goes from {unit} to {written} here. '
                    "Save each part as a file of its own."
                )
        label = next((at for at, cell in enumerate(cells) if re.match(_SUMMARY, cell)), None)
        if layout.time is None:
            return label is None or layout.is_worded(label)
        time = cells[layout.time.columns[0]]
        if kind_of(time) == "time":
            return True
        numbers = sum(_is_reading(cells[at]) for at in layout.values)
        if re.search(r"\d", time):
            return numbers > 0
        # A footer such as "Rows exported: 120" has a label where the time would be, and little else.
        is_footer = kind_of(time) == "text" and 2 * numbers < sum(map(layout.is_numeric, layout.values))
        return numbers > 0 and label is None and not is_footer

    def _is_header(self, cells: list[str], line: int) -> bool:
        found = [cell.casefold().lstrip("\ufeff") for cell in cells if cell]
        header = [cell.casefold() for cell in self.layout.header.row if cell]
        if found != header and 2 * len(set(found) & set(header)) >= len(header) > 1 and len(found) > 1:
            raise UserError(
                f"{self.grid.place(line)}: a table with other columns begins here. "
                "Save each table in its own file."
            )
        return found == header

    def _skip(self, cells: list[str], line: int) -> None:
        text = " ".join(filter(None, cells))[:40]
        self._example = self._example or f'{self.grid.unit} {line}, "{text}"'
        self._skipped += 1

    def _is_blank(self, block: pl.DataFrame) -> pl.Expr:
        return pl.all_horizontal(
            pl.col(name).str.strip_chars().fill_null("") == ""
            if block[name].dtype == pl.String
            else pl.col(name).is_null()
            for name in self._columns
        )

    def _texts(self, block: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
        """Each row's line number, then its cells as text."""
        cells = pl.col(self._columns).cast(pl.String).str.strip_chars().fill_null("")
        return block.select(LINE, cells).iter_rows()


def _is_reading(cell: str) -> bool:
    """Unlike the "3 rows" of a footer."""
    return kind_of(cell) == "value" and units.is_known(quantity(cell)[1])
