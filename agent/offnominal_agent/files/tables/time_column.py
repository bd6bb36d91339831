"""A table's time columns as UTC."""

import re
from dataclasses import dataclass
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.date_spellings import is_time_of_day, spelling_of
from offnominal_agent.core.samples import DAY, HOUR, SECOND
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.datetime_formats import LATEST, parse

Style = Literal["date", "epoch", "serial", "elapsed", "time of day"]
_NO_DATE = r"^1899-\S+ "
"""The date that a spreadsheet gives to a time of day."""
_FIRST_EPOCH = 1e8
_SERIAL_OF_1970 = 25_569
_UNITS = {"ns": 1e-3, "us": 1, "µs": 1, "ms": 1e3, "millis": 1e3, "min": 60e6, "minutes": 60e6}
_UNITS |= {"h": HOUR, "hours": HOUR, "days": DAY}


@dataclass(frozen=True)
class TimeColumns:
    columns: tuple[int, ...]
    """One column, or a date and a time of day."""
    style: Style
    unit: float = SECOND
    """The microseconds in one step of an elapsed time."""
    utc: bool = False
    """The heading says that times with no offset are UTC."""

    def cells(self, block: pl.DataFrame) -> pl.Series:
        first, *rest = (block[str(column)] for column in self.columns)
        if rest:
            # Spreadsheets give a date a midnight, and a time of day a date.
            date = first.cast(pl.String).str.strip_chars().str.replace(r"[ T]00:00(:00)?(\.0+)?$", "")
            return date + " " + rest[0].cast(pl.String).str.strip_chars().str.replace(_NO_DATE, "")
        return first if first.dtype == pl.Datetime or self.style != "date" else first.cast(pl.String)


def style_of(heading: str, cells: list[str]) -> Style | None:
    """How most of a column's first cells give the time, if they can be times at all."""
    cells = [cell for cell in cells if cell][:50]
    # 10.03.04 is a date or a time of day, and only the heading tells which.
    dotted_date = bool(re.search("(?i)dat", heading))
    if _most(
        [is_time_of_day(re.sub(_NO_DATE, "", c)) and not (dotted_date and spelling_of(c)) for c in cells]
    ):
        return "time of day"
    if _most([spelling_of(cell) is not None for cell in cells]):
        return "date"
    numbers = _numbers(pl.Series(cells, dtype=pl.String)).drop_nulls().to_numpy()
    if len(numbers) * 2 < max(len(cells), 1):
        return None
    if np.median(numbers) >= _FIRST_EPOCH:
        return "epoch"
    return "serial" if numbers.min() > 32_000 and numbers.max() < 60_000 else "elapsed"


def unit_in(heading: str) -> float:
    return next((_UNITS[word] for word in re.findall(r"[a-zµ]+", heading.lower()) if word in _UNITS), SECOND)


def order_shown(texts: pl.Series, timezone: str) -> str | None:
    """The order of day and month, if only one gives real dates or runs on smoothly past midnight."""
    readings = {order: parse(texts, order, timezone)[0].drop_nulls().to_numpy() for order in ("dmy", "mdy")}
    real = {order: len(times) for order, times in readings.items()}
    smooth = {
        order: int(np.sum((np.abs(np.diff(times // DAY)) == 1) & (np.abs(np.diff(times)) <= 6 * HOUR)))
        for order, times in readings.items()
    }
    for support in (real, smooth):
        if support["dmy"] != support["mdy"]:
            return "dmy" if support["dmy"] > support["mdy"] else "mdy"
    return None


class TimeReader:
    """Converts the blocks of one file in turn, since the order of rows tells apart an hour that repeats."""

    def __init__(self, time: TimeColumns, order: str | None, timezone: str) -> None:
        self.time = time
        self.order = order
        self.timezone = "UTC" if time.utc else timezone
        self.met_local_time = False
        self.met_repeated_hour = False
        self._direction = 0
        self._last_of_day: int | None = None
        self._repeats: dict[tuple[int, object], tuple[int, bool]] = {}

    def read(self, cells: pl.Series, tags: pl.Series | None = None) -> pl.Series:
        """Microseconds since 1970, null where a cell is no time."""
        if isinstance(cells.dtype, pl.Datetime):
            micros = cells.dt.epoch("us")
            return micros if cells.dtype.time_zone else self._in_zone(micros, tags)
        match self.time.style:
            case "epoch":
                return _epoch(_numbers(cells))
            case "elapsed":
                return _whole(_numbers(cells) * self.time.unit)
            case "serial":
                # A day's fraction is seldom written exactly enough for less than a hundredth of a second.
                micros = _whole(((_numbers(cells) - _SERIAL_OF_1970) * (DAY / 10_000)).round() * 10_000)
                return self._in_zone(micros, tags)
            case "time of day":
                return self._past_midnights(cells)
        if tags is None:
            micros, local = parse(cells, self.order, self.timezone)
        else:
            # A long table repeats each time for each tag, and once is enough to parse it.
            run = cells.rle_id()
            parsed = parse(cells.rle().struct.field("value"), self.order, self.timezone)
            micros, local = (each.gather(run) for each in parsed)
        if not local.any():
            return micros
        return self._in_zone(micros.set(~local, None), tags).zip_with(local, micros)

    def complaint(self, cell: object, place: str = "") -> UserError:
        """Why a cell gave no time, and the way out. `place` says where in a file it is."""
        text = "" if cell is None else str(cell).strip()
        spelling, setting = spelling_of(text), None
        if spelling and spelling.needs_order and self.order is None:
            cause, setting = (
                'may have the day or the month first. Set date_order = "dmy" or "mdy".',
                "date_order",
            )
        elif parse(pl.Series([text]), self.order, self.timezone)[0].count():
            cause, setting = (
                (
                    f"does not exist in {self.timezone}, where clocks went forward then. If the source "
                    'ignores summer time, set a fixed timezone, such as "Etc/GMT-1" for UTC+1.'
                ),
                "timezone",
            )
        elif spelling and spelling.zone.upper() not in ("", "Z", "UTC", "GMT"):
            cause = f"is not a time of {self.timezone}. Set timezone to one that has {spelling.zone}."
            setting = "timezone"
        elif spelling and spelling.needs_order:
            cause, setting = (
                f"is not a date in the order {self.order}. Correct it, or set date_order.",
                "date_order",
            )
        else:
            cause = (
                f"is not a time. Write it like 2025-03-31 14:05:00{', or check time_field' if place else ''}."
            )
        problem = f'"{text[:80]}" {cause}' if text else "the time is empty. Fill it in, or delete the row."
        return UserError(f"{place}: {problem}" if place else problem, setting)

    def _past_midnights(self, cells: pl.Series) -> pl.Series:
        micros, _ = parse("1970-01-01 " + cells.str.strip_chars().str.replace(_NO_DATE, ""), None, "UTC")
        known = micros.drop_nulls().to_numpy()
        if len(known):
            last = known[0] if self._last_of_day is None else self._last_of_day
            known = known + DAY * (last // DAY + np.cumsum(np.diff(known, prepend=last % DAY) < -DAY // 2))
            self._last_of_day = int(known[-1])
        return micros.scatter(micros.is_not_null().arg_true(), known)

    def _in_zone(self, local: pl.Series, tags: pl.Series | None) -> pl.Series:
        self.met_local_time = True
        if self.timezone == "UTC":
            return local
        wall = local.cast(pl.Datetime("us")).dt
        times = wall.replace_time_zone(self.timezone, ambiguous="earliest", non_existent="null").cast(
            pl.Int64
        )
        later = wall.replace_time_zone(self.timezone, ambiguous="latest", non_existent="null").cast(pl.Int64)
        self._direction = self._direction or (-1 if local.diff().sign().sum() < 0 else 1)
        repeated = (times != later).arg_true()
        if repeated.is_empty():
            return times
        self.met_repeated_hour = True
        hourly = bool((local.unique().sort().diff() >= HOUR).all())
        keys = [None] * len(repeated) if tags is None else tags.gather(repeated)
        pairs = zip(local.gather(repeated), keys, strict=True)
        second = repeated.filter(pl.Series([self._is_second_time(time, tag, hourly) for time, tag in pairs]))
        return times.scatter(second, later.gather(second))

    def _is_second_time(self, local: int, tag: object, hourly: bool) -> bool:
        """Whether the clocks had already gone back, which shows as a step against the file's direction."""
        key = (local // DAY, tag)
        turned = False
        if key in self._repeats:
            last, turned = self._repeats[key]
            step = (local - last) * self._direction
            turned = turned or step < -60 * SECOND or (hourly and step == 0)
        self._repeats[key] = (local, turned)
        return turned == (self._direction > 0)


def check_timezone(timezone: str) -> None:
    try:
        ZoneInfo(timezone)
        pl.Series([0], dtype=pl.Datetime).dt.replace_time_zone(timezone)
    except (KeyError, ValueError, OSError, pl.exceptions.PolarsError) as error:
        raise UserError(
            f'timezone = "{timezone}" is not known. Use a name such as "Europe/Berlin".', "timezone"
        ) from error


def parse_time(text: str, monitor: Monitor) -> int:
    """One date, date and time, or epoch number, as microseconds since 1970."""
    check_timezone(monitor.timezone)
    cells = pl.Series([text.strip()])
    order = monitor.date_order or order_shown(cells, monitor.timezone) or order_by_custom(cells)
    style: Style = "date" if spelling_of(text.strip()) else "epoch"
    clock = TimeReader(TimeColumns((0,), style), order, monitor.timezone)
    if (time := clock.read(cells)[0]) is None:
        raise clock.complaint(text)
    return int(time)


def order_by_custom(texts: pl.Series) -> str | None:
    """Dates with points have the day first everywhere. On a day such as 05/05 order does not matter."""
    if texts.str.contains(r"^\s*\d\d?\.\d\d?\.").any():
        return "dmy"
    return "dmy" if parse(texts, "dmy", "UTC")[0].equals(parse(texts, "mdy", "UTC")[0]) else None


def _numbers(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars().str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def _epoch(numbers: pl.Series) -> pl.Series:
    """Seconds, milliseconds, microseconds or nanoseconds: each puts recent years at its own magnitude."""
    number = pl.lit(numbers)
    unit = pl.when(number < 1e11).then(1e6).when(number < 1e14).then(1e3).when(number < 1e17).then(1.0)
    return _whole(pl.select(pl.when(number >= _FIRST_EPOCH).then(number * unit.otherwise(1e-3))).to_series())


def _whole(micros: pl.Series) -> pl.Series:
    return micros.set((micros.abs() > LATEST).fill_null(False), None).round().cast(pl.Int64)


def _most(flags: list[bool]) -> bool:
    return any(flags) and 2 * sum(flags) >= len(flags)
