"""Times as people and other programs read them."""

from datetime import UTC, datetime, timedelta

from offnominal_agent.core.samples import SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def iso(time: int) -> str:
    """ISO 8601 in UTC, with a fraction only where there is one."""
    return (_EPOCH + timedelta(microseconds=int(time))).isoformat().replace("+00:00", "Z")


def iso_seconds(time: int) -> str:
    return iso(time // SECOND * SECOND)
