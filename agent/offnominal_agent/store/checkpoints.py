"""How far each worker has got through the journal, and what its monitors held in memory at that point."""

from typing import TypeVar

from offnominal_agent.store.database import Database
from offnominal_agent.store.packing import pack, unpack

T = TypeVar("T")


def position(database: Database, worker: str) -> int:
    return int(
        database.execute("SELECT coalesce(max(batch), 0) FROM positions WHERE worker = ?", worker).fetchone()[
            0
        ]
    )


def save_position(database: Database, worker: str, batch: int) -> None:
    database.execute("REPLACE INTO positions VALUES (?, ?)", worker, batch)


def load(database: Database, name: str, kind: type[T]) -> T | None:
    row = database.execute("SELECT body FROM checkpoints WHERE name = ?", name).fetchone()
    return None if row is None else unpack(row["body"], kind)


def save(database: Database, name: str, state: object) -> None:
    database.execute("REPLACE INTO checkpoints VALUES (?, ?)", name, pack(state))
