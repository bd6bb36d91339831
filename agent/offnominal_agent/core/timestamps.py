"""Times as people and other programs read them."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

from offnominal_agent.core.samples import DAY, HOUR, MINUTE, SECOND
from offnominal_agent.errors import UserError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
UTC_TIME = re.compile(r"\b\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|\+00:00)(?!\w)")
"""As a sentence of the agent's holds one."""
TICK_COUNTS = ((125e15, 158e15, 11_644_473_600 * 10**6), (630e15, 663e15, 62_135_596_800 * 10**6))
"""Windows and .NET count tenths of a microsecond, from 1601 and from the year 1. Each has the counts of this
century, which as nanoseconds would lie before 1992, and the microseconds from its start to 1970."""


def moment(time: int, zone: tzinfo | None = UTC) -> datetime:
    """A zone of None is this box's own."""
    return (EPOCH + timedelta(microseconds=int(time))).astimezone(zone)


def iso(time: int) -> str:
    """ISO 8601 in UTC, with a fraction only where there is one."""
    return moment(time).isoformat().replace("+00:00", "Z")


def iso_seconds(time: int) -> str:
    return iso(time // SECOND * SECOND)


def parse_iso(written: str) -> int:
    """ISO 8601. Without an offset it is this box's local time, as the pages show it."""
    try:
        return round(datetime.fromisoformat(written).astimezone(UTC).timestamp() * SECOND)
    except (ValueError, OverflowError):
        raise UserError(f'"{written[:80]}" is not a time such as 2026-03-02 or 2026-03-02T08:00Z') from None


def local(written: str, shape: str = "%Y-%m-%d %H:%M:%S") -> str:
    """An ISO 8601 time in this box's zone. A source may send one that no calendar holds, and that stays."""
    try:
        return datetime.fromisoformat(written).astimezone().strftime(shape)
    except (ValueError, OverflowError):
        return written


def spelled(span: int) -> str:
    """A span of time for a sentence, such as "3 days"."""
    for unit, length in (("days", DAY), ("hours", HOUR), ("minutes", MINUTE)):
        if span >= 2 * length:
            return f"{round(span / length):,} {unit}"
    return "1 second" if span == SECOND else f"{span / SECOND:.3g} seconds"
