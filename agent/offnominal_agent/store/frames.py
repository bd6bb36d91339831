"""The frames that cameras have sent, as they came. Retention removes the oldest."""

from collections.abc import Iterator

from offnominal_agent.core.frame import Frame
from offnominal_agent.store.database import Database

_TRUSTED = """
FROM frames WHERE monitor = ?1 AND coalesce(
    (
        SELECT label IS 'normal' FROM (
            SELECT label, ended FROM episodes
            WHERE monitor = ?1 AND kind = 'machine' AND started <= frames.time ORDER BY started DESC LIMIT 1
        ) WHERE ended >= frames.time
    ),
    verdict IN ('normal', 'unknown')
)
"""


def append(database: Database, monitor: str, frame: Frame, verdict: str) -> None:
    """Call it inside a transaction."""
    row = monitor, frame.time, verdict, frame.part, frame.body
    database.execute("INSERT INTO frames VALUES (NULL, ?, ?, ?, ?, ?)", *row)


def count(database: Database, monitor: str) -> int:
    return int(database.execute("SELECT count(*) FROM frames WHERE monitor = ?", monitor).fetchone()[0])


def trusted(database: Database, monitor: str) -> Iterator[Frame]:
    """Oldest first. A frame that was flagged, or lies in an episode, counts only once labelled normal."""
    return _read(database, _TRUSTED, monitor)


def recorded(database: Database, monitor: str) -> Iterator[Frame]:
    """Oldest first, whatever their verdicts."""
    return _read(database, "FROM frames WHERE monitor = ?", monitor)


def _read(database: Database, source: str, monitor: str) -> Iterator[Frame]:
    return (
        Frame(*row)
        for row in database.execute(f"SELECT body, time, part {source} ORDER BY time, id", monitor)
    )
