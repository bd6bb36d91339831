"""How far each worker has got through the journal, and what its monitors held in memory at that point."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from typing import TypeVar

import msgspec

from offnominal_agent.store import notifications
from offnominal_agent.store.database import Database
from offnominal_agent.store.packing import pack, unpack

T = TypeVar("T")
log = logging.getLogger(__name__)


def position(database: Database, worker: str) -> int:
    row = database.execute("SELECT batch FROM positions WHERE worker = ?", worker).fetchone()
    return 0 if row is None else int(row["batch"])


def save_position(database: Database, worker: str, batch: int) -> None:
    database.execute("REPLACE INTO positions VALUES (?, ?)", worker, batch)


def load(database: Database, name: str, kind: type[T]) -> T | None:
    """A checkpoint that cannot be read costs a warm-up, and must not keep the worker from starting."""
    row = database.execute("SELECT body FROM checkpoints WHERE name = ?", name).fetchone()
    try:
        return None if row is None else unpack(row["body"], kind)
    except (msgspec.DecodeError, TypeError, ValueError) as error:
        log.error("%s starts afresh, because its saved state cannot be read: %s", name, error)
        with nullcontext() if database.connection.in_transaction else database.writing():
            drop(database, name)
        return None


def save(database: Database, name: str, state: object) -> None:
    database.execute("REPLACE INTO checkpoints VALUES (?, ?)", name, pack(state))


def retire(database: Database, gone: Callable[[str], bool]) -> list[str]:
    """Forgets the monitors that are gone, and ends each episode that no checkpoint will carry on."""
    saved = {name for (name,) in database.execute("SELECT name FROM checkpoints")}
    orphans = "SELECT monitor FROM episodes WHERE open AND monitor NOT IN (SELECT name FROM checkpoints)"
    retired = sorted({*filter(gone, saved), *(name for (name,) in database.execute(orphans))})
    if retired:
        with database.writing():
            for name in retired:
                drop(database, name)
    return retired


def drop(database: Database, name: str) -> list[int]:
    """Call it inside a transaction. Returns the episodes that it has ended, which nothing would carry on."""
    ended = database.execute(
        "SELECT id FROM episodes WHERE monitor = ? AND open ORDER BY id", name
    ).fetchall()
    database.execute("DELETE FROM checkpoints WHERE name = ?", name)
    notifications.abandon(database, name)
    database.execute("UPDATE episodes SET open = 0 WHERE monitor = ? AND open", name)
    return [episode for (episode,) in ended]


def names(database: Database, monitor: str) -> list[str]:
    """The monitor and those of its assets that have a checkpoint."""
    query = "SELECT name FROM checkpoints WHERE name = ? OR (name > ? AND name < ?)"
    return [name for (name,) in database.execute(query, monitor, f"{monitor}.", f"{monitor}/")]


def every_name(database: Database) -> set[str]:
    return {name for (name,) in database.execute("SELECT name FROM checkpoints")}


def is_known(database: Database, name: str) -> bool:
    """Whether a monitor or an asset has left anything behind."""
    tables = {"checkpoints": "name", "episodes": "monitor", "history": "monitor", "frames": "monitor"}
    query = " UNION ALL ".join(
        f"SELECT 1 FROM {table} WHERE {column} = ?1" for table, column in tables.items()
    )
    return database.execute(f"{query} LIMIT 1", name).fetchone() is not None
