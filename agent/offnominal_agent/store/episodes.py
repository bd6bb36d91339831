"""The review queue: episodes as the workers save them, and as people read them."""

import sqlite3
from typing import Any

import msgspec

from offnominal_agent.core.episode import Episode, Evidence
from offnominal_agent.core.timestamps import iso
from offnominal_agent.errors import UserError
from offnominal_agent.store import labels
from offnominal_agent.store.clock import now
from offnominal_agent.store.database import Database
from offnominal_agent.store.packing import pack, unpack

Record = dict[str, Any]
"""An episode as the API, the commands and MQTT show it."""
_TIMES = ("started", "ended", "recorded", "labelled_at")


def save(database: Database, monitor: str, episode: Episode) -> tuple[Record | None, bool]:
    """Call it inside a transaction.

    Returns the record if the episode has opened, got worse or closed, and whether its verdict is new.
    """
    fields = {
        "verdict": episode.verdict,
        "ended": episode.ended,
        "open": episode.open,
        "steps": episode.steps,
        "summary": episode.summary,
        "peak": episode.peak,
        "drivers": msgspec.json.encode(episode.drivers).decode(),
        "look": _look(episode),
    }
    before = database.execute("SELECT verdict, open, label FROM episodes WHERE id = ?", episode.id).fetchone()
    if before is None:
        episode.id = _insert(database, monitor, episode, fields)
    else:
        changes = ", ".join(f"{name} = ?" for name in fields)
        database.execute(f"UPDATE episodes SET {changes} WHERE id = ?", *fields.values(), episode.id)
        if before["verdict"] != episode.verdict and before["label"] == "normal":
            # The person passed something milder than this has become.
            labels.write(database, episode.id, labels.Label(None), "offnominal", "reopen")
    if episode.evidence is not None:
        database.execute("REPLACE INTO evidence VALUES (?, ?)", episode.id, pack(episode.evidence))
    for name, body in episode.pictures.items():
        database.execute("REPLACE INTO pictures VALUES (?, ?, ?)", episode.id, name, body)
    episode.pictures = {}
    new_verdict = before is None or before["verdict"] != episode.verdict
    return get(database, episode.id) if new_verdict or before["open"] != episode.open else None, new_verdict


def get(database: Database, episode: int) -> Record:
    row = database.execute("SELECT * FROM episodes WHERE id = ?", episode).fetchone()
    if row is None:
        raise UserError(f"there is no episode {episode}. See them with: offnominal review list")
    return record(row)


def find(
    database: Database, *, monitor: str | None = None, waiting: bool = False, limit: int = 1000
) -> list[Record]:
    """Newest first. `waiting` keeps those with no label, and puts alarms first."""
    where = "(?1 IS NULL OR monitor = ?1)" + (" AND label IS NULL" if waiting else "")
    order = "verdict = 'anomaly' DESC, id DESC" if waiting else "id DESC"
    rows = database.execute(f"SELECT * FROM episodes WHERE {where} ORDER BY {order} LIMIT ?2", monitor, limit)
    return [record(row) for row in rows]


def evidence(database: Database, episode: int) -> Evidence | None:
    row = database.execute("SELECT body FROM evidence WHERE episode = ?", episode).fetchone()
    return None if row is None else unpack(row["body"], Evidence)


def pictures(database: Database, episode: int) -> dict[str, bytes]:
    return dict(database.execute("SELECT name, body FROM pictures WHERE episode = ?", episode).fetchall())


def record(row: sqlite3.Row) -> Record:
    fields = dict(row)
    fields.update({name: iso(fields[name]) for name in _TIMES if fields[name] is not None})
    return fields | {"open": bool(fields["open"]), "drivers": msgspec.json.decode(fields["drivers"])}


def _insert(database: Database, monitor: str, episode: Episode, changing: dict[str, Any]) -> int:
    fields = changing | {
        "monitor": monitor,
        "kind": episode.kind,
        "started": episode.started,
        "review_limit": episode.limits and episode.limits.review,
        "alarm_limit": episode.limits and episode.limits.alarm,
        "model": episode.model,
        "part": episode.part,
        "recorded": now(),
    }
    marks = ", ".join("?" * len(fields))
    added = database.execute(f"INSERT INTO episodes ({', '.join(fields)}) VALUES ({marks})", *fields.values())
    assert added.lastrowid is not None
    return added.lastrowid


def _look(episode: Episode) -> str:
    """What look-alike episodes share: the channels that carry the blame, and the way each went."""
    if episode.kind != "machine" or not episode.drivers:
        return episode.summary
    leading = [driver for driver in episode.drivers if driver.share >= episode.drivers[0].share / 2]
    ways = []
    for driver in sorted(leading, key=lambda driver: driver.channel):
        known = driver.actual is not None and driver.expected is not None
        way = " high" if (driver.actual or 0) > (driver.expected or 0) else " low"
        ways.append(driver.channel + (way if known else ""))
    return ", ".join(ways)
