"""What people decide about episodes, and the trail of who decided it."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec

from offnominal_agent.clock import now
from offnominal_agent.core.timestamps import iso
from offnominal_agent.errors import UserError
from offnominal_agent.store.database import Database

LABELS = ("normal", "fault", "sensor")
FaultKind = Annotated[str, msgspec.Meta(max_length=200, pattern=r"^[^\x00]*$")]
Note = Annotated[str, msgspec.Meta(max_length=10_000, pattern=r"^[^\x00]*$")]
_COLUMNS = ("label", "fault_kind", "note", "labelled_by", "labelled_at")
_AS_JSON = "json_object(" + ", ".join(f"'{column}', {column}" for column in _COLUMNS) + ")"
_AUDIT = "INSERT INTO audit (at, who, action, monitor, episode, before, after, revision)"


class Missing(UserError):
    """What was asked for does not exist."""


class Conflict(UserError):
    """Things are no longer as the person saw them."""


class Label(msgspec.Struct, frozen=True):
    label: Literal["normal", "fault", "sensor"] | None
    fault_kind: FaultKind | None = None
    note: Note | None = None


class Change(msgspec.Struct, frozen=True):
    """One decision. Its revision names it, for undoing it."""

    revision: int
    episodes: int


def no_such(episode: int) -> Missing:
    return Missing(f"there is no episode {episode}. See them with: offnominal review list")


def label(database: Database, episodes: Sequence[int], decision: Label, who: str) -> None:
    """Labels all of the episodes, or none, whatever labels they have."""
    with database.writing():
        for episode in episodes:
            write(database, episode, decision, who, "label")


def label_as_seen(database: Database, episode: int, decision: Label, who: str, seen: int | None) -> Change:
    """Refused if the episode has changed since revision `seen`, or, with none given, if it has a label."""
    with database.writing():
        query = "SELECT revision, verdict, label, labelled_by FROM episodes WHERE id = ?"
        row = database.execute(query, episode).fetchone()
        if row is None:
            raise no_such(episode)
        if row["label"] and (seen is None or row["revision"] > seen):
            raise Conflict(
                f"{row['labelled_by']} has labelled episode {episode} {row['label']}."
                f" Look at it again (revision {row['revision']}) before you change that."
            )
        if seen is not None and row["revision"] > seen:
            raise Conflict(f"episode {episode} has changed since you saw it. Look at it again.")
        return write(database, episode, decision, who, "label")


def write(database: Database, episode: int, decision: Label, who: str, action: str) -> Change:
    """Call it inside a transaction."""
    change = write_where(database, "id = ?", [episode], decision, who, action)
    if not change.episodes:
        raise no_such(episode)
    return change


def write_where(
    database: Database, condition: str, values: Sequence[object], decision: Label, who: str, action: str
) -> Change:
    """Labels the episodes that meet an SQL condition, as one decision. Call it inside a transaction."""
    revision, at = database.revision() + 1, now()
    kind = decision.fault_kind if decision.label != "normal" else None
    new = (decision.label, kind, decision.note, who, at) if decision.label else (None,) * len(_COLUMNS)
    after = msgspec.json.encode(dict(zip(_COLUMNS, new, strict=True))).decode()
    database.execute(
        f"{_AUDIT} SELECT ?, ?, ?, monitor, id, {_AS_JSON}, ?, ? FROM episodes WHERE {condition}",
        *(at, who, action, after, revision, *values),
    )
    return _apply(database, revision)


def undo(database: Database, revision: int, who: str) -> Change:
    """Takes a decision back, but for episodes that have changed again since."""
    with database.writing():
        undoing = database.revision() + 1
        database.execute(
            f"{_AUDIT} SELECT ?, ?, 'undo', audit.monitor, episode, after, before, ?"
            " FROM audit JOIN episodes ON episodes.id = episode AND episodes.revision = audit.revision"
            " WHERE audit.revision = ?",
            *(now(), who, undoing, revision),
        )
        change = _apply(database, undoing)
        if not change.episodes:
            raise Conflict("there is nothing to undo: those episodes have changed again since")
        return change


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
        f"{_AUDIT} VALUES (?, ?, ?, ?, ?, ?, ?, NULL)", now(), who, action, monitor, episode, *change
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


def fault_kinds(database: Database) -> list[str]:
    """Those that people have used, to be offered again."""
    query = "SELECT DISTINCT fault_kind FROM episodes WHERE fault_kind IS NOT NULL LIMIT 200"
    return [kind for (kind,) in database.execute(query)]


def _apply(database: Database, revision: int) -> Change:
    """Makes the episodes read as the trail of this revision says that they do."""
    settings = ", ".join(f"{column} = json_extract(after, '$.{column}')" for column in _COLUMNS)
    changed = database.execute(
        f"UPDATE episodes SET {settings}, revision = ?1, changed = ?1"
        " FROM audit WHERE audit.revision = ?1 AND episodes.id = episode",
        revision,
    )
    return Change(revision, changed.rowcount)


def _side(written: str) -> Any:
    side = msgspec.json.decode(written)
    times = ("at", "since", "until", "labelled_at") if isinstance(side, dict) else ()
    return side | {key: iso(side[key]) for key in times if side.get(key)} if times else side
