"""Each monitor's scores, a minute at a time."""

from offnominal_agent.core.samples import SECOND
from offnominal_agent.store.database import Database

MINUTE = 60 * SECOND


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
