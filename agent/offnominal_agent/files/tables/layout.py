"""What each column of a grid is for, judged from its name and first rows."""

import math
import re
from collections import Counter
from itertools import pairwise

import polars as pl

from offnominal_agent.config.schema import Monitor
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.header import TIME_NAMES, column_names, find_header, key_of, kind_of
from offnominal_agent.files.tables.numbers import (
    AmbiguousNumber,
    common_unit,
    is_ambiguous,
    marks_proved,
    meanings,
)
from offnominal_agent.files.tables.raw_table import RawTable, check_width
from offnominal_agent.files.tables.time_column import Style, TimeColumns, style_of, unit_in
from offnominal_agent.formats.json.keys import is_good

_TAG = re.compile(
    r"field|(tag|series|channel|sensor|variable|var|metric|signal|point|item|parameter|measurement)(name|id|path)?"
    r"|name|key|topic|entityid"
)
_VALUE = re.compile(r"(tag|var|numeric|float)?(value|val)|reading|v|wert|messwert|valeur|valor")
_QUALITY = re.compile(r"(opc|data)?quality(code)?|status(code)?|q")
_ABOUT_A_ROW = re.compile(r"time|date|milli|^ms|table|valid|flag|id$")
_ASSET = re.compile(r"(asset|device|machine|equipment|logger|host|measurement)(name|id)?")
_COUNTER = re.compile(
    r"unnamed\d*|index(level\d)?|idx|(record|rec|row|sample|scan|seq)?(number|num|no|nr|id)?|n"
)
_TIME_HINT = re.compile(r"time|date|epoch|unix|zeit|datum|^t$|^ts|stamp|(created|recorded)at")
_CLOCK_NAME = re.compile(
    r"(elapsed)?time(stamp)?(s|sec|seconds|ms|us|ns|min|h|utc)?|elapsed(s|sec|seconds|ms)?"
)
_BAD_WORD = re.compile(r"(?i)bad|uncertain|questionable|invalid|error|fail|false|stale")


class ColumnRoles:
    """Columns are given by position. `values` holds those that may carry readings."""

    names: list[str]
    header: list[str]
    start: int
    """The first row of data in the grid's head."""
    _keys: list[str]
    _cells: list[list[str]]
    """The head's data, column by column."""

    def __init__(self, grid: RawTable, monitor: Monitor) -> None:
        self.notes: list[str] = []
        self._grid = grid
        self._monitor = monitor
        self._read_header()
        self.time = self._find_time()
        self.values = [at for at in range(len(self.names)) if not self.time or at not in self.time.columns]
        self._drop_counters()
        self.names = [name or f"column_{at + 1}" for at, name in enumerate(self.names)]
        self.tag = self._find_tag()
        self.assets = [at for at in self._others() if self._names_asset(at)]
        self.qualities = self._find_qualities()
        self.values = [at for at in self.values if at not in (*self.qualities.values(), *self.assets)]
        self.units = {at: unit for at in self.values if (unit := common_unit(self._cells[at]))}
        self.numeric = [at for at in self.values if self._is_numeric(at) and at not in self.units]
        self.decimal: str | None = monitor.decimal or self._find_decimal()

    def is_good(self, quality: int, cells: pl.Series) -> pl.Series:
        """By the rule for live payloads, and the further words that historians use."""
        texts = cells.cast(pl.String).str.strip_chars().str.strip_suffix(".0").fill_null("")
        key = self._keys[quality]
        return texts.is_in(
            [text for text in texts.unique() if is_good(key, text) and not _BAD_WORD.search(text)]
        )

    def is_worded(self, at: int) -> bool:
        """Whether a column holds words from its first row on, so that "max" in it is no summary's label."""
        return kind_of(self._cells[at][0]) == "text"

    def _read_header(self) -> None:
        grid = self._grid
        row, above, self.start = grid.names or [], [], 0
        if grid.names is None:
            header, self.start = find_header(grid.head, self._monitor.time_field)
            if header is None:
                self.notes.append("has no row of names, so columns are named by position")
            else:
                row, above = grid.head[header], grid.head[header - 1] if header else []
            skipped = [
                cells for at, cells in enumerate(grid.head[: self.start]) if at != header and any(cells)
            ]
            if skipped:
                first = " ".join(filter(None, skipped[0]))[:40]
                self.notes.append(f'skipped {len(skipped)} title, comment or unit row(s), such as "{first}"')
        rows = [cells for cells in grid.head[self.start :] if any(cells) and cells != row]
        usual = Counter(map(len, rows)).most_common(1)[0][0] if rows else 1
        if row and any(any(cells[len(row) :]) for cells in rows):
            # Rows with more fields than names are refused later, with their line.
            usual = len(row)
        width = max(len(row), usual)
        check_width(grid.name, width)
        self.header = row
        self.names = column_names(row, above, width)
        self._keys = [key_of(name) for name in self.names]
        self._cells = [[cells[at] if at < len(cells) else "" for cells in rows] for at in range(width)]

    def _find_time(self) -> TimeColumns | None:
        named = self._named_time()
        hinted = [at for at, key in enumerate(self._keys) if _TIME_HINT.search(key) or (at == 0 and not key)]
        dated = [at for at, cells in enumerate(self._cells) if "time" in map(kind_of, cells[:20])]
        styles = {at: style_of(self.names[at], self._cells[at]) for at in (*named, *hinted, *dated)}

        def first(columns: list[int], *wanted: Style) -> int | None:
            return next((at for at in columns if styles[at] in wanted), None)

        forced = bool(named) and self._is_time_field(named[0])
        choices = (
            first(named[:1], "date", "epoch", "serial", "elapsed") if forced else None,
            first(named, "date", "epoch"),
            first([*hinted, *dated], "date"),
            first([at for at in hinted if self._looks_like_epoch(at)], "epoch"),
            first(named, "serial", "elapsed", "time of day"),
            first(dated, "time of day"),
            first([at for at in hinted if self._keys[at] == "t" and _is_ramp(self._cells[at])], "elapsed"),
            # A column that is named as the time and holds something else is reported with its first bad cell.
            next((at for at in named if any(self._cells[at])), None),
        )
        column = next((at for at in choices if at is not None), None)
        if column is None:
            return None
        style = styles[column] or "date"
        name = self.names[column]
        clock = first([*named, *dated], "time of day")
        dates = [cell for cell in self._cells[column] if cell]
        split = style == "date" and not any(re.search(r"[1-9]\d?:|:\d?[1-9]", cell) for cell in dates)
        columns = (column, clock) if split and clock is not None else (column,)
        if style == "serial" and _steps_are_whole(dates) and "date" not in self._keys[column]:
            style = "elapsed"
        if style in ("serial", "elapsed", "time of day"):
            meaning = (
                "spreadsheet dates" if style == "serial" else "time since a start, counted from 1970-01-01"
            )
            self.notes.append(f'read column "{name}" as {meaning}')
        utc = any(re.search(r"(?i)(utc|gmt)(?! ?[-+]\d)", self.names[at]) for at in columns)
        return TimeColumns(columns, style, unit_in(name), utc)

    def _named_time(self) -> list[int]:
        named = [at for at, key in enumerate(self._keys) if key in TIME_NAMES or _CLOCK_NAME.fullmatch(key)]
        chosen = [at for at in range(len(self.names)) if self._is_time_field(at)]
        field = self._monitor.time_field
        # time_field may be meant for live payloads, while an export calls the same thing "time".
        if field and not chosen and not named:
            raise UserError(
                f'{self._grid.name} has no column "{field}". '
                f"Set time_field to one of: {', '.join(filter(None, self.names[:30]))}"
            )
        return chosen + sorted(named, key=lambda at: self._keys[at] not in TIME_NAMES)

    def _is_time_field(self, at: int) -> bool:
        field = self._monitor.time_field
        return field is not None and self.names[at].casefold() == field.casefold()

    def _looks_like_epoch(self, at: int) -> bool:
        """Digits that begin like a recent epoch time, unlike a machine's running hours."""
        return bool(re.fullmatch(r"[12]\d{9}(\d{3}){0,3}([.,]\d*)?", next(filter(None, self._cells[at]), "")))

    def _drop_counters(self) -> None:
        for at in list(self.values):
            name, cells = self.names[at], [cell for cell in self._cells[at] if kind_of(cell) != "text"]
            if not name and not any(cells):
                continue
            if not self.header or not _COUNTER.fullmatch(self._keys[at]) or self._is_asked_for(name):
                continue
            numbers = [int(cell) for cell in cells if re.fullmatch(r"\d{1,18}", cell)]
            steps = Counter(b - a for a, b in pairwise(numbers))
            counts = len(numbers) > 1 and max(steps[1], steps[-1]) >= 0.9 * steps.total()
            is_index = re.match("unnamed|index", self._keys[at]) or (at == 0 and not name)
            if len(numbers) >= sum(map(bool, cells)) and (
                counts or (is_index and len(set(numbers)) == len(numbers))
            ):
                self.values.remove(at)
                self.notes.append(f'left out column "{name or at + 1}", which numbers the rows')

    def _is_asked_for(self, name: str) -> bool:
        asked = (*self._monitor.channels, *self._monitor.context, *self._monitor.rename)
        return name.casefold() in map(str.casefold, asked)

    def _find_tag(self) -> int | None:
        """In a long table, the column of channel names. `values` then holds only the column of readings."""
        if self.time is None:
            return None
        free = [at for at in self.values if not self._is_asked_for(self.names[at])]
        value = next((at for at in free if _VALUE.fullmatch(self._keys[at])), None)
        tags = [at for at in free if _TAG.fullmatch(self._keys[at])]
        tags.sort(
            key=lambda at: (self._keys[at] != "field", -len(set(self._cells[at])), self._is_numeric(at))
        )
        texts = [at for at in free if not self._is_numeric(at) and not _QUALITY.fullmatch(self._keys[at])]
        numbers = [
            at for at in self.values if self._is_numeric(at) and not _QUALITY.fullmatch(self._keys[at])
        ]
        if value is not None and self._keys[value] == "v" and len(numbers) > 1:
            return None
        if value is None or not tags:
            # Under other names, a long table shows by its times, which repeat once for each name.
            if len(numbers) != 1 or numbers[0] not in free or len(texts) != 1:
                return None
            times = list(zip(*(self._cells[at] for at in self.time.columns), strict=True))
            if 1.5 * len(set(times)) > len(set(zip(times, self._cells[texts[0]], strict=True))):
                return None
            value, tags = numbers[0], texts
        others = [at for at in numbers if at not in (value, tags[0]) and len(set(self._cells[at])) > 1]
        readings = [at for at in others if not _ABOUT_A_ROW.search(self._keys[at])]
        if readings and len(set(self._cells[tags[0]])) == 1:
            return None
        if others:
            names = ", ".join(self.names[at] for at in others)
            self.notes.append(
                f'read "{self.names[value]}" for each "{self.names[tags[0]]}", and left out: {names}'
            )
        self.values = [value]
        return tags[0]

    def _others(self) -> list[int]:
        return [at for at in range(len(self.names)) if at != self.tag]

    def _names_asset(self, at: int) -> bool:
        name, monitor = self.names[at], self._monitor
        if name.casefold() in map(str.casefold, monitor.ignore) or self._is_asked_for(name):
            return False
        is_label = not self._is_numeric(at) or self._keys[at].endswith("id")
        return name == monitor.asset_field or (is_label and _ASSET.fullmatch(self._keys[at]) is not None)

    def _find_qualities(self) -> dict[int, int]:
        """For each column of readings that has one, its column of quality."""
        flags = {self._keys[at]: at for at in self._others() if not self._is_asked_for(self.names[at])}
        found = {}
        for at in self.values:
            key = self._keys[at]
            if self.tag is not None or _VALUE.fullmatch(key):
                names = sorted(filter(_QUALITY.fullmatch, flags), key=lambda name: "quality" not in name)
            else:
                names = [
                    name for name in (f"{key}quality", f"{key.removesuffix('value')}quality") if name in flags
                ]
            if names and (self.tag is not None or _are_qualities(self._cells[flags[names[0]]])):
                found[at] = flags[names[0]]
        return found

    def _is_numeric(self, at: int) -> bool:
        return "value" in map(kind_of, self._cells[at])

    def _find_decimal(self) -> str | None:
        columns = [
            [cell.removesuffix(self.units.get(at, "")) for cell in self._cells[at]] for at in self.values
        ]
        marked = [cell for cells in columns for cell in cells if "," in cell or "." in cell]
        if self._grid.separator in (None, ",") and not any("," in cell for cell in marked):
            return "." if marks_proved(marked[:20]) else None
        if proved := marks_proved(marked):
            return proved.pop() if len(proved) == 1 else None
        unclear = [(at, cell) for at, cells in enumerate(columns) for cell in cells if is_ambiguous(cell)]
        if not unclear:
            return None
        # Every such cell looks like 1,234 or 1.234. Beside plain 987 that may well be thousands.
        marks = {"," if "," in cell else "." for _, cell in unclear}
        grouped = any(
            cell.lstrip("-").isdigit() and cell != "0" for at in dict(unclear) for cell in columns[at]
        )
        if grouped or len(marks) > 1 or (marks == {","} and self._grid.separator != ";"):
            _, cell = unclear[0]
            line = 1 + next(
                row for row, cells in enumerate(self._grid.head) if any(c.startswith(cell) for c in cells)
            )
            raise UserError(f"{self._grid.place(line)}: {AmbiguousNumber(cell)}", "decimal")
        if self._grid.separator == ";":
            self.notes.append(
                f'took the mark in "{unclear[0][1]}" as decimal; set decimal if it marks thousands'
            )
        return marks.pop()


def _are_qualities(cells: list[str]) -> bool:
    """Flags, unlike a measured "weld quality"."""
    return (
        any(cell.casefold().startswith("good") or cell == "192" or _BAD_WORD.search(cell) for cell in cells)
        and len(set(cells)) <= 12
    )


def _is_ramp(cells: list[str]) -> bool:
    """Even steps upwards from zero, which tell `t` for time from `t` for temperature."""
    numbers = [next(iter(meanings(cell).values()), math.nan) for cell in cells]
    steps = [b - a for a, b in pairwise(numbers)]
    return len(steps) > 1 and numbers[0] == 0 and all(0 < step < 2 * steps[0] for step in steps)


def _steps_are_whole(cells: list[str]) -> bool:
    return not any(re.search(r"[.,]\d*[1-9]", cell) for cell in cells)
