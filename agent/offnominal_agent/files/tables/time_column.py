"""A table's time columns as UTC."""

import re
from dataclasses import dataclass
from datetime import timedelta
from datetime import timezone as fixed_zone
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.date_spellings import is_time_of_day, spelling_of
from offnominal_agent.core.samples import DAY, HOUR, SECOND
from offnominal_agent.core.timestamps import TICK_COUNTS, moment
from offnominal_agent.errors import UserError
from offnominal_agent.files.tables.date_order import find_order
from offnominal_agent.files.tables.datetime_formats import LATEST, parse

Style = Literal["date", "epoch", "serial", "elapsed", "time of day", "parts"]
_NO_DATE = r"^1899-\S+ "
"""The date that a spreadsheet gives to a time of day."""
_FIRST_EPOCH = 1e8
_SERIAL_OF_1970 = 25_569
_UNITS = {"ns": 1e-3, "us": 1, "µs": 1, "ms": 1e3, "millis": 1e3, "min": 60e6, "minutes": 60e6}
_UNITS |= {"h": HOUR, "hours": HOUR, "days": DAY}


@dataclass(frozen=True)
class TimeColumns:
    columns: tuple[int, ...]
    """One column, or a date and a time of day, or the parts from the year down."""
    style: Style
    unit: float = SECOND
    """The microseconds in one step of an elapsed time."""
    offset: timedelta | None = None
    """From UTC, where the file says how its times with no offset are meant."""
    subsecond: tuple[int, float] | None = None
    """A column that adds a part of a second, and the microseconds in its unit."""
    clock_digits: int = 0
    """Where the time of day is a bare number, as in 93000 or 930 or 9, how many digits it has in full."""
    suffixes: tuple[int, ...] = ()
    """Columns that say AM or PM, or give an offset."""

    @property
    def used(self) -> tuple[int | None, ...]:
        return (*self.columns, *self.suffixes, self.subsecond and self.subsecond[0])

    @property
    def meaning(self) -> str | None:
        """Where it is not plain to see."""
        if self.style in ("elapsed", "time of day"):
            return "time since a start, counted from 1970-01-01"
        return "spreadsheet dates" if self.style == "serial" else None

    def fraction(self, block: pl.DataFrame) -> pl.Series | int:
        if self.subsecond is None:
            return 0
        return _whole(_numbers(block[str(self.subsecond[0])]) * self.subsecond[1]).fill_null(0)

    def cells(self, block: pl.DataFrame) -> pl.Series:
        cells = self._joined(block)
        for at in self.suffixes:
            cells += block[str(at)].cast(pl.String).str.strip_chars().str.replace(r"^\w", " $0").fill_null("")
        return cells

    def _joined(self, block: pl.DataFrame) -> pl.Series:
        first, *rest = (block[str(column)] for column in self.columns)
        if self.style == "parts":
            parts = [part.cast(pl.String).str.strip_chars().str.zfill(2) for part in (first, *rest)]
            zeros = [pl.lit("00")] * (6 - len(parts))
            return pl.select(pl.format("{}-{}-{} {}:{}:{}", *parts, *zeros)).to_series()
        if rest:
            # Spreadsheets give a date a midnight, and a time of day a date.
            date = first.cast(pl.String).str.strip_chars().str.replace(r"[ T]00:00(:00)?(\.0+)?$", "")
            clocks = [each.cast(pl.String).str.strip_chars().str.replace(_NO_DATE, "") for each in rest]
            if self.clock_digits:
                digits = pl.concat_str(each.str.zfill(self.clock_digits) for each in clocks).str.pad_end(
                    6, "0"
                )
                clocks = [pl.select(digits.str.replace(r"^(..)(..)(..)$", "$1:$2:$3")).to_series()]
                date = date.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
            return date + " " + clocks[0]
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


class TimeReader:
    """Converts the blocks of one file in turn, since the order of rows tells apart an hour that repeats."""

    def __init__(self, time: TimeColumns, order: str | None, timezone: str) -> None:
        self.time = time
        self.order = order
        self.timezone = timezone if time.offset is None else "UTC"
        self.met_local_time = False
        self._hours = RepeatedHour(self.timezone)
        self._last_of_day: int | None = None

    @property
    def notes(self) -> list[str]:
        notes = [f"read times with no offset as {self.timezone} (the timezone setting)"] * self.met_local_time
        if self.time.offset:
            notes.append(f"read times with no offset as {fixed_zone(self.time.offset)}, as the file says")
        return (
            notes
            + ["placed the hour that repeats when clocks go back by the order of its rows"]
            * self._hours.is_met
        )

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
                'may have the day or the month first. Set date_order = "dmy", "mdy" or "ymd".',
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
        if self.time.offset is not None:
            return local - self.time.offset // timedelta(microseconds=1)
        self.met_local_time = True
        return self._hours.placed(_from_wall(local, self.timezone, "earliest"), tags)


class RepeatedHour:
    """Moves the rows that were written after the clocks went back, which shows in their order."""

    def __init__(self, timezone: str) -> None:
        self.is_met = False
        self._timezone = timezone
        self._direction = 0
        self._repeats: dict[tuple[int, str], tuple[int, bool]] = {}

    def placed(self, times: pl.Series, tags: pl.Series | None = None) -> pl.Series:
        """Given each local time at the earlier of its meanings."""
        if self._timezone == "UTC":
            return times
        wall = (
            times.cast(pl.Datetime("us", "UTC"))
            .dt.convert_time_zone(self._timezone)
            .dt.replace_time_zone(None)
        )
        later = _from_wall(wall, self._timezone, "latest")
        self._direction = self._direction or (-1 if times.diff().sign().sum() < 0 else 1)
        repeated = (times != later).arg_true()
        if repeated.is_empty():
            return times
        self.is_met = True
        hourly = bool((times.unique().sort().diff() >= HOUR).all())
        keys = [None] * len(repeated) if tags is None else tags.gather(repeated)
        pairs = zip(times.gather(repeated), map(str, keys), strict=True)
        second = repeated.filter(pl.Series([self._is_second_time(time, tag, hourly) for time, tag in pairs]))
        return times.scatter(second, later.gather(second))

    def _is_second_time(self, time: int, tag: str, hourly: bool) -> bool:
        """Whether the clocks had already gone back, which shows as a step against the file's direction."""
        key = (moment(time).year, tag)
        turned = False
        if key in self._repeats:
            last, turned = self._repeats[key]
            step = (time - last) * self._direction
            turned = turned or step < -60 * SECOND or (hourly and step == 0)
        self._repeats[key] = (time, turned)
        return turned == (self._direction > 0)


def _from_wall(local: pl.Series, timezone: str, which: Literal["earliest", "latest"]) -> pl.Series:
    if timezone == "UTC":
        return local
    wall = local.cast(pl.Datetime("us")).dt
    return wall.replace_time_zone(timezone, ambiguous=which, non_existent="null").cast(pl.Int64)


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
    order = monitor.date_order or find_order([iter([cells])], monitor.timezone)[0]
    style: Style = "date" if spelling_of(text.strip()) else "epoch"
    clock = TimeReader(TimeColumns((0,), style), order, monitor.timezone)
    if (time := clock.read(cells)[0]) is None:
        raise clock.complaint(text)
    return int(time)


def _numbers(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars().str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def _epoch(numbers: pl.Series) -> pl.Series:
    """Seconds, milliseconds, microseconds or nanoseconds: each puts recent years at its own magnitude."""
    number = pl.lit(numbers)
    unit = pl.when(number < 1e11).then(1e6).when(number < 1e14).then(1e3).when(number < 1e17).then(1.0)
    micros: pl.Expr = pl.when(number >= _FIRST_EPOCH).then(number * unit.otherwise(1e-3))
    for first, last, start in TICK_COUNTS:
        micros = pl.when(number.is_between(first, last)).then(number / 10 - start).otherwise(micros)
    return _whole(pl.select(micros).to_series())


def _whole(micros: pl.Series) -> pl.Series:
    return micros.set((micros.abs() > LATEST).fill_null(False), None).round().cast(pl.Int64)


def _most(flags: list[bool]) -> bool:
    return any(flags) and 2 * sum(flags) >= len(flags)
