"""One grid read into pieces: frames of times, row numbers and readings."""

import math
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.samples import MISSING, SECOND
from offnominal_agent.errors import UserError
from offnominal_agent.store.tables.clock import Clock, order_by_custom, order_shown
from offnominal_agent.store.tables.grids import LINE, Grid
from offnominal_agent.store.tables.header import kind_of
from offnominal_agent.store.tables.layout import Layout
from offnominal_agent.store.tables.merge import ROW, TAG, TIME, VALUE, column_of
from offnominal_agent.store.tables.naming import Naming
from offnominal_agent.store.tables.numbers import AmbiguousNumber, to_readings
from offnominal_agent.store.tables.spellings import spelling_of

LARGEST_READING = 1e30
"""Controllers write the largest float that they have, about 3.4e38, to mean no reading."""
_SUMMARY = r"(?i)^\s*((grand |sub)?totals?|sum(me|mary)?|average|avg|mean|min(imum)?|max(imum)?|count|std\w*)\s*:?\s*$"


class Source:
    """A file, or a sheet of one. The attributes that `pieces` sets describe its latest pass."""

    def __init__(self, grid: Grid, monitor: Monitor) -> None:
        self.grid = grid
        self.monitor = monitor
        self.layout = Layout(grid, monitor)
        self.order: str | None = monitor.date_order
        self.first_row = 0
        self.rows = 0
        self.clock: Clock | None = None
        self._skipped: list[str] = []
        self._skipped_count = 0
        self._assets: dict[tuple[int, object], object] = {}

    @property
    def notes(self) -> list[str]:
        notes = list(self.layout.notes)
        if self._skipped:
            notes.append(
                f"skipped {self._skipped_count} row(s) that hold no data, such as {self._skipped[0]}"
            )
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
        self.clock = Clock(layout.time, self.order, self.monitor.timezone) if layout.time else None
        self.rows, self._skipped, self._skipped_count = 0, [], 0
        channels = (
            {} if layout.tag is not None else naming.columns(self.grid.name, layout.names, layout.values)
        )
        wanted = list(channels) if layout.tag is None else layout.values
        for block in self._blocks([at for at in layout.numeric if at in wanted]):
            block = self._data_rows(block)
            self._check_one_asset(block)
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

    def _data_rows(self, block: pl.DataFrame) -> pl.DataFrame:
        """The rows that hold data, with their times. Any other row is blank, noted, or an error."""
        layout = self.layout
        texts = [pl.col(name) for name in block.columns if block[name].dtype == pl.String]
        if self.clock:
            cells = self.clock.time.cells(block)
            tags = None if layout.tag is None else block[str(layout.tag)]
            block = block.with_columns(self.clock.read(cells, tags).alias(TIME))
            doubtful = block[TIME].is_null()
        else:
            first = pl.col("0").cast(pl.String).str.strip_chars()
            odd = [_is_blank(), first.str.starts_with("#"), *(text.str.contains(_SUMMARY) for text in texts)]
            if layout.header and self.grid.names is None:
                odd.append(first.str.to_lowercase() == layout.header[0].lower())
            doubtful = block.select(pl.any_horizontal(odd).fill_null(False)).to_series()
        if not doubtful.any():
            return block
        kept = ~doubtful
        strange = block.with_row_index("at").filter(doubtful).filter(~_is_blank())
        for row in strange.iter_rows(named=True):
            words = [
                str(row[str(at)]).strip() if row[str(at)] is not None else ""
                for at in range(len(layout.names))
            ]
            if not self._is_data(words, row[LINE]):
                self._skipped_count += 1
                self._skipped = self._skipped or [
                    f'{self.grid.unit} {row[LINE]}, "{" ".join(filter(None, words))[:40]}"'
                ]
            elif self.clock:
                cell = cells[row["at"]] or " ".join(words[at] for at in self.clock.time.columns)
                raise UserError(f"{self.grid.place(row[LINE])}: {self.clock.complaint(cell)}")
            else:
                kept[row["at"]] = True
        return block.filter(kept)

    def _is_data(self, cells: list[str], line: int) -> bool:
        layout = self.layout
        found = [cell.casefold().lstrip("\ufeff") for cell in cells if cell]
        header = [cell.casefold() for cell in layout.header if cell]
        if found == header or (cells[0].startswith("#") and not re.match(r"#[A-Z/0]+[!?]?$", cells[0])):
            return False
        if 2 * len(set(found) & set(header)) > len(header) > 1:
            raise UserError(
                f"{self.grid.place(line)}: a table with other columns begins here. Save each table in its own file."
            )
        kinds = Counter(kind_of(cells[at]) for at in layout.values)
        if layout.time is None:
            label = next((at for at, cell in enumerate(cells) if re.match(_SUMMARY, cell)), None)
            return label is None or layout.is_worded(label)
        time = cells[layout.time.columns[0]]
        if kind_of(time) == "time":
            return True
        if any(re.match(_SUMMARY, cell) for cell in cells):
            return False
        # A footer such as "Rows exported: 120" has a label where the time would be, and little else.
        is_footer = (
            kind_of(time) == "text"
            and not re.search(r"\d", time)
            and 2 * kinds["value"] < len(layout.numeric)
        )
        return kinds["value"] > 0 and not is_footer

    def _check_one_asset(self, block: pl.DataFrame) -> None:
        """Rows of two machines would otherwise pass for one machine that jumps between two states."""
        layout = self.layout
        tag = pl.lit(None) if layout.tag is None else pl.col(str(layout.tag))
        for at in layout.assets:
            pairs = block.select(LINE, tag.alias(TAG), str(at)).drop_nulls(str(at))
            for line, name, asset in pairs.unique(
                [TAG, str(at)], keep="first", maintain_order=True
            ).iter_rows():
                first = self._assets.setdefault((at, name), str(asset).strip())
                if first != str(asset).strip():
                    raise UserError(
                        f'{self.grid.place(line)}: column "{layout.names[at]}" holds both "{first}" and "{asset}". '
                        f'Export one of them, or add "{layout.names[at]}" to ignore to read them as one machine.'
                    )

    def _long(self, piece: pl.DataFrame, block: pl.DataFrame, tag: int, naming: Naming) -> pl.DataFrame:
        tags = block[str(tag)].cast(pl.String).str.strip_chars().fill_null("")
        if (tags == "").any():
            line = block[LINE].filter(tags == "")[0]
            raise UserError(
                f'{self.grid.place(line)}: "{self.layout.names[tag]}" is empty. Fill it in, or delete the row.'
            )
        known = {name: naming.channel(self.grid.name, name) for name in tags.unique(maintain_order=True)}
        channels = tags.replace_strict(known, return_dtype=pl.String)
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
                f"{self.grid.place(block[LINE].filter(cells == error.text)[0])}: {error}"
            ) from None
        if at in layout.qualities:
            quality = layout.qualities[at]
            values = values.set(~layout.is_good(quality, block[str(quality)]), math.nan)
        return values

    def _screened(self, piece: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        column = pl.col(names)
        no_reading = column.abs() > LARGEST_READING
        if missing := self.monitor.missing:
            # A sentinel such as -999.9 is a slightly different number once stored in 32 bits.
            with np.errstate(over="ignore"):
                no_reading |= column.is_in([*map(float, missing), *np.array(missing, np.float32).tolist()])
        return piece.with_columns(pl.when(~no_reading.fill_null(False)).then(column).otherwise(MISSING))


def find_date_order(sources: list[Source], timezone: str) -> str | None:
    """The order of day and month that any of the files shows. Reading stops at the first proof."""
    by_custom = set()
    for source in sources:
        for texts in source.unordered_dates():
            if order := order_shown(texts, timezone):
                return order
            by_custom.add(order_by_custom(texts))
    return "dmy" if by_custom == {"dmy"} else None


def _is_blank() -> pl.Expr:
    cells = pl.exclude(LINE, TIME, "at")
    return pl.all_horizontal(cells.cast(pl.String).str.strip_chars().fill_null("") == "")
