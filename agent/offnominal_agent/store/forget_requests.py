"""Assets that a person has asked to forget. A request stands until their worker has done it."""

from offnominal_agent.store.audit import audit
from offnominal_agent.store.database import Database

_KEY = "forget"


def add(database: Database, name: str, who: str) -> None:
    """Call it inside a transaction."""
    audit(database, who, "forget", name)
    database.execute("REPLACE INTO facts VALUES (?, ?, '{}')", name, _KEY)


def waiting(database: Database, monitor: str) -> list[str]:
    """Of this monitor's assets."""
    # "/" follows "." in ASCII.
    query = "SELECT monitor FROM facts WHERE monitor > ? AND monitor < ? AND key = ?"
    return [name for (name,) in database.execute(query, f"{monitor}.", f"{monitor}/", _KEY)]


def remove(database: Database, name: str) -> None:
    """Call it inside a transaction."""
    database.execute("DELETE FROM facts WHERE monitor = ? AND key = ?", name, _KEY)
