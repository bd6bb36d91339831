"""Shelving: a monitor's alarms are held back for a while. Its scoring and its episodes go on."""

from collections.abc import Mapping

from offnominal_agent.clock import now
from offnominal_agent.config import Duration, configured_name
from offnominal_agent.errors import UserError
from offnominal_agent.store.audit import audit
from offnominal_agent.store.database import Database
from offnominal_agent.store.labels import check_text

LONGEST = Duration(30 * 86_400)


def shelve(database: Database, monitor: str, duration: Duration, who: str, note: str = "") -> None:
    """A duration of zero ends the shelving."""
    if not 0 <= duration <= LONGEST:
        raise UserError(f"a monitor can be shelved for at most {LONGEST}, so that it is not forgotten")
    check_text("note", note)
    end = now() + duration.micros
    with database.writing():
        database.execute("REPLACE INTO shelves VALUES (?, ?, ?, ?)", monitor, end, who, note)
        action = "shelve" if duration else "unshelve"
        audit(database, who, action, monitor, after={"seconds": float(duration), "note": note})


def remove(database: Database, monitor: str) -> None:
    """Call it inside a transaction."""
    database.execute("DELETE FROM shelves WHERE monitor = ?", monitor)


def shelved(database: Database) -> dict[str, int]:
    """Each monitor that is shelved now, and until when."""
    return dict(database.execute("SELECT monitor, until FROM shelves WHERE until > ?", now()).fetchall())


def until(shelved: Mapping[str, int], name: str) -> int | None:
    """A monitor's shelf holds its assets too."""
    return max(shelved.get(name, 0), shelved.get(configured_name(name), 0)) or None
