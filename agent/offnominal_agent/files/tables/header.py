"""Finds the column names and the first data row among titles, comments and units."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from itertools import combinations, pairwise
from typing import Literal

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core import units
from offnominal_agent.core.date_spellings import is_time_of_day, spelling_of
from offnominal_agent.core.field_names import TIME_NAMES, hints_at_time, key_of
from offnominal_agent.core.numbers import quantity
from offnominal_agent.core.readings import NO_VALUE_WORDS, SWITCH_WORDS
from offnominal_agent.files.tables.raw_table import RawTable, Rows, check_width

CellKind = Literal["empty", "time", "value", "no value", "text"]
_PLAIN_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_UNIT = re.compile(
    r"[\[(].*[\])]|°.*|%|[mk]?(bar|pa|hz)|rpm|deg ?[cf]|units?|[a-z]{1,2}[23²³]?/\w+", re.IGNORECASE
)
_MOST_ROWS_TRIED = 30


def kind_of(cell: str) -> CellKind:
    return "value" if _PLAIN_NUMBER.fullmatch(cell) else _kind_of(cell)


@lru_cache(maxsize=1 << 14)
def _kind_of(cell: str) -> CellKind:
    if not cell:
        return "empty"
    if spelling_of(cell) or is_time_of_day(cell):
        return "time"
    if cell.casefold() in NO_VALUE_WORDS:
        return "no value"
    return "value" if quantity(cell)[0] or cell.casefold() in SWITCH_WORDS else "text"


def is_comment(row: list[str]) -> bool:
    """A spreadsheet's error, such as #DIV/0!, is a cell."""
    return row[0].startswith(("#", "```")) and not re.fullmatch(r"#[A-Z/0]+[!?]?|#+", row[0])


def tidy(cell: str) -> str:
    text = unicodedata.normalize("NFC", cell).strip("\0").strip().replace("\n", " ").replace("\xa0", " ")
    # An export puts an apostrophe before a name that a spreadsheet would run as a formula.
    return re.sub(r"^'(?=[-=+@])", "", text)


class Header:
    """What stands above a grid's data."""

    def __init__(self, grid: RawTable, monitor: Monitor) -> None:
        head = self._head = grid.head
        self.rows: list[int] = []
        """Those of the head that name the columns. The last gives the names, and the others their groups."""
        self.start = 0
        """The first row of data in the head."""
        if grid.names is None:
            self._find(monitor)
        self.row = grid.names or (head[self.rows[-1]] if self.rows else [])
        self.skipped = [cells for at, cells in enumerate(head[: self.start]) if at not in self.rows]
        data = [cells for cells in head[self.start :] if any(cells) and cells != self.row]
        named = [head[at] for at in self.rows] or [self.row]
        width = _usual_width(data) if data else 1
        if _lacks_first_name(self.row, data):
            named = [["", *row] for row in named]
        elif self.row and any(any(cells[len(self.row) :]) for cells in data):
            # Rows with more fields than names are refused later, with their line.
            width = 0
        width = max(len(named[-1]), width)
        check_width(grid.name, width)
        self.names = _numbered(_names(named, width))
        """ "" where there is none."""
        self.cells = [[cells[at] if at < len(cells) else "" for cells in data] for at in range(width)]
        """The head's data, column by column."""
        below = head[self.rows[0] + 1 : self.start] if self.rows else []
        unit_row = max((row for row in below if row != self.row), key=_count_units, default=[])
        self.units = {
            at: unit
            for at, cell in enumerate(unit_row if _count_units(unit_row) else ())
            if kind_of(unit := cell.strip("[]()")) == "text" and unit.strip("-")
        }

    def _find(self, monitor: Monitor) -> None:
        head = self._head
        shapes = [tuple(map(kind_of, row)) for row in head]
        data = [
            at for at, shape in enumerate(shapes) if {"value", "time"} & {*shape} and not is_comment(head[at])
        ]
        width = _usual_width([head[at] for at in data]) if data else max(map(len, head))
        usual = Counter(shapes[at] for at in data).most_common(1)[0][0] if data else ()
        body = shapes.index(usual) if data else len(head)
        chosen = [line - 1 for line in monitor.header_rows or ()]
        # Another file of the same monitor may have its names elsewhere.
        fits = all(
            at < len(head)
            and "time" not in shapes[at]
            and (at == 0 or shapes[at] != usual)
            and 2 * len(head[at]) > width
            for at in chosen
        )
        if monitor.header_rows is not None and fits:
            self.rows = chosen
        elif (row := _best_row(head, shapes, data, body, width, monitor.time_field)) is not None:
            self.rows = _rows_that_tell_apart(head[:body], row, width)

        def is_data(at: int) -> bool:
            has_label = at < body and shapes[at][:1] == ("text",) and usual[:1] == ("value",)
            # A row of dashes is a row of units.
            is_all_missing = any(cell.strip("-") for cell in head[at]) and "text" not in shapes[at]
            return (at in data and not has_label) or is_all_missing

        after = range(max(self.rows, default=-1) + 1, len(head))
        self.start = next(filter(is_data, after), len(head))


def _best_row(
    head: Rows, shapes: list[tuple[CellKind, ...]], data: list[int], body: int, width: int, field: str | None
) -> int | None:
    """The row that is most like the names. `body` is the first row that is shaped as most data is."""
    time_names = {*TIME_NAMES, key_of(field or "time")}

    def names_time(at: int) -> bool:
        return any(key_of(cell) in time_names and not cell.endswith(":") for cell in head[at])

    def labels(at: int) -> int:
        return len(
            {cell for cell in head[at][:width] if kind_of(cell) == "text" and not _UNIT.fullmatch(cell)}
        )

    def merit(at: int) -> float:
        row = head[at]
        surplus = sum(map(bool, row[width:])) + max(width - len(row), 0) / 2
        stands_apart = (
            row[0].startswith("#") or row[0].endswith(":") or not any(head[at + 1 : at + 2] and head[at + 1])
        )
        return labels(at) + (width / 2 + 0.75) * names_time(at) - surplus / 2 - 0.5 * stands_apart

    candidates = [
        at
        for at, shape in enumerate(shapes[: data[-1] if data else None])
        if "time" not in shape
        and (shape.count("text") > shape.count("value") or ("text" in shape and names_time(at)))
    ]
    best = max(candidates, key=merit, default=None)
    if best is None or not data:
        return best
    # Details such as "Samples 240" end before a full row of names.
    details = [at for at in data if best < at < body]
    full = [at for at in candidates if details and details[-1] < at < body and labels(at) == width]
    if full and head[full[0]] != head[best]:
        return max(full, key=merit)
    following = shapes[next(at for at in data if at > best)]
    alike = [at for at in data if at <= best and shapes[at] == following]
    return None if alike and (best in alike or following[0] != "text") else best


def _rows_that_tell_apart(above: Rows, row: int, width: int) -> list[int]:
    """Where names repeat, the row before gives their groups. Failing that, any two rows may."""

    def are_distinct(rows: tuple[int, ...]) -> bool:
        names = list(filter(None, _names([above[at] for at in rows], width)))
        return len(set(names)) == len(names)

    def cost(pair: tuple[int, ...]) -> tuple[int, int, int]:
        group, name = (above[at][1:] for at in pair)
        return _count_units(group + name), pair[1] - pair[0], len("".join(group))

    if row >= len(above) or are_distinct((row,)):
        return [row]
    usual = (row - 1, row) if row and sum(map(bool, above[row - 1])) > 1 else (row,)
    wide = [at for at, cells in enumerate(above) if sum(map(bool, cells[1:])) >= max(width - 2, 2)]
    pairs = [] if are_distinct(usual) else filter(are_distinct, combinations(wide[-_MOST_ROWS_TRIED:], 2))
    return list(min(pairs, key=cost, default=usual))


def _names(rows: Rows, width: int) -> list[str]:
    """A name that repeats takes its group's from each row above in turn. An empty cell continues a group."""
    *groups, names = ([tidy(cell) for cell in row] + [""] * (width - len(row)) for row in rows)
    names[0] = names[0].removeprefix("# ")
    for row in reversed(groups):
        repeats, group = Counter(names), ""
        for at, name in enumerate(names):
            group = (row[at] if at < len(row) else "") or group
            names[at] = f"{group}.{name}" if name and group and repeats[name] > 1 else name
    return names


def _numbered(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    for at, name in enumerate(names):
        seen[name] += 1
        names[at] = f"{name} ({seen[name]})" if name and seen[name] > 1 else name
    return names


def _usual_width(rows: Rows) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _count_units(row: list[str]) -> int:
    return sum(bool(cell) and (units.is_known(cell) or bool(_UNIT.fullmatch(cell))) for cell in row)


def _lacks_first_name(names: list[str], data: Rows) -> bool:
    """R gives no heading to its column of row names, which are dates or rising numbers."""
    if not names or not data or any(len(row) != len(names) + 1 or not row[-1] for row in data[:20]):
        return False
    if timed := [at for at, name in enumerate(names) if key_of(name) in TIME_NAMES]:
        cell = data[0][timed[0] + 1]
        return kind_of(cell) == "time" or re.match(r"\d{10}", cell) is not None
    firsts = [row[0] for row in data[:20]]
    if kind_of(firsts[0]) == "time":
        return not any(map(hints_at_time, names))
    return all(map(str.isdecimal, firsts)) and all(int(a) + 1 == int(b) for a, b in pairwise(firsts))
