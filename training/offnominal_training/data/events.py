"""A plant's log of failures and other events, as rows of start, end and kind."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import polars as pl

from offnominal_agent.config import Monitor
from offnominal_agent.core.field_names import TIME_NAMES, is_named, key_of, names_assets
from offnominal_agent.core.readings import NO_VALUE_WORDS
from offnominal_agent.core.samples import DAY
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.date_order import find_order
from offnominal_agent.files.tables.formats import open_grids, open_payloads, open_records
from offnominal_agent.files.tables.header import is_comment
from offnominal_agent.files.tables.raw_table import LINE, RawTable
from offnominal_agent.files.tables.time_column import (
    TimeColumns,
    TimeReader,
    check_timezone,
    style_of,
)
from offnominal_agent.files.tables.time_guess import stated_offset
from offnominal_agent.text import listed

REPAIR = 2 * DAY
"""How long after a failure the readings are not taken for normal."""
Role = Literal["event", "failure", "ignore"]

_TIME = "(date|time|datetime|timestamp|at)?(utc)?"
_HEADINGS = {
    "start": [f"(start|started|begin|from){_TIME}", f"(failure|failed)?({'|'.join(TIME_NAMES)}|at)(utc)?"],
    "end": [f"(end|ended|finish|finished|stop|to|until){_TIME}"],
    "kind": [
        "kind",
        "(event|fault|failure)?type",
        "category",
        "event|fault|failure",
        "description",
        "remarks?",
        "comments?",
    ],
}
"""Patterns for each column's heading, best first."""


@dataclass(frozen=True, slots=True)
class Event:
    start: int
    end: int
    kind: str
    """In the plant's own words."""
    asset: str = ""
    """Empty where it is for every asset."""

    @property
    def role(self) -> Role:
        if said := re.match("ignore|failure|event", self.kind, re.IGNORECASE):
            roles: dict[str, Role] = {"ignore": "ignore", "failure": "failure"}
            return roles.get(said[0].lower(), "event")
        return "failure" if self.start == self.end else "event"


class _Row(NamedTuple):
    place: str
    start: str
    end: str
    kind: str
    asset: str


def read_events(path: Path, monitor: Monitor, notes: list[str], assets: Collection[str] = ()) -> list[Event]:
    """In order of time. What was skipped or assumed is added to `notes`.

    Given a fleet's `assets`, in lower case, it looks for a column that names them.
    """
    check_timezone(monitor.timezone)
    lines = open_payloads(path, monitor)
    grids = [open_records(lines)] if lines else open_grids(path, notes, monitor)
    events = [event for grid in grids for event in _events(grid, monitor, notes, assets)]
    distinct = sorted(dict.fromkeys(events), key=lambda event: event.start)
    if len(distinct) < len(events):
        notes.append(f"{path}: rows that repeat an earlier one count once ({len(events) - len(distinct):,}).")
    return distinct


def _events(grid: RawTable, monitor: Monitor, notes: list[str], assets: Collection[str]) -> Iterator[Event]:
    names, first_row = _header(grid)
    columns = {role: _column(grid, names, role) for role in _HEADINGS}
    others = {at: name for at, name in enumerate(names) if at not in columns.values()}
    columns["asset"] = _asset_column(others, grid.head[first_row:], monitor, assets) if assets else None
    if unread := {at: name for at, name in enumerate(names) if name and at not in columns.values()}:
        if columns["end"] is None:
            _check_no_end(grid, first_row, unread, has_kind=columns["kind"] is not None)
        whose = (
            "every row counts for this monitor"
            if columns["asset"] is None
            else "each row counts for its asset"
        )
        notes.append(f"{grid.name}: {whose}. Columns not read: {listed(list(unread.values()))}.")
    if not (rows := list(_rows(grid, names, first_row, columns))):
        return
    written = pl.Series([text for row in rows for text in (row.start, row.end) if text], dtype=pl.String)
    order = monitor.date_order or find_order([iter([written])], monitor.timezone)[0]

    def times(role: str, cells: list[str]) -> list[int | None]:
        heading = "" if (at := columns[role]) is None else names[at]
        style = style_of(heading, cells)
        spelling = TimeColumns(
            (0,), style if style in ("epoch", "serial") else "date", offset=stated_offset([heading], [])
        )
        clock = TimeReader(spelling, order, monitor.timezone)
        read = clock.read(pl.Series([cell or None for cell in cells], dtype=pl.String)).to_list()
        for row, cell, time in zip(rows, cells, read, strict=True):
            if time is None and (cell or role == "start"):
                complaint = clock.complaint(cell)
                raise UserError(f'{row.place}, column "{heading}": {complaint}')
        return read

    starts, ends = times("start", [row.start for row in rows]), times("end", [row.end for row in rows])
    for row, start, end in zip(rows, starts, ends, strict=True):
        assert start is not None
        if end is not None and end < start:
            raise UserError(f'{row.place}: it ends at "{row.end}", before its start at "{row.start}".')
        yield Event(start, start if end is None else end, row.kind, row.asset)


def _asset_column(
    names: dict[int, str], rows: list[list[str]], monitor: Monitor, assets: Collection[str]
) -> int | None:
    """The `asset_field`, or else the one that names most. Plain numbers could as well be a priority."""
    hits = {}
    for at, name in names.items():
        if is_named(name, monitor.asset_field):
            return at
        cells = (cell.strip().casefold() for row in rows for cell in row[at : at + 1])
        hits[at] = sum(cell in assets and (names_assets(name) or not cell.isdecimal()) for cell in cells)
    return max((at for at in hits if hits[at]), key=hits.__getitem__, default=None)


def _check_no_end(grid: RawTable, first_row: int, unread: dict[int, str], *, has_kind: bool) -> None:
    """With no end, a row is a failure. So no column that could say otherwise may go unread."""
    for at, name in unread.items():
        cells = [cell for row in grid.head[first_row:] for cell in row[at : at + 1]]
        if style_of(name, cells) in ("date", "time of day") or re.search("duration|downtime", key_of(name)):
            raise UserError(
                f'{grid.name} has no column named "end", and "{name}" may say when each row ends.'
                " Give it the header start,end,kind, with a date and time or nothing as the end."
            )
    if not has_kind:
        raise UserError(f'{grid.name} has neither "end" nor "kind". Give it the header start,end,kind.')


def _header(grid: RawTable) -> tuple[list[str], int]:
    """The names of the columns, and the first row below them. A title may look a little like a header."""
    candidates = (
        [(row, at + 1) for at, row in enumerate(grid.head)] if grid.names is None else [(grid.names, 0)]
    )
    headers = [(row, below) for row, below in candidates if _headed(row, "start")]
    if not headers:
        raise UserError(f'{grid.name} has no column named "start". Give it the header start,end,kind.')
    return max(headers, key=lambda header: sum(bool(_headed(header[0], role)) for role in _HEADINGS))


def _headed(names: list[str], role: str) -> list[int]:
    """The columns whose headings suit a role best."""
    for pattern in _HEADINGS[role]:
        if found := [at for at, name in enumerate(names) if re.fullmatch(pattern, key_of(name))]:
            return found
    return []


def _column(grid: RawTable, names: list[str], role: str) -> int | None:
    found = _headed(names, role)
    if len(found) > 1:
        both = " and ".join(f'"{names[at]}"' for at in found)
        raise UserError(
            f'{grid.name}: {both} could each be the {role}. Put it in one column, named "{role}".'
        )
    return found[0] if found else None


def _rows(grid: RawTable, names: list[str], first: int, columns: dict[str, int | None]) -> Iterator[_Row]:
    if first >= len(grid.head):
        return
    for block in grid.blocks(first, len(names)):
        texts = block.select(pl.col(str(at)).cast(pl.String).fill_null("") for at in range(len(names)))
        for line, row in zip(block[LINE], texts.rows(), strict=True):
            cells = [cell.strip() for cell in row]
            is_remark = is_comment(cells) and not any(cells[1:])
            if any(cells) and cells != names and not is_remark:
                yield _Row(grid.place(line), *(_cell(cells, at, role) for role, at in columns.items()))


def _cell(cells: list[str], at: int | None, role: str) -> str:
    cell = "" if at is None else cells[at]
    is_verdict = role == "kind" and cell.casefold() == "bad"
    return "" if cell.casefold() in NO_VALUE_WORDS and not is_verdict else cell
