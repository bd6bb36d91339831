"""What people decide about episodes, and the trail of who decided it."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from offnominal_agent.errors import UserError
from offnominal_agent.store.clock import now
from offnominal_agent.store.database import Database

LABELS = ("normal", "fault", "sensor")


class Label(msgspec.Struct, frozen=True):
    label: Literal["normal", "fault", "sensor"] | None
    fault_kind: str | None = None
    note: str | None = None


def label(database: Database, episodes: Sequence[int], decision: Label, who: str) -> None:
    """Labels all of the episodes, or none."""
    with database.writing():
        for episode in episodes:
            write(database, episode, decision, who, "label")


def write(database: Database, episode: int, decision: Label, who: str, action: str) -> None:
    """Call it inside a transaction."""
    row = database.execute(
        "SELECT monitor, label, fault_kind, note FROM episodes WHERE id = ?", episode
    ).fetchone()
    if row is None:
        raise UserError(f"there is no episode {episode}. See them with: offnominal review list")
    signature = (who, now()) if decision.label else (None, None)
    database.execute(
        "UPDATE episodes SET label = ?, fault_kind = ?, note = ?, labelled_by = ?, labelled_at = ?"
        " WHERE id = ?",
        *msgspec.structs.astuple(decision),
        *signature,
        episode,
    )
    audit(database, who, action, row["monitor"], episode, Label(*row[1:]), decision)


def audit(
    database: Database,
    who: str,
    action: str,
    monitor: str,
    episode: int | None = None,
    before: object = None,
    after: object = None,
) -> None:
    """Call it inside the transaction that makes the change."""
    change = (msgspec.json.encode(side).decode() for side in (before, after))
    database.execute(
        "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", now(), who, action, monitor, episode, *change
    )
