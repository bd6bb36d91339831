"""Each monitor's scores, a minute at a time."""

from offnominal_agent.core.samples import MINUTE
from offnominal_agent.store.database import Database


def add(database: Database, monitor: str, time: int, peak: float, total: float, steps: int) -> None:
    """Call it inside a transaction."""
    database.execute(
        "INSERT INTO trend VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE"
        " SET peak = max(peak, ?3), total = total + ?4, steps = steps + ?5",
        *(monitor, time // MINUTE, peak, total, steps),
    )


def read(database: Database, monitor: str, since: int) -> list[tuple[int, float, float]]:
    """The time, the highest score and the mean score of each minute that had any."""
    rows = database.execute(
        "SELECT minute * ?, peak, total / steps FROM trend WHERE monitor = ? AND minute >= ? ORDER BY minute",
        *(MINUTE, monitor, since // MINUTE),
    )
    return [tuple(row) for row in rows]


def peaks(database: Database, monitor: str, ends: list[int], minutes: int) -> list[float | None]:
    """The highest score in each span of so many minutes, given the last minute of each."""
    rows = database.execute(
        "SELECT (SELECT max(peak) FROM trend WHERE monitor = ? AND minute > value - ? AND minute <= value)"
        " FROM json_each(?) ORDER BY key",
        *(monitor, minutes, str(ends)),
    )
    return [peak for (peak,) in rows]


def latest(database: Database, monitor: str) -> int:
    """When it last scored, by this box's clock, or 0."""
    [minute] = database.execute("SELECT max(minute) FROM trend WHERE monitor = ?", monitor).fetchone()
    return int(minute or 0) * MINUTE
