"""Finds the column names and the first data row among titles, comments and units."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from typing import Literal

from offnominal_agent.core.date_spellings import is_time_of_day, spelling_of
from offnominal_agent.core.readings import NO_VALUE_WORDS, SWITCH_WORDS
from offnominal_agent.files.tables.numbers import common_unit, meanings
from offnominal_agent.files.tables.raw_table import Rows

TIME_NAMES = ("time", "timestamp", "datetime", "ts", "date")
_UNIT = re.compile(
    r"[\[(].*[\])]|°.*|%|[mk]?(bar|pa|hz)|rpm|deg ?[cf]|units?|[a-z]{1,2}[23²³]?/\w+", re.IGNORECASE
)


def key_of(name: str) -> str:
    """A heading without its case, punctuation and bracketed unit."""
    return re.sub(r"[\[(].*[\])]|[\W_]", "", name.casefold())


@lru_cache(maxsize=1 << 14)
def kind_of(cell: str) -> Literal["empty", "time", "value", "no value", "text"]:
    if not cell:
        return "empty"
    if meanings(cell) or cell.casefold() in SWITCH_WORDS:
        return "value"
    if spelling_of(cell) or is_time_of_day(cell):
        return "time"
    if cell.casefold() in NO_VALUE_WORDS:
        return "no value"
    return "value" if common_unit([cell]) else "text"


def is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell))


def is_comment(row: list[str]) -> bool:
    """A spreadsheet's error, such as #DIV/0!, is a cell."""
    return row[0].startswith(("#", "```")) and not re.fullmatch(r"#[A-Z/0]+[!?]?|#+", row[0])


def find_header(head: Rows, time_field: str | None) -> tuple[int | None, int]:
    """The row of names, if there is one, and the first row of data."""
    kinds = [Counter(map(kind_of, row)) for row in head]
    is_data = [
        bool(kind["value"] + kind["time"]) and not is_comment(row)
        for row, kind in zip(head, kinds, strict=True)
    ]
    data = [at for at in range(len(head)) if is_data[at]]
    width = Counter(len(head[at]) for at in data).most_common(1)[0][0] if data else max(map(len, head))
    time_names = {*TIME_NAMES, key_of(time_field or "time")}

    def names_time(at: int) -> bool:
        return any(key_of(cell) in time_names and not cell.endswith(":") for cell in head[at])

    def merit(at: int) -> float:
        row = head[at]
        labels = {cell for cell in row[:width] if kind_of(cell) == "text" and not is_unit(cell)}
        surplus = sum(map(bool, row[width:])) + max(width - len(row), 0) / 2
        stands_apart = (
            row[0].startswith("#") or row[0].endswith(":") or not any(map(any, head[at + 1 : at + 2]))
        )
        return len(labels) + (width / 2 + 0.75) * names_time(at) - surplus / 2 - 0.5 * stands_apart

    candidates = [
        at
        for at, kind in enumerate(kinds[: data[-1] if data else None])
        if not kind["time"] and (kind["text"] > kind["value"] or (kind["text"] and names_time(at)))
    ]
    header = max(candidates, key=merit, default=None)
    if header is not None and data and _is_within_data(head, header, data):
        header = None
    start = 0 if header is None else header + 1
    while start < len(head) and not is_data[start] and not _is_all_missing(head[start]):
        start += 1
    return header, start


def _is_all_missing(row: list[str]) -> bool:
    """A row of dashes is a row of units."""
    return any(cell.strip("-") for cell in row) and "text" not in map(kind_of, row)


def _is_within_data(head: Rows, row: int, data: list[int]) -> bool:
    """Whether a row is like the data that follows it, or comes after such a row."""
    following = next(at for at in data if at > row)
    shape = [kind_of(cell) for cell in head[following]]
    alike = [at for at in data if at <= row and [kind_of(cell) for cell in head[at]] == shape]
    return bool(alike) and (row in alike or shape[0] != "text")


def column_names(row: list[str], above: list[str], width: int) -> list[str]:
    """Tidy names, "" where there is none. A name that repeats takes its group's from the row above."""
    names = [tidy(cell) for cell in row] + [""] * (width - len(row))
    names[0] = names[0].removeprefix("# ")
    repeats = Counter(names)
    seen: Counter[str] = Counter()
    group = ""
    for at, name in enumerate(names):
        group = (tidy(above[at]) if at < len(above) else "") or group
        if name and repeats[name] > 1:
            name = f"{group}.{name}" if group and sum(map(bool, above)) > 1 else name
            seen[name] += 1
            names[at] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return names


def tidy(cell: str) -> str:
    # An export puts an apostrophe before a name that a spreadsheet would run as a formula.
    return re.sub(
        r"^'(?=[-=+@])",
        "",
        unicodedata.normalize("NFC", cell).strip().replace("\n", " ").replace("\xa0", " "),
    )
