"""Episodes in brief, for what looks back over weeks: the ranking, a machine's plots, and the report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from offnominal_agent.core.episodes.episode import Driver
from offnominal_agent.store.database import Database
from offnominal_detectors.contract import Array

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
    written_drivers: str

    @property
    def drivers(self) -> list[Driver]:
        return _DRIVERS.decode(self.written_drivers)


class Alarms(NamedTuple):
    total: int = 0
    normal: int = 0
    sensor: int = 0
    unlabelled: int = 0
    waits: Sequence[int | None] = ()
    """For each, until it was acknowledged or labelled, or None."""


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


def faults(database: Database, since: int, until: int) -> Iterator[tuple[str, Array]]:
    """For each monitor, those that people have labelled so, in order of start.

    The columns are the id, the start, the end, when it was raised, whether it is of a part, and a number
    for its kind of fault, which is 0 for none.
    """
    columns = ", ".join(
        f"json_group_array({each})" for each in ("id", "started", "ended", "raised", "part IS NOT NULL")
    )
    query = (
        f"SELECT monitor, json_group_array(fault_kind), {columns} FROM episodes INDEXED BY episodes_of_faults"
        " WHERE label = 'fault' AND raised >= ? AND raised < ? GROUP BY monitor"
    )
    for monitor, written_kinds, *written in database.execute(query, since, until):
        kinds = msgspec.json.decode(written_kinds.lower())
        numbers = {kind: at if kind else 0 for at, kind in enumerate(set(kinds), 1)}
        table = np.array([*map(msgspec.json.decode, written), [*map(numbers.get, kinds)]], np.int64).T
        yield monitor, table[np.argsort(table[:, 1], kind="stable")]


def alarms(database: Database, since: int, until: int) -> dict[str, Alarms]:
    """By monitor."""
    answered = "min(coalesce(acknowledged_at, first_labelled), coalesce(first_labelled, acknowledged_at))"
    query = (
        "SELECT monitor, count(*), total(label = 'normal'), total(label = 'sensor'), total(label IS NULL),"
        f" json_group_array(max({answered} - coalesce(alarm_recorded, recorded), 0))"
        " FROM episodes INDEXED BY episodes_alarmed WHERE alarmed >= ? AND alarmed < ? GROUP BY monitor"
    )
    return {
        monitor: Alarms(count, int(normal), int(sensor), int(waiting), msgspec.json.decode(waits))
        for monitor, count, normal, sensor, waiting, waits in database.execute(query, since, until)
    }


def touched(database: Database, after: int | None) -> tuple[int, set[str]]:
    """The latest entry of the audit trail, and the monitors that were acted on since an earlier one."""
    [latest_entry] = database.execute("SELECT coalesce(max(id), 0) FROM audit").fetchone()
    if after is None or after == latest_entry:
        return latest_entry, set()
    return latest_entry, {
        name for (name,) in database.execute("SELECT monitor FROM audit WHERE id > ?", after)
    }
