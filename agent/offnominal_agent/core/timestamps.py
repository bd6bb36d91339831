"""Times as people and other programs read them."""

from datetime import UTC, datetime, timedelta, tzinfo

from offnominal_agent.core.samples import SECOND

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment(time: int, zone: tzinfo | None = UTC) -> datetime:
    """A zone of None is this box's own."""
    return (EPOCH + timedelta(microseconds=int(time))).astimezone(zone)


def iso(time: int) -> str:
    """ISO 8601 in UTC, with a fraction only where there is one."""
    return moment(time).isoformat().replace("+00:00", "Z")


def iso_seconds(time: int) -> str:
    return iso(time // SECOND * SECOND)
