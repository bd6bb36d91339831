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


def label(database: Database, key: Key, seen: int, decision: labels.Label, who: str) -> labels.Change:
    """Labels those that were in the group at revision `seen`, and have not changed since."""
    unchanged = f"id IN (SELECT id FROM {QUEUE} AND {_ALIKE}) AND +changed <= ?"
    with database.writing():
        values = (key.monitor, key.verdict, key.signature, seen)
        change = labels.write_where(database, unchanged, values, decision, who, "label")
        if not change.episodes:
            raise Conflict("those episodes have been labelled, or have changed, since you saw them")
        return change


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
