"""The frames that cameras have sent, as they came. Retention removes the oldest."""

from collections.abc import Container, Iterator

from offnominal_agent.core.frame import Frame
from offnominal_agent.store.database import Database


def append(database: Database, monitor: str, frame: Frame, verdict: str) -> None:
    """Call it inside a transaction."""
    row = monitor, frame.time, verdict, frame.part, frame.body, frame.mode
    database.execute("INSERT INTO frames VALUES (NULL, ?, ?, ?, ?, ?, ?)", *row)


def index(database: Database, monitor: str) -> list[tuple[int, int, str]]:
    """The id, time and verdict of each frame, oldest first."""
    query = "SELECT id, time, verdict FROM frames WHERE monitor = ? ORDER BY time, id"
    return [tuple(row) for row in database.execute(query, monitor)]


def read(database: Database, monitor: str, ids: Container[int] | None = None) -> Iterator[Frame]:
    """Oldest first: these, or all."""
    rows = database.execute(
        "SELECT id, body, time, part, mode FROM frames WHERE monitor = ? ORDER BY time, id", monitor
    )
    wanted = (row for row in rows if ids is None or row["id"] in ids)
    return (Frame(row["body"], row["time"], row["part"], mode=row["mode"]) for row in wanted)
