"""Source times as devices write them, in microseconds since 1970."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import repeat
from operator import sub
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.date_spellings import ORDERS, has_day_first_by_custom, moment_of
from offnominal_agent.core.samples import DAY, SECOND, Times
from offnominal_agent.core.timestamps import EPOCH, TICK_COUNTS
from offnominal_agent.formats.common.errors import Refusal

UNSET = 0
"""No time was given. Devices without a clock send this themselves."""
LATEST = 9 * 10**15
"""In the year 2255. Up to here a float holds every microsecond."""
_NAIVE_EPOCH = datetime(1970, 1, 1)
_FEW = 4
"""This many are read sooner one by one than as an array."""
# A count of seconds stays below the first bound until the year 5138, and milliseconds passed it in 1973.
_MILLISECONDS, _MICROSECONDS, _NANOSECONDS = 10**11, 10**14, 10**17
_DATES_IN_DIGITS = 2 * 10**13
"""From here on, as in 20260302080000."""
_NEAR = 10 * DAY
"""Of the dates that 01/02/2026 may be, one this near to its receipt is meant. The others are a month off."""


class Calendar(NamedTuple):
    """The settings by which a written time is read."""

    zone: tzinfo = UTC
    order: str | None = None

    @classmethod
    def of(cls, monitor: Monitor) -> "Calendar":
        return cls(ZoneInfo(monitor.timezone), monitor.date_order)


def stamp(value: Any, calendar: Calendar, received: int) -> int:
    """The time that a field holds, or UNSET."""
    if value is None or value == "":
        return UNSET
    if type(value) is int and _DATES_IN_DIGITS <= value < 1.1 * _DATES_IN_DIGITS:
        value = str(value)
    try:
        time = _from_text(value, calendar, received) if type(value) is str else _from_epoch(value)
        # A clock that has just started at 1970, east of Greenwich, reads a few hours before it.
        if -DAY < time < LATEST:
            return time
    except (ValueError, OverflowError):
        pass
    raise Refusal("bad_time", f"the time {value!r:.40} is neither a date nor a count since 1970")


def stamps(values: Sequence[Any], calendar: Calendar, received: Sequence[int] | int) -> Times:
    """`stamp` of each value."""
    if len(values) > _FEW:
        if values[0] is None and values.count(None) == len(values):
            return np.full(len(values), UNSET)
        with suppress(ValueError, TypeError, OverflowError):
            times = _from_texts(values, calendar.zone) if type(values[0]) is str else _from_epochs(values)
            if times.min() >= 0 and times.max() < LATEST:
                return times
    each_received = repeat(received) if isinstance(received, int) else received
    return np.fromiter(map(stamp, values, repeat(calendar), each_received), np.int64, len(values))


def _from_epoch(count: float) -> int:
    if type(count) not in (int, float) or count < 0:
        raise ValueError(count)
    if count >= _NANOSECONDS:
        starts = [start for first, last, start in TICK_COUNTS if first <= count <= last]
        return int(count) // 10 - starts[0] if starts else int(count) // 1000
    return round(count * _microseconds_in_unit(count))


def _microseconds_in_unit(count: float) -> int:
    return SECOND if count < _MILLISECONDS else 1000 if count < _MICROSECONDS else 1


def _from_text(text: str, calendar: Calendar, received: int) -> int:
    text = text.strip()
    if text.startswith("/Date("):
        return _from_epoch(int(text[6:19]))
    # Fourteen digits are too late for milliseconds, and are a date with no marks.
    if text.replace(".", "", 1).isdigit() and not (len(text) == 14 and text.isdigit()):
        return _from_epoch(float(text) if "." in text else int(text))
    with suppress(ValueError):
        if not text.isdigit():
            return _placed(datetime.fromisoformat(text.upper()), calendar.zone, received)
    orders = [calendar.order] if calendar.order else ORDERS
    moments = {order: moment_of(text, order, str(calendar.zone)) for order in orders}
    times = {order: _placed(moment, calendar.zone, received) for order, moment in moments.items() if moment}
    nearest = min(times.values(), key=lambda time: abs(time - received))
    if abs(nearest - received) < _NEAR or len(set(times.values())) == 1:
        return nearest
    if "dmy" in times and has_day_first_by_custom(text):
        return times["dmy"]
    raise Refusal("bad_time", f'"{text:.40}" may have the day, the month or the year first. Set date_order')


def _placed(moment: datetime, zone: tzinfo, received: int) -> int:
    if moment.tzinfo:
        return _microseconds(moment - EPOCH)
    # The two differ only in the hour that autumn repeats or spring skips.
    readings = (_microseconds(moment.replace(tzinfo=zone, fold=fold) - EPOCH) for fold in (0, 1))
    return min(readings, key=lambda time: abs(time - received))


def _microseconds(span: timedelta) -> int:
    return (span.days * 86_400 + span.seconds) * SECOND + span.microseconds


def _from_epochs(counts: Sequence[Any]) -> Times:
    """Raises unless all are in one unit, and so large that none can be a truth value."""
    if type(counts[0]) is int and counts[0] >= _NANOSECONDS and set(map(type, counts)) == {int}:
        whole = np.fromiter(counts, np.int64, len(counts))
        if whole.min() > TICK_COUNTS[-1][1]:
            return whole // 1000
    array = np.fromiter(counts, np.float64, len(counts))
    least, most = array.min(), array.max()
    unit = _microseconds_in_unit(least)
    if not (least > 1 and unit == _microseconds_in_unit(most) and most < LATEST / unit):
        raise ValueError("mixed units")
    return np.rint(array * unit).astype(np.int64)


def _from_texts(texts: Sequence[str], zone: tzinfo) -> Times:
    """Raises unless all have an offset, or all are local times with no change of the clocks among them."""
    moments = list(map(datetime.fromisoformat, texts))
    if moments[0].tzinfo:
        return _since(EPOCH, moments)
    first, last = min(moments), max(moments)
    offsets = {zone.utcoffset(moment.replace(fold=fold)) for moment in (first, last) for fold in (0, 1)}
    # A count since 1970 can pass for an ISO date without hyphens.
    if len(offsets) > 1 or last - first > timedelta(days=7) or not all(":" in text for text in texts):
        raise ValueError("the clocks may have changed")
    return _since(_NAIVE_EPOCH + (offsets.pop() or timedelta()), moments)


def _since(epoch: datetime, moments: list[datetime]) -> Times:
    # Seconds as a float are exact to the microsecond near the first moment, and much faster than integers.
    spans = map(sub, moments, repeat(moments[0]))
    seconds = np.fromiter(map(timedelta.total_seconds, spans), np.float64, len(moments))
    if np.abs(seconds).max() > 1e9:
        raise ValueError("decades apart")
    return np.rint(seconds * SECOND).astype(np.int64) + _microseconds(moments[0] - epoch)
