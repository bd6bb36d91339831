"""The queue: episodes with no label, in groups that share their monitor, verdict and signature."""

from typing import Any, Literal

from msgspec import Struct, field

from offnominal_agent.core.timestamps import iso
from offnominal_agent.errors import Conflict
from offnominal_agent.store import episodes, labels
from offnominal_agent.store.database import Database
from offnominal_agent.store.episodes import QUEUE, Filter, Record

PAGE = 25
_ALIKE = "monitor = ? AND verdict = ? AND look = ?"


class Key(Struct, frozen=True, forbid_unknown_fields=True):
    monitor: str
    verdict: Literal["anomaly", "review", "unknown"]
    signature: str = field(name="look")


class Group(Struct, frozen=True):
    key: Key
    episodes: int
    first_started: str
    lowest_peak: float | None
    highest_peak: float | None
    newest: Record


class Queue(Struct, frozen=True):
    revision: int
    waiting: int
    """Episodes that pass the filter, on all pages."""
    more: int
    """Those of them on later pages."""
    groups: list[Group]


def read(database: Database, wanted: Filter, page: int) -> Queue:
    """Alarms first, as the verdicts' names happen to sort, and then the newest. Call it inside `reading`."""
    condition, values = Filter(monitor=wanted.monitor, verdict=wanted.verdict).sql()
    waiting = database.execute(f"SELECT count(*) FROM {QUEUE} AND {condition}", *values).fetchone()[0]
    so_far = database.execute(
        f"SELECT max(id) AS newest, count(*) FROM {QUEUE} AND {condition}"
        " GROUP BY monitor, verdict, look ORDER BY verdict, newest DESC LIMIT ?",
        *(*values, page * PAGE),
    ).fetchall()
    groups = [around(database, episodes.get(database, newest)) for newest, _ in so_far[(page - 1) * PAGE :]]
    return Queue(database.revision(), waiting, waiting - sum(size for _, size in so_far), groups)


def around(database: Database, episode: Record) -> Group:
    """The group of an episode that has no label."""
    key = (episode["monitor"], episode["verdict"], episode["look"])
    query = f"SELECT count(*), min(started), min(peak), max(peak) FROM {QUEUE} AND {_ALIKE}"
    count, first, lowest, highest = database.execute(query, *key).fetchone()
    return Group(Key(*key), count, iso(first), lowest, highest, episode)


def label(
    database: Database, key: Key, seen: int, decision: labels.Label, who: str, chosen: int | None = None
) -> labels.Change:
    """Labels those that were in the group at revision `seen`, and have not changed since.

    `chosen` is the episode that the person judged them by. It is labelled even if it has left the group,
    and if it cannot be, then none is.
    """
    unchanged = f"id IN (SELECT id FROM {QUEUE} AND {_ALIKE} AND +changed <= ? UNION SELECT ?)"
    with database.writing():
        if chosen is not None:
            labels.require_as_seen(database, chosen, seen)
        values = (key.monitor, key.verdict, key.signature, seen, chosen)
        change = labels.write_where(database, unchanged, values, decision, who, "label")
        if not change.episodes:
            reasons = labelled_since(database, key, seen, change.revision)
            reason = "; ".join(reasons) or "what you saw has become an alarm, or has changed in another way"
            raise Conflict(f"{reason}. Look at it again before you label it.")
        return change


def labelled_since(database: Database, key: Key, seen: int, before: int) -> list[str]:
    """Who has given a group's episodes which labels, between two revisions."""
    rows = database.execute(
        "SELECT max(id) AS id, count(*) AS size, verdict, label, fault_kind, labelled_by"
        " FROM episodes INDEXED BY episodes_by_change WHERE changed > ? AND changed < ?"
        " AND monitor = ? AND look = ? AND verdict IN (?, 'anomaly') AND label IS NOT NULL"
        " GROUP BY labelled_by, label, fault_kind ORDER BY size DESC LIMIT 3",
        *(seen, before, key.monitor, key.signature, key.verdict),
    )
    return [
        labels.what_changed(row) + (f", and {row['size'] - 1:,} more like it" if row["size"] > 1 else "")
        for row in rows
    ]


def following(database: Database, episode: Record, monitor: str | None) -> int | None:
    """The next that waits after this one: milder or older."""
    condition, values = Filter(monitor=monitor).sql()
    row = database.execute(
        f"SELECT id FROM {QUEUE} AND {condition} AND (verdict, -id) > (?, ?)"
        " ORDER BY verdict, id DESC LIMIT 1",
        *(*values, episode["verdict"], -episode["id"]),
    ).fetchone()
    return None if row is None else int(row["id"])


def precedents(database: Database, episode: Record) -> list[dict[str, Any]]:
    """How its look-alikes were labelled: the commonest labels, each with its latest example."""
    rows = database.execute(
        "SELECT count(*) AS size, max(id) FROM episodes"
        " WHERE monitor = ? AND look = ? AND label IS NOT NULL AND id != ?"
        " GROUP BY label, fault_kind ORDER BY size DESC LIMIT 8",
        *(episode["monitor"], episode["look"], episode["id"]),
    ).fetchall()
    return [{"episodes": count, "latest": episodes.get(database, latest)} for count, latest in rows]
