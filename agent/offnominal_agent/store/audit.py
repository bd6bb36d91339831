"""The trail of who did what."""

from typing import Any

import msgspec

from offnominal_agent.clock import now
from offnominal_agent.core.timestamps import iso
from offnominal_agent.store.database import Database
from offnominal_agent.store.monitor_names import monitor_sql

INSERT = "INSERT INTO audit (at, who, action, monitor, episode, before, after, revision)"
TIMES = ("at", "since", "until", "labelled_at", "acknowledged_at")
"""The fields of an entry, or of its `before` and `after`, that hold a time."""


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
        f"{INSERT} VALUES (?, ?, ?, ?, ?, ?, ?, NULL)", now(), who, action, monitor, episode, *change
    )


def trail(
    database: Database,
    limit: int,
    monitor: str | None = None,
    episode: int | None = None,
    before_id: int | None = None,
) -> list[dict[str, Any]]:
    """Who did what, newest first. A monitor stands for its assets too."""
    condition, values = monitor_sql(monitor)
    tests = {"episode = ?": episode, "id < ?": before_id}
    given = {test: value for test, value in tests.items() if value is not None}
    chosen = f"SELECT id FROM audit WHERE {' AND '.join([condition, *given])} ORDER BY id DESC LIMIT ?"
    query = f"SELECT * FROM audit WHERE id IN ({chosen}) ORDER BY id DESC"
    return [
        dict(row) | {"at": iso(row["at"]), "before": _side(row["before"]), "after": _side(row["after"])}
        for row in database.execute(query, *values, *given.values(), limit)
    ]


def _side(written: str) -> Any:
    side = msgspec.json.decode(written)
    if not isinstance(side, dict):
        return side
    return side | {key: iso(side[key]) for key in TIMES if isinstance(side.get(key), int)}
