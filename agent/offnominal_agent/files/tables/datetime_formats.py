"""Dates and times as text. A spelling is worked out from one cell, then applied to a whole column."""

import re
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl

from offnominal_agent.core.samples import DAY, SECOND

EARLIEST = -70 * 365 * DAY
LATEST = 230 * 365 * DAY

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATES = [
    (re.compile(pattern, re.IGNORECASE), template)
    for pattern, template in (
        (r"\d{4}([-/.年])\d\d?([-/.月])\d\d?(日?)", r"%Y\1%m\2%d\3"),
        (r"\d\d?([-/.])\d\d?\1\d{4}", r"{first}\1{second}\1%Y"),
        (r"\d\d?([-/.])\d\d?\1\d\d(?![\d.])", r"{first}\1{second}\1%y"),
        (rf"\d\d?(\.?[-/ ]?){_MONTH}([-/ ]?)\d{{4}}", r"%d\1%B\2%Y"),
        (rf"\d\d?([-/ ]?){_MONTH}([-/ ]?)\d\d", r"%d\1%B\2%y"),
        (rf"{_MONTH}([-/ ])\d\d?(,?[-/ ])\d{{4}}", r"%B\1%d\2%Y"),
        (rf"\d{{4}}([-/ ]){_MONTH}\1\d\d?", r"%Y\1%B\1%d"),
        (r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?=$|[T _-]|\d{4}$|\d{6}$)", r"%Y%m%d"),
    )
]
_WEEKDAY = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*(,? )", re.IGNORECASE)
_CLOCK = re.compile(
    r"(?P<gap>[T_:-]|,?\s*|\s[-@]\s)(?P<hour>\d\d?)(?P<colon>[:.-]?)\d\d(?P<seconds>(?P=colon)\d\d)?"
    r"(?P<fraction>[.,]\d+)?(?P<half>\s*[ap]m)?"
    r"(?:(?P<offset>\s*(?:UTC|GMT)?)[-+]\d\d(?::?\d\d)?|(?P<zone>\s*[A-Z]{1,5}))?",
    re.IGNORECASE,
)
_TIME_OF_DAY = re.compile(r"\d\d?([:.])\d\d\1\d\d([.,]\d+)?(\s*[ap]m)?|\d\d?:\d\d(\s*[ap]m)?", re.IGNORECASE)


@dataclass(frozen=True)
class Spelling:
    format: str
    """For strptime. It holds {first} and {second} where day and month could be either way round."""
    zone: str = ""
    """An abbreviation that follows the time."""
    end_of_day: bool = False
    """Midnight is written as 24:00."""

    @property
    def needs_order(self) -> bool:
        return "{first}" in self.format


def spelling_of(text: str) -> Spelling | None:
    weekday = _WEEKDAY.match(text)
    start = weekday.end() if weekday else 0
    for pattern, template in _DATES:
        if date := pattern.match(text, start):
            form = (f"%A{weekday[1]}" if weekday else "") + date.expand(template)
            if date.end() == len(text):
                return Spelling(form)
            if clock := _CLOCK.fullmatch(text, date.end()):
                return Spelling(
                    form + _clock_format(clock), (clock["zone"] or "").strip(), clock["hour"] == "24"
                )
    return None


def is_time_of_day(text: str) -> bool:
    return _TIME_OF_DAY.fullmatch(text) is not None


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


def _clock_format(clock: re.Match[str]) -> str:
    colon = clock["colon"]
    form = f"{clock['gap']}{'%I' if clock['half'] else '%H'}{colon}%M"
    if clock["seconds"]:
        form += f"{colon}%S"
    if clock["fraction"]:
        form += "%.f"
    if clock["half"]:
        form += " %p"
    if clock["offset"] is not None:
        form += f"{clock['offset']}%#z"
    return form + (clock["zone"] or "")


def _tidied(cells: pl.Series, spelling: Spelling) -> pl.Series:
    cells = cells.str.strip_chars()
    if "%.f" in spelling.format:
        cells = cells.str.replace(r"(\d\d[:.]\d\d),(\d+(?:$|[^\d:.]))", "${1}.${2}")
    if spelling.end_of_day:
        midnight = r"([ T])24([:.]00)"
        cells = cells.set(~cells.str.contains(midnight), None).str.replace(midnight, "${1}00${2}")
    return cells


def _apply(spelling: Spelling, cells: pl.Series, order: str | None, timezone: str) -> pl.Series:
    first, second = ("%m", "%d") if order == "mdy" else ("%d", "%m")
    form = spelling.format.format(first=first, second=second)
    offset = _offset(spelling.zone, timezone)
    if offset is None or (spelling.needs_order and order is None) or ("%.f" in form and "%S" not in form):
        return pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
    micros = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False).cast(pl.Int64)
    micros += DAY * spelling.end_of_day - offset
    # %Y also takes a year of two digits, and puts it in the first century.
    return micros.set(~micros.is_between(EARLIEST, LATEST).fill_null(True), None)


def _offset(zone: str, timezone: str) -> int | None:
    """Abbreviations are not unique, so only UTC's and those of the monitor's own zone are known."""
    if zone.upper() in ("", "Z", "UTC", "GMT"):
        return 0
    for month in (1, 7):
        moment = datetime(2025, month, 1, tzinfo=ZoneInfo(timezone))
        if moment.tzname() == zone.upper() and (offset := moment.utcoffset()) is not None:
            return int(offset.total_seconds()) * SECOND
    return None
