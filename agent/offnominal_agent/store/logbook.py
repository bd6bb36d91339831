"""What people have recorded of a machine: its repairs, and failures that raised no alarm."""

from typing import Literal, NamedTuple

from offnominal_agent.store.database import Database

EntryKind = Literal["repair", "missed"]


class Entry(NamedTuple):
    id: int
    monitor: str
    kind: EntryKind
    time: int
    """When it happened, by the source's clock."""
    note: str
    who: str


def entries(database: Database, monitor: str | None = None) -> list[Entry]:
    """Oldest first. `monitor` is one machine's name."""
    own = "TRUE" if monitor is None else "monitor = ?"
    query = f"SELECT {', '.join(Entry._fields)} FROM logbook WHERE {own} ORDER BY time"
    return [Entry(*row) for row in database.execute(query, *filter(None, [monitor]))]
