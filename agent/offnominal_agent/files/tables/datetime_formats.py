"""A column of dates. A spelling is worked out from one cell, then applied to all that share it."""

from datetime import timedelta

import polars as pl

from offnominal_agent.core.date_spellings import Spelling, spelling_of, zone_offset
from offnominal_agent.core.samples import DAY

EARLIEST = -70 * 365 * DAY
LATEST = 230 * 365 * DAY


def parse(texts: pl.Series, order: str | None, timezone: str) -> tuple[pl.Series, pl.Series]:
    """Microseconds, null where unreadable, and whether each is a local time that still needs its zone."""
    micros = pl.repeat(None, len(texts), dtype=pl.Int64, eager=True)
    local = pl.repeat(False, len(texts), eager=True)
    tried: set[Spelling | None] = {None}
    left = texts.is_not_null().arg_true()
    cells = texts.drop_nulls()
    while spelling := _untried(cells, tried):
        first = len(tried) == 1 and not spelling.end_of_day and "," not in cells[0]
        tried.add(spelling)
        found = _apply(spelling, cells, order, timezone) if first else None
        if found is None or found.has_nulls():
            found = _apply(spelling, _tidied(cells, spelling), order, timezone)
        is_local = not spelling.zone and "%#z" not in spelling.format
        if found.count() == len(texts):
            return found, ~local if is_local else local
        micros.scatter(left, found)
        local.scatter(left, is_local)
        left, cells = left.filter(found.is_null()), cells.filter(found.is_null())
    return micros, local


def _untried(cells: pl.Series, tried: set[Spelling | None]) -> Spelling | None:
    spellings = map(spelling_of, cells.head(1000).str.strip_chars())
    return next((spelling for spelling in spellings if spelling not in tried), None)


def _tidied(cells: pl.Series, spelling: Spelling) -> pl.Series:
    cells = cells.str.strip_chars()
    if "%.f" in spelling.format:
        cells = cells.str.replace(r"(\d\d[:.]\d\d),(\d+(?:$|[^\d:.]))", "${1}.${2}")
    if spelling.end_of_day:
        midnight = r"([ T])24([:.]00)"
        cells = cells.set(~cells.str.contains(midnight), None).str.replace(midnight, "${1}00${2}")
    return cells


def _apply(spelling: Spelling, cells: pl.Series, order: str | None, timezone: str) -> pl.Series:
    form, offset = spelling.in_order(order), zone_offset(spelling.zone, timezone)
    if offset is None or form is None or ("%.f" in form and "%S" not in form):
        return pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
    micros = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False).cast(pl.Int64)
    micros += DAY * spelling.end_of_day - offset // timedelta(microseconds=1)
    # %Y also takes a year of two digits, and puts it in the first century.
    return micros.set(~micros.is_between(EARLIEST, LATEST).fill_null(True), None)
