"""Reads a grid of cells by the roles of its columns."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import polars as pl
from msgspec.structs import replace

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core import quality
from offnominal_agent.core.date_spellings import spelling_of
from offnominal_agent.core.field_names import key_of, names_assets
from offnominal_agent.core.numbers import beside_bare_numbers, is_no_reading, sentinels
from offnominal_agent.core.readings import Unreadable
from offnominal_agent.core.samples import MISSING
from offnominal_agent.core.units import is_known, is_multiple
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.cells import UNPROVED
from offnominal_agent.files.tables.layout import ColumnRoles
from offnominal_agent.files.tables.merge import ROW, TAG, TIME, VALUE, column_of
from offnominal_agent.files.tables.raw_table import LINE, RawTable
from offnominal_agent.files.tables.reader import FileReader, TableState
from offnominal_agent.files.tables.rows import DataRows
from offnominal_agent.files.tables.source_watch import LABEL, may_name_sources
from offnominal_agent.files.tables.time_column import TimeReader

_MOST_NUMBERS_WATCHED = _MOST_ASSETS_WATCHED = 3
_COUNTS_ROWS = re.compile(r"time|^(sub)?(index|idx|step|sample|scan|seq|count|n$)")
"""Such a number may well repeat in each second."""
_NAMES_ONLY_TAGS = re.compile("tag|field|variable|signal|metric|parameter")


class GridReader(FileReader):
    def __init__(self, grid: RawTable, monitor: Monitor) -> None:
        layout = self.layout = ColumnRoles(grid, monitor)
        super().__init__(replace(monitor, good_quality=layout.good_quality))
        self.grid, self.name, self.guessed = layout.grid, grid.name, layout.guessed
        self.timed = layout.time is not None
        self.columns = frozenset(map(str.casefold, layout.names)) if layout.tag is None else None
        self._sentinels = sentinels(monitor)
        self._passed_over = grid.passed_over
        self._unknown_codes: dict[str, None] = {}
        self.has_only_a_value = layout.tag is None and [
            layout.names[at].casefold() for at in layout.values
        ] == ["value"]

    def unordered_dates(self) -> Iterator[pl.Series]:
        if (time := self.layout.time) and time.style == "date":
            head = self.layout.header.cells[time.columns[0]]
            if any(spelling and spelling.needs_order for spelling in map(spelling_of, head[::10])):
                yield pl.Series(head)
                yield from map(time.cells, self._blocks())

    def pieces(self, state: TableState) -> Iterator[tuple[str, pl.DataFrame]]:
        layout = self.layout
        clock = TimeReader(layout.time, self.order, self.monitor.timezone) if layout.time else None
        data, earlier = DataRows(self.grid, layout, clock), Counter[str]()
        self.rows, self.lost = 0, self._passed_over
        self.why_lost = "they are on sheets that are not read. Save each sheet as a file of its own."
        for block in map(data.of, self._blocks()):
            block = block.with_columns(pl.int_range(pl.len()).alias(ROW) + self.first_row + self.rows)
            self.rows += len(block)
            for asset, own in self._by_asset(block):
                placed = self._placed(own[TIME] if clock else None, own[ROW], earlier[asset])
                earlier[asset] += len(own)
                piece = (
                    self._wide(placed, own, state) if layout.tag is None else self._long(placed, own, state)
                )
                if asset in islice(earlier, _MOST_ASSETS_WATCHED):
                    self._watch(own.with_columns(placed[TIME]), asset, state)
                if len(piece):
                    yield asset, piece
        self.notes = layout.notes + data.notes + (clock.notes if clock else [])
        if self._unknown_codes:
            self.notes.append(f"took {', '.join(self._unknown_codes)} for good; good_quality overrides this")
        self.met_local_time = bool(clock and clock.met_local_time)

    def _blocks(self) -> Iterator[pl.DataFrame]:
        layout = self.layout
        plain = [at for at in layout.values if layout.is_plain(at)]
        numeric = {at: (layout.decimals[at] or ".").replace(UNPROVED, ",") for at in plain}
        if layout.header.start < len(self.grid.head):
            yield from self.grid.blocks(layout.header.start, len(layout.names), numeric)

    def _by_asset(self, block: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
        if self.layout.asset is None:
            yield from [("", block)] if len(block) else []
            return
        named = block.with_columns(self._names(block, self.layout.asset, "asset").alias(LABEL))
        yield from ((asset, rows) for (asset,), rows in named.group_by(LABEL, maintain_order=True))

    def _names(self, block: pl.DataFrame, at: int, what: str) -> pl.Series:
        cells = block[str(at)]
        names = cells.cast(pl.String).fill_null("")
        names = names.str.strip_suffix(".0") if cells.dtype.is_float() else names
        distinct = names.unique()
        if not distinct.equals(distinct.str.strip_chars()):
            names = names.str.strip_chars()
        for line in block[LINE].filter(names == "").head(1) if "" in distinct.str.strip_chars() else ():
            raise UserError(f"{self.grid.place(line)}: the {what} is empty. Fill it in, or delete the row.")
        return names

    def _wide(self, placed: pl.DataFrame, block: pl.DataFrame, state: TableState) -> pl.DataFrame:
        layout, columns = self.layout, []
        for at, channel in state.naming.columns(self.name, layout.names, layout.values).items():
            values = self._readings(block, at, channel, state)
            if at in layout.units:
                values *= self._scales(pl.repeat(channel, len(block), eager=True), block, at, state)
            elif unit := layout.header.units.get(at):
                values *= self._scale(channel, unit, state)
            columns.append(values.alias(column_of(channel)))
        return placed.hstack(columns)

    def _long(self, placed: pl.DataFrame, block: pl.DataFrame, state: TableState) -> pl.DataFrame:
        """Where a row has several readings, each is named after its tag and its column."""
        layout, parts = self.layout, []
        assert layout.tag is not None
        tags = self._names(block, layout.tag, "tag")
        if not layout.values:
            raise UserError(f"{self.name} has no column of values beside its tags.", "value_field")
        for at in layout.values:
            names = tags if layout.is_one_value else tags + f".{layout.names[at]}"
            channels = state.naming.tags(self.name, names, placed[TIME])
            values = self._readings(block, at, channels, state)
            if at in layout.units:
                values *= self._scales(channels, block, at, state)
            if len(layout.values) == 1:
                values = values.fill_null(MISSING)
            elif layout.is_one_value:
                # A row's other columns may say "null", and one that says nothing else counts only once.
                cells = pl.col(list(map(str, layout.values))).cast(pl.String).str.contains(r"\d")
                is_empty = ~block.select(pl.any_horizontal(cells.fill_null(False))).to_series()
                is_own = block[str(at)].cast(pl.String).str.contains(r"\d").fill_null(False)
                values = values.fill_null(MISSING).set(
                    ~(is_own | (is_empty & (at == layout.values[0]))), None
                )
            parts.append(placed.with_columns(channels.alias(TAG), values.alias(VALUE)).drop_nulls())
        if layout.left_out and not self.monitor.value_field:
            self.lost += sum(block[str(at)].count() for at in layout.left_out)
            self.why_lost = (
                f'they stand beside "{layout.names[at]}". If that alone is wanted, set value_field.'
            )
        return pl.concat(parts)

    def _readings(
        self, block: pl.DataFrame, at: int, channel: str | pl.Series, state: TableState
    ) -> pl.Series:
        cells, flag = block[str(at)], self.layout.qualities.get(at)
        is_bad = None if flag is None else self._is_bad(block, flag)
        if is_bad is not None and (lost := cells.filter(is_bad).cast(pl.String).str.contains(r"\d").sum()):
            self.lost += int(lost)
            codes = ", ".join(block[str(flag)].filter(is_bad).cast(pl.String).unique().sort().head(5))
            self.why_lost = (
                f'"{self.layout.names[flag or 0]}" marks them as bad, with {codes}. '
                "List the codes that mean good in good_quality."
            )

        def place(text: str) -> str:
            return self.grid.place(block[LINE].filter(cells == text)[0])

        # What stands in a cell of bad quality does not matter.
        sound = cells if is_bad is None else cells.set(is_bad, None)
        values = state.cells.read(sound, channel, self.layout.decimals[at], place)
        no_reading = is_no_reading(values.to_numpy(), self._sentinels)
        if is_bad is not None:
            no_reading |= is_bad.to_numpy()
        return values.set(pl.Series(no_reading), math.nan) if no_reading.any() else values

    def _is_bad(self, block: pl.DataFrame, flag: int) -> pl.Series:
        codes, bad = block[str(flag)], []
        for code in codes.unique(maintain_order=True).drop_nulls():
            try:
                bad += [] if quality.is_good(self.layout.names[flag], code, self.monitor) else [code]
            except Unreadable as error:
                place = self.grid.place(block[LINE].filter(codes == code)[0])
                raise UserError(f"{place}: {error}", error.setting) from None
            if not (self.monitor.good_quality or quality.is_known(code)) and len(self._unknown_codes) < 5:
                self._unknown_codes[f'"{code[:20]}" under "{self.layout.names[flag]}"'] = None
        return codes.is_in(bad).fill_null(False)

    def _scales(self, channels: pl.Series, block: pl.DataFrame, at: int, state: TableState) -> pl.Series:
        units = block[str(self.layout.units[at])].cast(pl.String)
        rows = pl.DataFrame({TAG: channels, LABEL: units.str.strip_chars().replace("", None)})
        pairs = rows.unique(maintain_order=True).drop_nulls()
        scales = pl.Series(
            VALUE, [self._scale(channel, unit, state) for channel, unit in pairs.iter_rows()], pl.Float64
        )
        return rows.join(pairs.hstack([scales]), [TAG, LABEL], "left", maintain_order="left")[
            VALUE
        ].fill_null(1)

    def _scale(self, channel: str, unit: str, state: TableState) -> float:
        is_new = state.cells.known_units.get(channel) == "" and not self.monitor.unit_of(channel)
        try:
            if is_new and is_known(unit) and is_multiple(unit):
                raise beside_bare_numbers(channel, f"1 {unit}")
            return state.cells.notation.scale(channel, unit)
        except Unreadable as error:
            raise UserError(f"{self.name}: {error}", error.setting) from None

    def _watch(self, block: pl.DataFrame, asset: str, state: TableState) -> None:
        layout, cells, names = self.layout, self.layout.header.cells, self.layout.names
        numeric = [at for at in layout.values if layout.is_numeric(at)]
        others = [at for at in layout.labels if self._is_watched(names[at]) and [at] != numeric]
        machines = [at for at in others if names_assets(names[at]) and layout.holds_names(at)]
        texts = [at for at in others if not layout.is_numeric(at) or at in machines]
        # While times only rise, numbers tell sources apart only in turns, or one source after another.
        rises = bool((block[TIME].diff() > 0).all())
        whole = [
            at
            for at in others
            if ("".join(cells[at]).isdecimal() or layout.holds_names(at))
            and not _COUNTS_ROWS.search(key_of(names[at]))
            and (not rises or cells[at][len({*cells[at]}) :] == cells[at][: -len({*cells[at]})] != [])
        ]
        named = [at for at in others if at not in texts and may_name_sources(names[at])]
        tag = pl.lit("") if layout.tag is None else pl.col(str(layout.tag))
        numbers = [at for at in named + whole if at not in texts][:_MOST_NUMBERS_WATCHED]
        for at in dict.fromkeys(texts + numbers):
            beside = [each for each in numeric if each != at]
            are_tags = layout.tag is None and (len(beside) == 1 or _NAMES_ONLY_TAGS.match(key_of(names[at])))
            watch = state.watch(
                names[at],
                (self.columns, asset),
                is_text=at in texts,
                has_one_value=bool(are_tags) and not self.monitor.tag_field,
            )
            value = pl.col(str(beside[0])) if beside else pl.lit("")
            label = pl.col(str(at)).cast(pl.String).str.strip_suffix(".0")
            watch.add(self.name, block.select(tag.alias(TAG), label.alias(LABEL), TIME, value.alias(VALUE)))
