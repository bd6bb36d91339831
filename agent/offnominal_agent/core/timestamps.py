"""Times as people and other programs read them."""

from datetime import UTC, datetime, timedelta, tzinfo

from offnominal_agent.core.samples import SECOND

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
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
