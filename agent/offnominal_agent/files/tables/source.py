"""One grid read into pieces: frames of times, row numbers and readings."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.date_spellings import spelling_of
from offnominal_agent.core.numbers import LARGEST
from offnominal_agent.core.samples import MISSING, SECOND
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.layout import ColumnRoles
from offnominal_agent.files.tables.merge import ROW, TAG, TIME, VALUE, column_of
from offnominal_agent.files.tables.naming import Naming
from offnominal_agent.files.tables.numbers import AmbiguousNumber, to_readings
from offnominal_agent.files.tables.raw_table import LINE, RawTable
from offnominal_agent.files.tables.rows import DataRows
from offnominal_agent.files.tables.time_column import TimeReader, order_by_custom, order_shown


class FileReader:
    """A file, or a sheet of one. The attributes that `pieces` sets describe its latest pass."""

    def __init__(self, grid: RawTable, monitor: Monitor) -> None:
        self.grid = grid
        self.monitor = monitor
        self.layout = ColumnRoles(grid, monitor)
        self.order: str | None = monitor.date_order
        self.first_row = 0
        self.rows = 0
        self.clock: TimeReader | None = None
        self._data = DataRows(grid, self.layout, None)

    @property
    def notes(self) -> list[str]:
        notes = self.layout.notes + self._data.notes
        if self.clock and self.clock.met_local_time:
            notes.append(f"read times with no offset as {self.clock.timezone} (the timezone setting)")
        if self.clock and self.clock.met_repeated_hour:
            notes.append("placed the hour that repeats when clocks go back by the order of its rows")
        return notes

    def unordered_dates(self) -> Iterator[pl.Series]:
        """The time cells, if day and month could be either way round in them."""
        time = self.layout.time
        if time and time.style == "date":
            head = self.grid.head[self.layout.start :]
            spellings = (spelling_of(cell) for row in head for cell in row[time.columns[0] :][:1])
            if any(spelling and spelling.needs_order for spelling in spellings):
                yield from map(time.cells, self._blocks([]))

    def pieces(self, naming: Naming) -> Iterator[pl.DataFrame]:
        layout = self.layout
        self.clock = TimeReader(layout.time, self.order, self.monitor.timezone) if layout.time else None
        self._data = DataRows(self.grid, layout, self.clock)
        self.rows = 0
        channels = (
            {} if layout.tag is not None else naming.columns(self.grid.name, layout.names, layout.values)
        )
        wanted = list(channels) if layout.tag is None else layout.values
        for block in self._blocks([at for at in layout.numeric if at in wanted]):
            block = self._data.of(block)
            rows = pl.int_range(len(block), eager=True) + self.first_row + self.rows
            self.rows += len(block)
            step = self.monitor.period.micros if self.monitor.period else SECOND
            piece = pl.DataFrame({TIME: block[TIME] if self.clock else rows * step, ROW: rows})
            if layout.tag is None:
                columns = [
                    self._readings(block, at, naming.words_for(channel)).alias(column_of(channel))
                    for at, channel in channels.items()
                ]
                piece = self._screened(piece.hstack(columns), [column.name for column in columns])
            else:
                piece = self._long(piece, block, layout.tag, naming)
            if len(piece):
                yield piece

    def _blocks(self, numeric: list[int]) -> Iterator[pl.DataFrame]:
        layout = self.layout
        if layout.start < len(self.grid.head):
            yield from self.grid.blocks(layout.start, len(layout.names), numeric, layout.decimal or ".")

    def _long(self, piece: pl.DataFrame, block: pl.DataFrame, tag: int, naming: Naming) -> pl.DataFrame:
        tags = block[str(tag)].cast(pl.String).str.strip_chars().fill_null("")
        if (tags == "").any():
            line = block[LINE].filter(tags == "")[0]
            raise UserError(f"{self.grid.place(line)}: the tag is empty. Fill it in, or delete the row.")
        channels = naming.tags(self.grid.name, tags, piece[TIME])
        values = self._readings(block, self.layout.values[0], None)
        if (worded := channels.is_in(self.monitor.context).fill_null(False)).any():
            words = self._readings(block.filter(worded), self.layout.values[0], naming.words)
            values = values.scatter(worded.arg_true(), words)
        piece = piece.with_columns(channels.alias(TAG), values.fill_null(MISSING).alias(VALUE))
        return self._screened(piece.drop_nulls(TAG), [VALUE])

    def _readings(self, block: pl.DataFrame, at: int, words: dict[float, str] | None) -> pl.Series:
        layout = self.layout
        cells = block[str(at)]
        if at in layout.units and words is None and cells.dtype == pl.String:
            cells = cells.str.strip_chars().str.strip_suffix(layout.units[at])
        try:
            values = to_readings(
                cells, layout.decimal, point_is_decimal=self.grid.separator is None, words=words
            )
        except AmbiguousNumber as error:
            raise UserError(
                f"{self.grid.place(block[LINE].filter(cells == error.text)[0])}: {error}", "decimal"
            ) from None
        if at in layout.qualities:
            quality = layout.qualities[at]
            values = values.set(~layout.is_good(quality, block[str(quality)]), math.nan)
        return values

    def _screened(self, piece: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        column = pl.col(names)
        no_reading = column.abs() > LARGEST
        if missing := self.monitor.missing:
            # A sentinel such as -999.9 is a slightly different number once stored in 32 bits.
            with np.errstate(over="ignore"):
                no_reading |= column.is_in([*map(float, missing), *np.array(missing, np.float32).tolist()])
        return piece.with_columns(pl.when(~no_reading.fill_null(False)).then(column).otherwise(MISSING))


def find_date_order(sources: list[FileReader], timezone: str) -> str | None:
    """The order of day and month that any of the files shows. Reading stops at the first proof."""
    by_custom = set()
    for source in sources:
        for texts in source.unordered_dates():
            if order := order_shown(texts, timezone):
                return order
            by_custom.add(order_by_custom(texts))
    return "dmy" if by_custom == {"dmy"} else None
