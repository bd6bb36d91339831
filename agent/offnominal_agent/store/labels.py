"""What people decide about episodes. Each decision is written to the audit trail, and applied from there."""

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
    """Takes a decision back, but for episodes that have changed again since."""
    with database.writing():
        undoing = database.revision() + 1
        database.execute(
            f"{audit.INSERT} SELECT ?, ?, 'undo', audit.monitor, episode, after, before, ?"
            " FROM audit JOIN episodes ON episodes.id = episode AND episodes.revision = audit.revision"
            " WHERE audit.revision = ?",
            *(now(), who, undoing, revision),
        )
        change = _apply(database, undoing)
        if not change.episodes:
            raise Conflict("there is nothing to undo: those episodes have changed again since")
        return change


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
