"""The review queue: episodes as the workers save them, and as people read them."""

import sqlite3
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import msgspec

from offnominal_agent.clock import now
from offnominal_agent.core.episodes.episode import Driver, Episode, Evidence, leading
from offnominal_agent.core.frame import Frame
from offnominal_agent.core.timestamps import iso
from offnominal_agent.store import labels
from offnominal_agent.store.database import Database
from offnominal_agent.store.monitor_names import monitor_sql
from offnominal_agent.store.packing import pack, unpack

Record = dict[str, Any]
"""An episode as the API, the commands and MQTT show it."""
QUEUE = "episodes INDEXED BY episodes_in_queue WHERE label IS NULL"
WAITING = (
    f"SELECT monitor, verdict, count(*), min(recorded), max(recorded) FROM {QUEUE} GROUP BY monitor, verdict"
)
_TIMES = (
    "started",
    "ended",
    "raised",
    "alarmed",
    "recorded",
    "labelled_at",
    "alarm_recorded",
    "acknowledged_at",
)
_LATER_DRIVER_FIELDS = {"unit": "", "per_day": None}
"""Drivers that were saved in format 1 lack these."""


class Filter(msgspec.Struct, frozen=True, kw_only=True):
    """Which episodes are wanted. A monitor stands for its assets too."""

    monitor: str | None = None
    kind: Literal["machine", "change", "instrument", "mode"] | None = None
    verdict: Literal["anomaly", "review", "unknown"] | None = None
    label: Literal["none", "normal", "fault", "sensor"] | None = None
    signature: str | None = msgspec.field(default=None, name="look")
    since: int | None = None
    until: int | None = None
    before_id: int | None = None

    def sql(self) -> tuple[str, list[object]]:
        """A condition, and its values."""
        tests = {
            "kind = ?": self.kind,
            "verdict = ?": self.verdict,
            "label = ?": None if self.label == "none" else self.label,
            "look = ?": self.signature,
            "started >= ?": self.since,
            "started < ?": self.until,
            "id < ?": self.before_id,
        }
        conditions = [test for test, value in tests.items() if value is not None]
        values: list[object] = [value for value in tests.values() if value is not None]
        if self.label == "none":
            conditions.append("label IS NULL")
        own, names = monitor_sql(self.monitor)
        return " AND ".join([*conditions, own]), values + names


class Waiting(NamedTuple):
    """Episodes with no label. Times are by this box's clock."""

    episodes: int
    oldest: int
    newest: int


class Period(NamedTuple):
    """When an episode was, and what people have said of it."""

    id: int
    kind: str
    started: int
    ended: int
    steps: int
    label: str | None
    labelled_at: int | None
    raised: int | None
    open: bool
    drivers: list[Driver]
    late: bool | None
    mode: str | None


class SavedEpisode(NamedTuple):
    news: Record | None
    """The episode, if it has opened, closed, or changed its kind or verdict."""
    reached: set[str]
    """The verdicts to count it under. However often it becomes an alarm, it counts as one."""


def is_fixed_limit(kind: str, model: str, peak: float | None) -> bool:
    """Whether an episode comes from `alarm_when`, for which no model gives a score."""
    return kind == "machine" and not model and peak is None


def periods(database: Database, monitor: str) -> list[Period]:
    query = f"SELECT {', '.join(Period._fields)} FROM episodes WHERE monitor = ? ORDER BY id"
    found = (Period(*row) for row in database.execute(query, monitor))
    return [
        each._replace(open=bool(each.open), drivers=msgspec.json.decode(str(each.drivers), type=list[Driver]))
        for each in found
    ]


def labels_of(database: Database, ids: Iterable[int]) -> dict[int, str | None]:
    """An id that no episode has is left out."""
    query = "SELECT id, label FROM episodes WHERE id IN (SELECT value FROM json_each(?))"
    return dict(database.execute(query, msgspec.json.encode(list(ids)).decode()).fetchall())


def save(database: Database, monitor: str, episode: Episode) -> SavedEpisode:
    """Call it inside a transaction."""
    query = "SELECT kind, verdict, open, look, label, raised, alarmed FROM episodes WHERE id = ?"
    before = database.execute(query, episode.id).fetchone()
    fields = _changing_fields(episode) | _announcement_times(episode, before)
    is_new_alarm = fields["alarmed"] is not None and (before is None or before["alarmed"] is None)
    if is_new_alarm:
        fields["alarm_recorded"] = now()
    has_turned = before is None or (before["kind"], before["verdict"]) != (episode.kind, episode.verdict)
    # A turn that a label "fault" has brought about must not keep that label from being undone.
    if has_turned and not (before and before["label"] == "fault"):
        fields["revision"] = fields["changed"] = database.revision() + 1
    elif has_turned or before["look"] != fields["look"]:
        fields["changed"] = database.revision() + 1
    if before is None:
        episode.id = _insert(database, monitor, episode, fields)
    else:
        changes = ", ".join(f"{name} = ?" for name in fields)
        database.execute(f"UPDATE episodes SET {changes} WHERE id = ?", *fields.values(), episode.id)
        has_worsened = episode.verdict == "anomaly" and before["verdict"] != "anomaly"
        if has_worsened and before["label"] == "normal":
            # The person passed something milder than this has become.
            labels.write(database, episode.id, labels.Label(None), "offnominal", "reopen")
    if episode.evidence is not None:
        database.execute("REPLACE INTO evidence VALUES (?, ?)", episode.id, pack(episode.evidence))
    for name, body in episode.pictures.items():
        database.execute("REPLACE INTO pictures VALUES (?, ?, ?)", episode.id, name, body)
    episode.pictures = {}
    reached = {episode.verdict} if before is None else set()
    if is_new_alarm:
        reached.add("anomaly")
    is_news = has_turned or reached or before["open"] != episode.stands
    return SavedEpisode(get(database, episode.id) if is_news else None, reached)


def get(database: Database, episode: int) -> Record:
    row = database.execute("SELECT * FROM episodes WHERE id = ?", episode).fetchone()
    if row is None:
        raise labels.no_such(episode)
    return record(row)


def find(
    database: Database, *, monitor: str | None = None, waiting: bool = False, limit: int = 1000
) -> list[Record]:
    """Newest first. `waiting` keeps those with no label, and puts alarms first."""
    wanted = Filter(monitor=monitor, label="none" if waiting else None)
    return search(database, wanted, limit, alarms_first=waiting)


def search(database: Database, wanted: Filter, limit: int, *, alarms_first: bool = False) -> list[Record]:
    """Newest first."""
    condition, values = wanted.sql()
    order = "verdict = 'anomaly' DESC, id DESC" if alarms_first else "id DESC"
    # A filter that few episodes pass would otherwise read every one of the table's wide rows.
    narrow = wanted.verdict or wanted.label or wanted.since or wanted.until
    source = "episodes INDEXED BY episodes_by_monitor" if narrow and wanted.signature is None else "episodes"
    chosen = f"SELECT id FROM {source} WHERE {condition} ORDER BY {order} LIMIT ?"
    rows = database.execute(f"SELECT * FROM episodes WHERE id IN ({chosen}) ORDER BY {order}", *values, limit)
    return [record(row) for row in rows]


def waiting(database: Database) -> dict[str, dict[str, Waiting]]:
    """By monitor and verdict."""
    found: dict[str, dict[str, Waiting]] = {}
    for monitor, verdict, count, oldest, newest in database.execute(WAITING):
        found.setdefault(monitor, {})[verdict] = Waiting(count, int(oldest), int(newest))
    return found


def evidence(database: Database, episode: int) -> Evidence | None:
    row = database.execute("SELECT body FROM evidence WHERE episode = ?", episode).fetchone()
    return None if row is None else unpack(row["body"], Evidence)


def picture_names(database: Database, episode: int) -> list[str]:
    """With "frame-2" before "frame-10"."""
    query = "SELECT name FROM pictures WHERE episode = ? ORDER BY length(name), name"
    return [name for (name,) in database.execute(query, episode)]


def picture(database: Database, episode: int, name: str) -> bytes | None:
    query = "SELECT body FROM pictures WHERE episode = ? AND name = ?"
    row = database.execute(query, episode, name).fetchone()
    return None if row is None else bytes(row["body"])


def original(database: Database, episode: int) -> Frame | None:
    """A camera's worst frame, as it came."""
    query = (
        "SELECT body, started, mode FROM pictures JOIN episodes ON id = episode"
        " WHERE episode = ? AND name = 'original'"
    )
    row = database.execute(query, episode).fetchone()
    return None if row is None else Frame(row["body"], row["started"], mode=row["mode"])


def record(row: sqlite3.Row) -> Record:
    fields = dict(row)
    del fields["changed"], fields["first_labelled"]
    fields.update({name: iso(fields[name]) for name in _TIMES if fields[name] is not None})
    drivers = [_LATER_DRIVER_FIELDS | driver for driver in msgspec.json.decode(fields["drivers"])]
    return fields | {"open": bool(fields["open"]), "late": bool(fields["late"]), "drivers": drivers}


def _changing_fields(episode: Episode) -> dict[str, Any]:
    return {
        "kind": episode.kind,
        "verdict": episode.verdict,
        "started": episode.started,
        "ended": episode.ended,
        "open": episode.stands,
        "steps": episode.steps,
        "summary": episode.summary,
        "peak": episode.peak,
        "review_limit": episode.limits and episode.limits.review,
        "alarm_limit": episode.limits and episode.limits.alarm,
        "model": episode.model,
        "mode": episode.mode,
        "drivers": msgspec.json.encode(episode.drivers).decode(),
        "look": "late: " * episode.late + _signature(episode),
    }


def _announcement_times(episode: Episode, before: sqlite3.Row | None) -> dict[str, int | None]:
    """A time that is stored is never cleared. An episode from an older checkpoint has neither."""

    def known(*times: int | None) -> int | None:
        return next((time for time in times if time is not None), None)

    raised = known(episode.raised, before["raised"] if before else None, episode.started)
    alarmed = known(episode.alarmed, before["alarmed"] if before else None)
    if alarmed is None and episode.verdict == "anomaly":
        alarmed = episode.ended if before else raised
    return {"raised": raised, "alarmed": alarmed}


def _insert(database: Database, monitor: str, episode: Episode, changing: dict[str, Any]) -> int:
    fields = changing | {"monitor": monitor, "part": episode.part, "late": episode.late, "recorded": now()}
    marks = ", ".join("?" * len(fields))
    added = database.execute(f"INSERT INTO episodes ({', '.join(fields)}) VALUES ({marks})", *fields.values())
    assert added.lastrowid is not None
    return added.lastrowid


def _signature(episode: Episode) -> str:
    """`look` in the table and the API. Alike episodes share their leading channels and ways."""
    if episode.kind == "instrument" or not episode.drivers:
        return episode.summary
    ways = ", ".join(map(_way, sorted(leading(episode.drivers), key=lambda driver: driver.channel)))
    if is_fixed_limit(episode.kind, episode.model, episode.peak):
        return f"fixed limit: {ways}"
    return {"change": "lasting change: ", "mode": "unknown conditions: "}.get(episode.kind, "") + ways


def _way(driver: Driver) -> str:
    if driver.actual is None or driver.expected is None or driver.actual == driver.expected:
        return driver.channel
    return f"{driver.channel} {'high' if driver.actual > driver.expected else 'low'}"
