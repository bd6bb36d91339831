"""Which of a table's columns give its time, judged from their names and first rows."""

import math
import re
from datetime import timedelta
from itertools import pairwise

from offnominal_agent.config.schema import Monitor, matches
from offnominal_agent.core.field_names import TIME_NAMES, hints_at_time, is_named, key_of
from offnominal_agent.core.numbers import meanings
from offnominal_agent.core.samples import SECOND
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.header import Header, kind_of
from offnominal_agent.files.tables.time_column import Style, TimeColumns, style_of, unit_in

_CLOCK_NAME = re.compile(
    r"(elapsed)?time(stamp)?(s|sec|seconds|ms|us|ns|min|h|utc)?|elapsed(s|sec|seconds|ms)?"
)
_SUBSECONDS = {
    r"(time)?(ms|msec|milli(s|tm|seconds?)?)": 1e3,
    r"(time|.{0,2}(?<![a-z]))([uμ]s(ec)?|micros(econds?)?)": 1.0,
}
_SUFFIX = re.compile(r"(?i)[AP]M|[-+]\d\d:\d\d")
_PARTS = ("year|yyyy|jahr", "month|mo|monat", "day|dy|tag", "hour|hr|stunde", "minute|min", "second|sec")
_OFFSET = r"(?:utc|gmt) ?(?:([-+])(\d\d?):?(\d\d)?)?(?![a-z])"


def find_time(file: str, header: Header, monitor: Monitor) -> TimeColumns | None:
    names, cells, keys = header.names, header.cells, list(map(key_of, header.names))
    chosen = [at for at, name in enumerate(names) if is_named(name, monitor.time_field)]
    named = [at for at, key in enumerate(keys) if key in TIME_NAMES or _CLOCK_NAME.fullmatch(key)]
    named = chosen + sorted(named, key=lambda at: keys[at] not in TIME_NAMES)
    hinted = [at for at, name in enumerate(names) if hints_at_time(name) or (at == 0 and not name)]
    dated = [at for at, column in enumerate(cells) if "time" in map(kind_of, column[:20])]
    styles = {at: style_of(names[at], cells[at]) for at in (0, *named, *hinted, *dated)}
    if not chosen and not dated and len(parts := _parts(_PARTS, keys, cells)) >= 3:
        return TimeColumns(parts, "parts")

    def first(columns: list[int], *wanted: Style) -> int | None:
        return next((at for at in columns if styles[at] in wanted), None)

    def rises_evenly(at: int) -> bool:
        is_axis = keys[at] == "t" or (at == 0 and not _are_whole(cells[at]))
        return is_axis and is_ramp(cells[at])

    unread = [at for at, column in enumerate(cells) if re.search(r"\d{4}.*\d:\d\d", "".join(column[:1]))]
    choices = (
        first(chosen, "date", "epoch", "serial", "elapsed"),
        first([at for at in named if styles[at] == "date" or is_epoch(cells[at])], "date", "epoch"),
        first([*hinted, *dated], "date"),
        first([at for at in hinted if is_epoch(cells[at])] + named, "epoch"),
        first(named, "serial", "elapsed", "time of day"),
        first(dated, "time of day"),
        first(list(filter(rises_evenly, [*hinted, 0])), "elapsed"),
        # A column that seems to be the time, and cannot be read, is reported with its first bad cell.
        *(at for at in named if any(cells[at])),
        *(at for at in unread if not matches(names[at], monitor.ignore)),
    )
    column = next((at for at in choices if at is not None), None)
    # time_field may be meant for live payloads, while an export calls the same thing "time".
    if column is None and monitor.time_field and not chosen:
        raise UserError(
            f'{file} has no column "{monitor.time_field}". '
            f"Set time_field to one of: {', '.join(filter(None, names[:30]))}",
            "time_field",
        )
    if column is None:
        return None
    style, written = styles.get(column) or "date", list(filter(None, cells[column]))
    clock = first([*named, *dated], "time of day")
    lacks_clock = style == "date" and not any(re.search(r"[1-9]\d?:|:\d?[1-9]", cell) for cell in written)
    clocks, digits = ((clock,), 0) if clock is not None else _bare_clock(keys, cells, column)
    columns = (column, *clocks) if lacks_clock else (column,)
    if style == "serial" and _are_whole(written) and "date" not in keys[column]:
        style = "elapsed"
    subsecond = next(
        (
            (at, unit)
            for at, name in enumerate(names)
            for pattern, unit in _SUBSECONDS.items()
            if re.fullmatch(pattern, re.sub(r"[\W_]", "", name.casefold())) and at != column
            if all(re.fullmatch(r"\d{0,9}", cell) and int(cell or 0) * unit < SECOND for cell in cells[at])
        ),
        None,
    )
    suffixes = [at for at, own in enumerate(cells) if own and all(map(_SUFFIX.fullmatch, own[:20]))]
    offset = stated_offset([names[at] for at in columns], header.skipped if monitor.timezone == "UTC" else [])
    return TimeColumns(
        columns,
        style,
        unit_in(names[column]),
        offset,
        subsecond,
        digits * lacks_clock,
        tuple(suffixes if style == "date" else ()),
    )


def _bare_clock(keys: list[str], cells: list[list[str]], date: int) -> tuple[tuple[int, ...], int]:
    """The columns that give the time of day in digits alone, and how many digits each has in full."""
    if parts := _parts(_PARTS[3:], keys, cells):
        return parts, 2
    for at, key in enumerate(keys):
        if at != date and key in ("time", "zeit", "hhmm", "hhmmss") and "".join(cells[at]).isdecimal():
            return ((at,), 6 if max(map(len, cells[at])) > 4 or key == "hhmmss" else 4)
    return (), 0


def is_another_time(name: str, cells: list[str]) -> bool:
    """Such as when a row was stored. It would be a channel that only ever rises."""
    first = next(filter(None, cells), "")
    is_clock = _CLOCK_NAME.fullmatch(key_of(name)) and style_of(name, cells) == "epoch"
    return kind_of(first) == "time" or bool(is_clock) or (hints_at_time(name) and is_epoch(cells))


def is_epoch(cells: list[str]) -> bool:
    """Digits that begin like a recent count since 1970, unlike a machine's running hours."""
    return bool(re.fullmatch(r"[12]\d{9}(\d{3}){0,3}([.,]\d*)?", next(filter(None, cells), "")))


def _parts(wanted: tuple[str, ...], keys: list[str], cells: list[list[str]]) -> tuple[int, ...]:
    """The columns of as many of these as there are, in order."""
    found: list[int] = []
    for part in wanted:
        at = next((at for at, key in enumerate(keys) if re.fullmatch(part, key)), None)
        if at is None or not "".join(cells[at][:20]).isdecimal():
            break
        found.append(at)
    return tuple(found)


def stated_offset(headings: list[str], details: list[list[str]]) -> timedelta | None:
    """From a heading such as "Time, GMT+02:00", or a line above such as "Time Zone 540", in minutes."""
    lines = (re.search(r"(?i)time ?zone\W*?([-+(\w].*)", " ".join(row)) for row in details)
    zones = [line[1].strip() for line in lines if line]
    for text in (*headings, *zones):
        if text in zones and re.fullmatch(r"[-+]?[1-9]\d\d?", text) and int(text) % 15 == 0:
            return timedelta(minutes=int(text))
        if found := re.search(_OFFSET, re.sub(r"^(?=[-+]\d\d:)", "utc", text.lower())):
            size = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
            return -size if found[1] == "-" else size
    return None


def is_ramp(cells: list[str]) -> bool:
    """Even steps upwards from zero, which tell `t` for time from `t` for temperature."""
    numbers = [next(iter(meanings(cell).values()), math.nan) for cell in cells]
    steps = [b - a for a, b in pairwise(numbers)]
    return len(steps) > 1 and numbers[0] == 0 and all(0 < step < 2 * steps[0] for step in steps)


def _are_whole(cells: list[str]) -> bool:
    return not any(re.search(r"[.,]\d*[1-9]", cell) for cell in cells)
