"""A period in figures, for a manager. docs/health.md defines each."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import median

from msgspec import Struct

from offnominal_agent.config import Config, configured_name
from offnominal_agent.core.samples import DAY, SECOND
from offnominal_agent.core.timestamps import iso
from offnominal_agent.errors import UserError
from offnominal_agent.queries.attention import REMEMBERED
from offnominal_agent.store import logbook, past_episodes, summaries
from offnominal_agent.store.database import Database
from offnominal_agent.store.logbook import Entry
from offnominal_agent.store.past_episodes import AlarmCounts, PastEpisode
from offnominal_agent.store.summaries import Cover

USUAL_PERIOD = 30 * DAY
_SAME_FAULT = DAY // 24
"""Faults with no repair after them count as one if the next begins so soon."""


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
    """Missed ones first, and then the latest."""


class _Machine(Struct):
    """What is on record of one machine, or of all."""

    covers: list[tuple[float, float, float]]
    faults: list[Fault]
    alarms: list[AlarmCounts]
    waits: list[int | None]


def report(
    config: Config, database: Database, since: int, until: int, now: int, only: str | None = None
) -> Report:
    """`only` is a monitor, which stands for its assets too, or an asset."""
    if since >= until:
        raise UserError("the report's period ends before it begins.")
    covers = summaries.covers(database, since // DAY, (until - 1) // DAY)
    entries = logbook.entries(database)
    counts, waits = past_episodes.alarms(database, since, until)
    faults: dict[str, list[Fault]] = {}
    for fault in _faults(past_episodes.faults(database, since, until), entries, since, until):
        faults.setdefault(fault.monitor, []).append(fault)
    # One that has left the config is told of only while it has something to tell.
    active = {
        name for name, cover in covers.items() if cover.watched or configured_name(name) in config.monitors
    }
    names = {*active, *counts, *faults}
    names |= config.monitors.keys() - set(map(configured_name, names))
    machines = {
        name: _Machine(
            [_seconds(covers.get(name), since, until, now)],
            faults.get(name, []),
            [counts.get(name, AlarmCounts())],
            waits.get(name, []),
        )
        for name in sorted(names)
        if only in (None, name, configured_name(name))
    }
    every = _Machine([], [], [], [])
    for each in machines.values():
        every.covers += each.covers
        every.faults += each.faults
        every.alarms += each.alarms
        every.waits += each.waits
    rows = [_figures(name, each) for name, each in machines.items()]
    rows.sort(key=lambda row: (-row.missed, -row.caught, -row.false_alarms, row.watched_share or 0))
    listed = sorted(every.faults, key=lambda fault: (not fault.caught, fault.time), reverse=True)
    return Report(iso(since), iso(until), _figures(only or "All machines", every), rows, listed)


def _seconds(cover: Cover | None, since: int, until: int, now: int) -> tuple[float, float, float]:
    """Watched, off and unwatched, from the machine's first step. Their shares are known for whole days."""
    if cover is None:
        return 0, 0, max(min(until, now) - since, 0) / SECOND
    span, days = (
        max(min(end, now) - max(start, cover.began), 0) / SECOND
        for start, end in ((since, until), (since // DAY * DAY, -(-until // DAY) * DAY))
    )
    share = span / max(days, cover.watched + cover.resting, 1e-9)
    return share * cover.watched, share * cover.resting, span - share * (cover.watched + cover.resting)


def _figures(name: str, own: _Machine) -> Figures:
    watched, off, unwatched = (sum(each[at] for each in own.covers) for at in range(3))
    alarms = AlarmCounts(*map(sum, zip(*own.alarms, strict=True)))
    warnings = [fault.warning_seconds for fault in own.faults if fault.warning_seconds is not None]
    waits = [wait / SECOND for wait in own.waits if wait is not None]
    return Figures(
        name=name,
        watched_seconds=watched,
        off_seconds=off,
        unwatched_seconds=unwatched,
        caught=(caught := sum(fault.caught for fault in own.faults)),
        missed=len(own.faults) - caught,
        warning_seconds=median(warnings) if warnings else None,
        alarms=sum(alarms),
        false_alarms=alarms.normal,
        sensor_alarms=alarms.sensor,
        unlabelled_alarms=alarms.unlabelled,
        acknowledge_seconds=median(waits) if waits else None,
        unacknowledged=len(own.waits) - len(waits),
    )


def _faults(
    episodes: Sequence[PastEpisode], entries: Sequence[Entry], since: int, until: int
) -> Iterator[Fault]:
    repairs: dict[str, list[int]] = {}
    for entry in entries:
        if entry.kind == "repair":
            repairs.setdefault(entry.monitor, []).append(entry.time)
        elif since <= entry.time < until:
            yield Fault(entry.monitor, caught=False, time=iso(entry.time), what=entry.note)
    for monitor, own in groupby(episodes, lambda each: each.monitor):
        last_repair, reach = None, None
        for each in own:
            raised = each.raised or each.started
            after = (time for time in repairs.get(monitor, ()) if raised <= time <= each.ended + REMEMBERED)
            repair = next(after, None)
            follows_on = reach is not None and not each.part and each.started <= reach + _SAME_FAULT
            if not (follows_on or (repair is not None and repair == last_repair)):
                warning = None if repair is None else (repair - raised) / SECOND
                yield Fault(monitor, True, iso(raised), each.fault_kind or each.summary, each.id, warning)
            last_repair, reach = repair, max(each.ended, reach or each.ended)
