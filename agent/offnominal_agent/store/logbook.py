"""What people have recorded of a machine: its repairs, and failures that raised no alarm.

A repair and a baseline are one thing. To record a repair implies a baseline, and to declare a baseline
records a repair.
"""

from typing import Literal, NamedTuple

from offnominal_agent.clock import now
from offnominal_agent.config import Duration, configured_name
from offnominal_agent.core.samples import DAY, MINUTE
from offnominal_agent.core.timestamps import iso, iso_seconds
from offnominal_agent.errors import Conflict, Missing, UserError
from offnominal_agent.store import baselines, history, training_records
from offnominal_agent.store.audit import audit
from offnominal_agent.store.database import Database
from offnominal_agent.store.labels import check_text
from offnominal_agent.store.training_records import Declared

EntryKind = Literal["repair", "missed"]
KINDS: dict[EntryKind, str] = {"repair": "repair", "missed": "missed failure"}
"""Each in a sentence."""
OLDEST_YEARS = 20
LONGEST_BASELINE_DAYS = 366
_CLOCKS_DIFFER = 10 * MINUTE
"""A person's watch may be so far ahead of the source's clock."""
_PLANNED = DAY
"""A baseline may be declared so long before it begins."""


class Entry(NamedTuple):
    id: int
    monitor: str
    kind: EntryKind
    time: int
    """When it happened, by the source's clock."""
    note: str
    who: str

    @property
    def iso_time(self) -> str:
        return iso(self.time)


def entries(database: Database, monitor: str | None = None) -> list[Entry]:
    """Oldest first. `monitor` is one machine's name."""
    own = "TRUE" if monitor is None else "monitor = ?"
    query = f"SELECT {', '.join(Entry._fields)} FROM logbook WHERE {own} ORDER BY time"
    return [Entry(*row) for row in database.execute(query, *filter(None, [monitor]))]


def times(database: Database, monitor: str, kind: EntryKind) -> list[int]:
    return [each.time for each in entries(database, monitor) if each.kind == kind]


def record(database: Database, monitor: str, kind: EntryKind, time: int | None, who: str, note: str) -> Entry:
    """With no `time` it is now, by the source's clock."""
    check_text("note", note)
    with database.writing():
        present = history.source_now(database, monitor)
        time = present if time is None else time
        _check_time(monitor, time, present, _CLOCKS_DIFFER)
        if any(abs(time - each) < MINUTE for each in times(database, monitor, kind)):
            raise Conflict(f"the logbook of {monitor} already has a {KINDS[kind]} at that time")
        entry = _insert(database, monitor, kind, time, who, note)
        audit(database, who, kind, monitor, after={"at": time, "note": note})
        if kind == "repair":
            baselines.add_repair(database, monitor, time, who, note)
    return entry


def retract(database: Database, number: int, who: str) -> Entry:
    with database.writing():
        query = f"SELECT {', '.join(Entry._fields)} FROM logbook WHERE id = ?"
        if (row := database.execute(query, number).fetchone()) is None:
            raise Missing(f"the logbook has no entry {number}. It may have been retracted already.")
        entry = Entry(*row)
        _remove(database, entry, who)
        if entry.kind == "repair":
            baselines.remove_repair(database, entry.monitor, entry.time, who)
    return entry


def declare_baseline(
    database: Database, name: str, since: int | None, length: Duration, who: str, note: str
) -> dict[str, Declared]:
    """By machine: a monitor stands for its assets. With no `since`, a period begins with the next sample."""
    check_text("note", note)
    if not 0 < length.micros <= LONGEST_BASELINE_DAYS * DAY:
        raise UserError(f"a baseline must last some time, and at most {LONGEST_BASELINE_DAYS} days")
    declared, at = {}, now()
    with database.writing():
        assets = [each for each in history.monitors(database) if configured_name(each) == name]
        for monitor in assets or [name]:
            latest = history.last_recorded(database, monitor)
            if latest is None:
                raise UserError(f"{monitor} has recorded nothing, so it has no readings to take as normal")
            first = latest + 1 if since is None else since
            _check_time(monitor, first, history.source_now(database, monitor), _PLANNED)
            declared[monitor] = Declared(at=at, since=first, until=first + length.micros, who=who, note=note)
            _declare(database, monitor, declared[monitor])
    return declared


def withdraw_baseline(database: Database, name: str, who: str) -> dict[str, Declared]:
    """The latest, with its repair. For a monitor with assets, the latest that any of them has."""
    with database.writing():
        every = training_records.read_all(database, Declared)
        own = {
            monitor: each for monitor, each in every.items() if name in (monitor, configured_name(monitor))
        }
        if not own:
            raise Missing(f"{name} has no baseline to withdraw")
        newest = max(each.at for each in own.values())
        withdrawn = {monitor: each for monitor, each in own.items() if each.at == newest}
        for monitor, baseline in withdrawn.items():
            for entry in entries(database, monitor):
                if (entry.kind, entry.time) == ("repair", baseline.since):
                    _remove(database, entry, who)
            audit(database, who, "withdraw_baseline", monitor, before=baseline)
            baselines.remove_repair(database, monitor, baseline.since, who)
    return withdrawn


def _declare(database: Database, monitor: str, baseline: Declared) -> None:
    standing = training_records.baselines(database, monitor)
    audit(database, baseline.who, "baseline", monitor, before=standing.latest, after=baseline)
    training_records.set_baselines(database, monitor, standing.then(baseline))
    if baseline.since not in times(database, monitor, "repair"):
        _insert(database, monitor, "repair", baseline.since, baseline.who, baseline.note)


def _check_time(monitor: str, time: int, present: int, ahead: int) -> None:
    clock = f"The clock of {monitor} now reads {iso_seconds(present)}."
    if time > present + ahead:
        raise UserError(f"that time is in the future. {clock}")
    if time < present - OLDEST_YEARS * 365 * DAY:
        raise UserError(f"that time is more than {OLDEST_YEARS} years ago. {clock}")


def _insert(database: Database, monitor: str, kind: EntryKind, time: int, who: str, note: str) -> Entry:
    query = "INSERT INTO logbook VALUES (NULL, ?, ?, ?, ?, ?, ?)"
    number = database.execute(query, monitor, kind, time, note, who, now()).lastrowid
    assert number is not None
    return Entry(number, monitor, kind, time, note, who)


def _remove(database: Database, entry: Entry, who: str) -> None:
    database.execute("DELETE FROM logbook WHERE id = ?", entry.id)
    retracted = {"kind": entry.kind, "at": entry.time, "note": entry.note}
    audit(database, who, "retract", entry.monitor, after=retracted)
