"""Episodes in brief, for what looks back over weeks: the ranking, a machine's plots, and the report."""

from typing import NamedTuple

import msgspec

from offnominal_agent.core.episodes.episode import Driver
from offnominal_agent.store.database import Database

_DRIVERS = msgspec.json.Decoder(list[Driver])


class PastEpisode(NamedTuple):
    id: int
    monitor: str
    kind: str
    verdict: str
    started: int
    ended: int
    raised: int | None
    alarmed: int | None
    open: bool
    label: str | None
    fault_kind: str | None
    summary: str
    part: str | None
    written_drivers: str

    @property
    def drivers(self) -> list[Driver]:
        return _DRIVERS.decode(self.written_drivers)


class AlarmCounts(NamedTuple):
    """By label."""

    fault: int = 0
    normal: int = 0
    sensor: int = 0
    unlabelled: int = 0


_SELECT = f"SELECT {', '.join(PastEpisode._fields[:-1])}, drivers FROM episodes"


def latest(
    database: Database, monitor: str, since: int, most: int, *, only_faults: bool = False
) -> list[PastEpisode]:
    """Those that are open, and up to `most` that have ended since then. Oldest first."""
    wanted = "AND label = 'fault'" if only_faults else ""
    newest = f"SELECT id FROM episodes WHERE monitor = ?1 {wanted} ORDER BY started DESC LIMIT ?3"
    standing = "SELECT id FROM episodes INDEXED BY episodes_open WHERE monitor = ?1 AND open"
    query = f"{_SELECT} WHERE id IN ({newest}) AND ended >= ?2 UNION {_SELECT} WHERE id IN ({standing})"
    return [PastEpisode(*row) for row in database.execute(f"{query} ORDER BY started", monitor, since, most)]


def faults(database: Database, since: int, until: int) -> list[PastEpisode]:
    """Those that people have labelled so, by monitor and then by start."""
    query = f"{_SELECT} INDEXED BY episodes_labelled WHERE label = 'fault' AND raised >= ? AND raised < ?"
    return [PastEpisode(*row) for row in database.execute(f"{query} ORDER BY monitor, started", since, until)]


def alarms(
    database: Database, since: int, until: int
) -> tuple[dict[str, AlarmCounts], dict[str, list[int | None]]]:
    """By monitor: its alarms, and how long each waited until it was acknowledged or labelled, or None."""
    answered = "min(coalesce(acknowledged_at, labelled_at), coalesce(labelled_at, acknowledged_at))"
    query = (
        f"SELECT monitor, label, max({answered} - coalesce(alarm_recorded, recorded), 0) FROM episodes"
        " WHERE alarmed >= ? AND alarmed < ?"
    )
    labels: dict[str, list[str | None]] = {}
    waits: dict[str, list[int | None]] = {}
    for monitor, label, wait in database.execute(query, since, until):
        labels.setdefault(monitor, []).append(label)
        waits.setdefault(monitor, []).append(wait)
    counts = {
        monitor: AlarmCounts(*map(own.count, ("fault", "normal", "sensor", None)))
        for monitor, own in labels.items()
    }
    return counts, waits


def touched(database: Database, after: int | None) -> tuple[int, set[str]]:
    """The latest entry of the audit trail, and the monitors that were acted on since an earlier one."""
    [latest_entry] = database.execute("SELECT coalesce(max(id), 0) FROM audit").fetchone()
    if after is None or after == latest_entry:
        return latest_entry, set()
    return latest_entry, {
        name for (name,) in database.execute("SELECT monitor FROM audit WHERE id > ?", after)
    }
