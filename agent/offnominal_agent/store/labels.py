"""What people decide about episodes. Each decision is written to the audit trail, and applied from there."""

import sqlite3
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

import msgspec

from offnominal_agent.clock import now
from offnominal_agent.errors import Conflict, Missing, UserError
from offnominal_agent.store import audit
from offnominal_agent.store.database import Database

FaultKind = Annotated[str, msgspec.Meta(max_length=200, pattern=r"^[^\x00]*$")]
Note = Annotated[str, msgspec.Meta(max_length=10_000, pattern=r"^[^\x00]*$")]
_COLUMNS = ("label", "fault_kind", "note", "labelled_by", "labelled_at")
_STANDING = "id, revision, verdict, label, fault_kind, labelled_by"
_AS_JSON = "json_object(" + ", ".join(f"'{column}', {column}" for column in _COLUMNS) + ")"


class Label(msgspec.Struct, frozen=True):
    label: Literal["normal", "fault", "sensor"] | None
    fault_kind: FaultKind | None = None
    note: Note | None = None


class Change(msgspec.Struct, frozen=True):
    """One decision. Its revision names it, for undoing it."""

    revision: int
    episodes: int


def check_text(name: str, text: str | None, kind: Any = Note) -> None:
    """What a person has typed, by the limits that the API states."""
    try:
        msgspec.convert(text or "", kind)
    except msgspec.ValidationError:
        most = get_args(kind)[1].max_length
        raise UserError(f"the {name} can have up to {most:,} characters, and no null character") from None


def no_such(episode: int) -> Missing:
    return Missing(f"there is no episode {episode}. See them with: offnominal review list")


def label_as_seen(database: Database, episode: int, decision: Label, who: str, seen: int | None) -> Change:
    with database.writing():
        require_as_seen(database, episode, seen)
        return write(database, episode, decision, who, "label")


def require_as_seen(database: Database, episode: int, seen: int | None) -> None:
    """Refuses an episode that has changed since revision `seen`, or, with none given, that has a label."""
    row = database.execute(f"SELECT {_STANDING} FROM episodes WHERE id = ?", episode).fetchone()
    if row is None:
        raise no_such(episode)
    if row["label"] if seen is None else row["revision"] > seen:
        raise Conflict(f"{what_changed(row)}. Look at it again before you label it.")


def what_changed(episode: sqlite3.Row) -> str:
    """How an episode stands, for someone who saw it otherwise."""
    if episode["label"]:
        kind = f" ({episode['fault_kind']})" if episode["fault_kind"] else ""
        return f"{episode['labelled_by']} has labelled episode {episode['id']} {episode['label']}{kind}"
    is_alarm = episode["verdict"] == "anomaly"
    return f"episode {episode['id']} has changed since you saw it{', and is an alarm now' * is_alarm}"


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
    check_text("note", decision.note)
    check_text("kind", decision.fault_kind, FaultKind)
    revision, at = database.revision() + 1, now()
    kind = decision.fault_kind if decision.label != "normal" else None
    new = (decision.label, kind, decision.note, who, at) if decision.label else (None,) * len(_COLUMNS)
    after = msgspec.json.encode(dict(zip(_COLUMNS, new, strict=True))).decode()
    database.execute(
        f"{audit.INSERT} SELECT ?, ?, ?, monitor, id, {_AS_JSON}, ?, ? FROM episodes WHERE {condition}",
        *(at, who, action, after, revision, *values),
    )
    return _apply(database, revision)


def undo(database: Database, revision: int, who: str) -> Change:
    """Takes a decision back, but for episodes that have changed again since.

    A later decision that has itself been undone is no such change.
    """
    same = " AND ".join(f"{column} IS json_extract(audit.after, '$.{column}')" for column in _COLUMNS)
    is_restored = (
        f"{same} AND EXISTS (SELECT 1 FROM audit AS latest INDEXED BY audit_by_episode WHERE"
        " latest.episode = episodes.id AND latest.revision = episodes.revision AND latest.action = 'undo')"
    )
    with database.writing():
        undoing = database.revision() + 1
        database.execute(
            f"{audit.INSERT} SELECT ?, ?, 'undo', audit.monitor, episode, after, before, ?"
            " FROM audit JOIN episodes ON episodes.id = episode"
            f" WHERE audit.revision = ? AND (episodes.revision = audit.revision OR {is_restored})",
            *(now(), who, undoing, revision),
        )
        change = _apply(database, undoing)
        if not change.episodes:
            raise Conflict(f"there is nothing to undo: {_since(database, revision)}.")
        return change


def _since(database: Database, revision: int) -> str:
    """What has become of a decision that cannot be undone."""
    query = "SELECT episode FROM audit WHERE revision = ? ORDER BY episode DESC LIMIT 1"
    row = database.execute(f"SELECT {_STANDING} FROM episodes WHERE id = ({query})", revision).fetchone()
    if row is None:
        return "there is no such decision"
    if not row["label"]:
        return f"episode {row['id']} is back in the queue already"
    return f"it has changed again since. As it stands, {what_changed(row)}"


def fault_kinds(database: Database) -> list[str]:
    """Those that people have used, to be offered again."""
    query = "SELECT DISTINCT fault_kind FROM episodes WHERE fault_kind IS NOT NULL LIMIT 200"
    return [kind for (kind,) in database.execute(query)]


def _apply(database: Database, revision: int) -> Change:
    """Makes the episodes read as the trail of this revision says that they do."""
    settings = ", ".join(f"{column} = json_extract(after, '$.{column}')" for column in _COLUMNS)
    at = "json_extract(after, '$.labelled_at')"
    first = f"min(coalesce(first_labelled, {at}), {at})"
    changed = database.execute(
        f"UPDATE episodes SET {settings}, first_labelled = {first}, revision = ?1, changed = ?1"
        " FROM audit WHERE audit.revision = ?1 AND episodes.id = episode",
        revision,
    )
    return Change(revision, changed.rowcount)
