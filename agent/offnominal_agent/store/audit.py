"""The trail of who did what."""

from typing import Any

import msgspec

from offnominal_agent.clock import now
from offnominal_agent.core.timestamps import iso
from offnominal_agent.store.database import Database

INSERT = "INSERT INTO audit (at, who, action, monitor, episode, before, after, revision)"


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
    """Who did what, newest first."""
    tests = {"monitor = ?": monitor, "episode = ?": episode, "id < ?": before_id}
    given = {test: value for test, value in tests.items() if value is not None}
    query = f"SELECT * FROM audit WHERE {' AND '.join(given) or 'TRUE'} ORDER BY id DESC LIMIT ?"
    return [
        dict(row) | {"at": iso(row["at"]), "before": _side(row["before"]), "after": _side(row["after"])}
        for row in database.execute(query, *given.values(), limit)
    ]


def _side(written: str) -> Any:
    side = msgspec.json.decode(written)
    times = ("at", "since", "until", "labelled_at") if isinstance(side, dict) else ()
    return side | {key: iso(side[key]) for key in times if side.get(key)} if times else side
