"""A period in figures, for a manager. docs/health.md defines each."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from offnominal_agent.config import Config, configured_name
from offnominal_agent.core.model import FOREVER
from offnominal_agent.core.samples import DAY, HOUR, SECOND
from offnominal_agent.core.timestamps import iso
from offnominal_agent.errors import UserError
from offnominal_agent.queries.attention import REMEMBERED
from offnominal_agent.store import checkpoints, episodes, logbook, past_episodes, summaries
from offnominal_agent.store.database import Database
from offnominal_agent.store.logbook import Entry
from offnominal_agent.store.past_episodes import Alarms
from offnominal_agent.store.summaries import Cover
from offnominal_agent.text import listed
from offnominal_detectors.contract import Array

USUAL_PERIOD = 30 * DAY
MOST_LISTED = 100
_SAME_FAULT = HOUR
_WRONG_CLOCK = 2 * DAY
_NONE_CAUGHT = np.zeros((0, 3), np.int64)


class Fault(Struct, frozen=True):
    monitor: str
    caught: bool
    time: str
    """When it was first raised, or when a missed one happened."""
    what: str
    episode: int | None = None
    warning_seconds: float | None = None
    """From then to the repair, if one is recorded."""


class Figures(Struct, frozen=True, kw_only=True):
    name: str
    watched_seconds: float
    off_seconds: float
    unwatched_seconds: float
    caught: int
    missed: int
    warning_seconds: float | None
    alarms: int
    false_alarms: int
    sensor_alarms: int
    unlabelled_alarms: int
    acknowledge_seconds: float | None
    unacknowledged: int

    @property
    def watched_share(self) -> float | None:
        """Of the time for which the machine was not known to be off."""
        running = self.watched_seconds + self.unwatched_seconds
        return self.watched_seconds / running if running else None


class Report(Struct, frozen=True):
    since: str
    until: str
    total: Figures
    machines: list[Figures]
    """Those with the most to tell come first."""
    faults: list[Fault]
    """Up to MOST_LISTED: missed ones first, and then the latest."""
    notes: list[str]


class _Machine(NamedTuple):
    """What is on record of one machine."""

    seconds: tuple[float, float, float]
    caught: Array
    """For each fault: its first episode, when that was raised, and the time to the repair, or -1."""
    missed: list[Entry]
    alarms: Alarms


def report(
    config: Config, database: Database, since: int, until: int, now: int, only: str | None = None
) -> Report:
    """`only` is a monitor, which stands for its assets too, or an asset."""
    if since >= until:
        raise UserError("the report's period ends before it begins.")
    covers = summaries.covers(database, since // DAY, (until - 1) // DAY)
    alarms = past_episodes.alarms(database, since, until)
    repairs: defaultdict[str, list[int]] = defaultdict(list)
    missed: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in logbook.entries(database):
        if entry.kind == "repair":
            repairs[entry.monitor].append(entry.time)
        elif since <= entry.time < until:
            missed[entry.monitor].append(entry)
    caught = {name: _caught(own, repairs[name]) for name, own in past_episodes.faults(database, since, until)}
    in_service = checkpoints.every_name(database) | config.monitors.keys()
    # One that has left is told of only while it has something to tell.
    names = {name for name, own in covers.items() if own.watched or name in in_service}
    names |= {*alarms, *caught, *missed}
    names |= config.monitors.keys() - set(map(configured_name, names))
    behind = {name: lag for name, own in covers.items() if (lag := _lag(own)) > _WRONG_CLOCK}
    # One that was never scored counts from when the first was.
    site = (own.began + behind.get(name, 0) for name, own in covers.items())
    unseen = Cover(min(site, default=now), 0, now, 0, 0)

    def seconds(name: str) -> tuple[float, float, float]:
        cover = covers.get(name, unseen)
        end = now if name in in_service else cover.recorded
        return _seconds(cover, since, until, end - behind.get(name, 0))

    machines = {
        name: _Machine(
            seconds(name),
            caught.get(name, _NONE_CAUGHT),
            missed[name],
            alarms.get(name, Alarms()),
        )
        for name in sorted(names)
        if only in (None, name, configured_name(name))
    }
    rows = [_figures(name, [each]) for name, each in machines.items()]
    rows.sort(key=lambda row: (-row.missed, -row.caught, -row.false_alarms, row.watched_share or 0))
    total = _figures(only or "All machines", list(machines.values()))
    notes = []
    if wrong := [name for name in machines if name in behind]:
        notes.append(
            f"The data of {listed(wrong, 3)} is dated days or more ago, and counts under those dates."
        )
    return Report(iso(since), iso(until), total, rows, _listed(database, machines), notes)


def _lag(cover: Cover) -> int:
    """The least by which the source's clock was behind this box's, when it was last scored."""
    return cover.recorded - (cover.last_day + 1) * DAY


def _seconds(cover: Cover, since: int, until: int, now: int) -> tuple[float, float, float]:
    """Watched, off and unwatched, from the machine's first step. Their shares are known for whole days."""
    span, days = (
        max(min(end, now) - max(start, cover.began), 0) / SECOND
        for start, end in ((since, until), (since // DAY * DAY, -(-until // DAY) * DAY))
    )
    share = span / max(days, cover.watched + cover.resting, 1e-9)
    return share * cover.watched, share * cover.resting, span - share * (cover.watched + cover.resting)


def _figures(name: str, machines: Sequence[_Machine]) -> Figures:
    watched, off, unwatched = (sum(each.seconds[at] for each in machines) for at in range(3))
    warnings = [time for each in machines for time in each.caught[:, 2].tolist() if time >= 0]
    waits = [wait for each in machines for wait in each.alarms.waits if wait is not None]
    alarms = sum(each.alarms.total for each in machines)
    return Figures(
        name=name,
        watched_seconds=watched,
        off_seconds=off,
        unwatched_seconds=unwatched,
        caught=sum(len(each.caught) for each in machines),
        missed=sum(len(each.missed) for each in machines),
        warning_seconds=median(warnings) / SECOND if warnings else None,
        alarms=alarms,
        false_alarms=sum(each.alarms.normal for each in machines),
        sensor_alarms=sum(each.alarms.sensor for each in machines),
        unlabelled_alarms=sum(each.alarms.unlabelled for each in machines),
        acknowledge_seconds=median(waits) / SECOND if waits else None,
        unacknowledged=alarms - len(waits),
    )


def _caught(faults: Array, repairs: list[int]) -> Array:
    """Episodes that follow closely, or lead to one repair, are one fault, unless their kinds differ.

    Each faulty part is its own.
    """
    ids, started, ended, raised, is_part, kinds = faults.T
    times = np.array([*repairs, FOREVER])
    repair = times[times.searchsorted(raised)]
    is_repaired = repair <= ended + REMEMBERED
    follows = started[1:] <= np.maximum.accumulate(ended)[:-1] + _SAME_FAULT
    shares_repair = is_repaired[1:] & is_repaired[:-1] & (repair[1:] == repair[:-1])
    is_new = np.append(True, ~((follows & (is_part[1:] == 0)) | shares_repair))
    if kinds.min() != kinds.max():
        is_new[_further_kinds(np.cumsum(is_new), kinds)] = True
    caught: Array = np.column_stack([ids, raised, np.where(is_repaired, repair - raised, -1)])[is_new]
    return caught


def _further_kinds(groups: Array, kinds: Array) -> Array:
    """Where each kind but the first comes up in its group."""
    named = np.flatnonzero(kinds)
    firsts = np.sort(named[np.unique((groups * (kinds.max() + 1) + kinds)[named], return_index=True)[1]])
    further: Array = firsts[1:][np.diff(groups[firsts]) == 0]
    return further


def _listed(database: Database, machines: dict[str, _Machine]) -> list[Fault]:
    missed = sorted(
        (entry for each in machines.values() for entry in each.missed), key=lambda each: -each.time
    )
    shown = [Fault(each.monitor, False, iso(each.time), each.note) for each in missed[:MOST_LISTED]]
    caught = np.concatenate([_NONE_CAUGHT, *(each.caught for each in machines.values())])
    for number, raised, warning in caught[np.argsort(-caught[:, 1])[: MOST_LISTED - len(shown)]].tolist():
        record = episodes.get(database, number)
        what, seconds = record["fault_kind"] or record["summary"], warning / SECOND if warning >= 0 else None
        shown.append(Fault(record["monitor"], True, iso(raised), what, number, seconds))
    return shown
