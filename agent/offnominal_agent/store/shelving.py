"""Shelving: a monitor's alarms are held back for a while. Its scoring and its episodes go on."""

from offnominal_agent.clock import now
from offnominal_agent.config import Duration
from offnominal_agent.errors import UserError
from offnominal_agent.store.database import Database
from offnominal_agent.store.labels import audit

LONGEST = Duration(30 * 86_400)


def shelve(database: Database, monitor: str, duration: Duration, who: str, note: str = "") -> None:
    """A duration of zero ends the shelving."""
    if not 0 <= duration <= LONGEST:
        raise UserError(f"a monitor can be shelved for at most {LONGEST}, so that it is not forgotten")
    until = now() + duration.micros
    with database.writing():
        database.execute("REPLACE INTO shelves VALUES (?, ?, ?, ?)", monitor, until, who, note)
        action = "shelve" if duration else "unshelve"
        audit(database, who, action, monitor, after={"seconds": float(duration), "note": note})


def shelved(database: Database) -> dict[str, int]:
    """Each monitor that is shelved now, and until when."""
    return dict(database.execute("SELECT monitor, until FROM shelves WHERE until > ?", now()).fetchall())
