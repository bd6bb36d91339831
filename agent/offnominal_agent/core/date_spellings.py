"""Dates and times as text, in the spellings that payloads and files share."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

ORDERS = {"dmy": ("%d", "%m", "%y"), "mdy": ("%m", "%d", "%y"), "ymd": ("%y", "%m", "%d")}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATES = [
    (re.compile(pattern, re.IGNORECASE), template)
    for pattern, template in (
        (r"\d{4}([-/.年])\d\d?([-/.月])\d\d?(日?)", r"%Y\1%m\2%d\3"),
        (r"\d\d?([-/.])\d\d?\1\d{4}", r"{first}\1{second}\1%Y"),
        (r"\d\d?([-/.])\d\d?\1\d\d(?![\d.])", r"{first}\1{second}\1{third}"),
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

_PLAINER = [
    (re.compile(pattern, re.IGNORECASE), plain)
    for pattern, plain in (
        (r"(jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]+", r"\1"),
        (r"(\d\d([:.])\d\d\2\d\d)[.,](\d{1,6})\d*(?=$|[^\d:.])", r"\1.\3"),
        (r"\s+([ap]m)", r"\1"),
        (r"([ T])24([:.]00)", r"\g<1>00\2"),
        (r"([-+]\d\d)$", r"\g<1>00"),
    )
]


@dataclass(frozen=True)
class Spelling:
    format: str
    """For strptime. It holds {first}, {second} and perhaps {third} where their order is open."""
    zone: str = ""
    """An abbreviation that follows the time."""
    end_of_day: bool = False
    """Midnight is written as 24:00."""

    @property
    def needs_order(self) -> bool:
        return "{first}" in self.format

    def in_order(self, order: str | None) -> str | None:
        """The format, or None where this order cannot read it. With a full year last, ymd cannot."""
        if not self.needs_order:
            return self.format
        if order is None or (order == "ymd" and "{third}" not in self.format):
            return None
        first, second, third = ORDERS[order]
        return self.format.format(first=first, second=second, third=third)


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


def has_day_first_by_custom(text: str) -> bool:
    """Dates with points never have the month first."""
    return re.match(r"\s*\d\d?\.\d\d?\.", text) is not None


def moment_of(text: str, order: str, timezone: str) -> datetime | None:
    """One text, with no zone unless it gives one. A file's columns are read by the same `Spelling`."""
    spelling = spelling_of(text)
    form = spelling and spelling.in_order(order)
    if not spelling or not form or (offset := zone_offset(spelling.zone, timezone)) is None:
        return None
    # Python's strptime is stricter than the one in polars.
    for theirs, ours in (("%B", "%b"), ("%A", "%a"), ("%.f", ".%f"), ("%#z", "%z"), (" %p", "%p")):
        form = form.replace(theirs, ours)
    for pattern, plain in _PLAINER[: None if "%z" in form else -1]:
        text = pattern.sub(plain, text)
    try:
        moment = datetime.strptime(text, form) + timedelta(days=spelling.end_of_day)
    except ValueError:
        return None
    return (moment - offset).replace(tzinfo=UTC) if spelling.zone else moment


def zone_offset(zone: str, timezone: str) -> timedelta | None:
    """Abbreviations are not unique, so only UTC's and those of the monitor's own zone are known."""
    if zone.upper() in ("", "Z", "UTC", "GMT"):
        return timedelta()
    seasons = (datetime(2025, month, 1, tzinfo=ZoneInfo(timezone)) for month in (1, 7))
    return next((moment.utcoffset() for moment in seasons if moment.tzname() == zone.upper()), None)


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
