"""Alarms on the fixed limits of `alarm_when`. They are held against the rows as they come, with no model."""

import numpy as np
from msgspec import Struct, field

from offnominal_agent.config import Condition, Monitor
from offnominal_agent.core.episodes.episode import LEAD_STEPS, Driver, Episode, Evidence, rounded
from offnominal_agent.core.episodes.faults import OpenFault, follow_fault, mode_name
from offnominal_agent.core.readings import holds, reading
from offnominal_agent.core.run_lengths import ffill_index, run_length
from offnominal_agent.core.samples import ABSENT, MINUTE, MISSING, Flag, Samples, Times
from offnominal_detectors.contract import Array

CLEARS_AFTER = MINUTE
UNREAD_AFTER = 10 * MINUTE
"""A limit whose channel has had no value for so long is shown as an instrument fault."""
_EVIDENCE_ROWS = 320


class _Watch(Struct):
    """One limit. Its channel's value, and that of the run condition, stand until the next."""

    held: Array = field(default_factory=lambda: np.full(2, MISSING))
    breaches: int = 0
    breached_at: int = 0
    stopped_at: int = 0
    read_at: int | None = None
    alarm: OpenFault | None = None
    unread: OpenFault | None = None
    times: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    values: Array = field(default_factory=lambda: np.zeros(0))
    """The latest rows, for the evidence."""

    def feed(self, monitor: Monitor, limit: Condition, rows: Samples) -> tuple[list[Episode], Array]:
        """Also gives the rows at which the limit is breached."""
        run_when, times = monitor.run_when, rows.times
        sent = np.vstack([self.held, rows.columns((limit.channel,)).repeat(2, axis=1)])
        if run_when:
            sent[1:, 1] = rows.columns((run_when.channel,))[:, 0]
        values, running = np.take_along_axis(sent, ffill_index(sent != ABSENT), axis=0)[1:].T
        self.held = np.array([values[-1], running[-1]])

        is_beyond = holds(limit, values)
        if run_when and limit.operator in ("<", "<="):
            # A pressure or a flow is low at every stop.
            is_off = ~np.isnan(running) & ~holds(run_when, running)
            stopped = _latest(self.stopped_at, is_off, times)
            is_beyond &= ~is_off & (
                times - stopped >= (MINUTE if monitor.settle is None else monitor.settle.micros)
            )
            self.stopped_at = int(stopped[-1])
        breaches = run_length(is_beyond, self.breaches)
        breached = _latest(self.breached_at, is_beyond, times)
        read = _latest(int(times[0]) if self.read_at is None else self.read_at, ~np.isnan(values), times)
        self.breaches, self.breached_at, self.read_at = int(breaches[-1]), int(breached[-1]), int(read[-1])

        active = breaches >= (monitor.delay or 1)
        is_clear = ~is_beyond & ~np.isnan(values) & (np.abs(times - breached) >= CLEARS_AFTER)
        self.alarm, alarms = follow_fault(
            self.alarm, active, is_clear, times, 1, lambda at: _alarm(int(times[at]))
        )
        self.times, self.values = np.concatenate([self.times, times]), np.concatenate([self.values, values])
        for episode in alarms:
            self._describe(episode, monitor, limit, rows.words)
        self.times, self.values = self.times[-LEAD_STEPS:].copy(), self.values[-LEAD_STEPS:].copy()

        def unread(at: int) -> Episode:
            summary = f'{limit.channel} has no value, so the fixed limit "{limit}" cannot be checked'
            started, ended = int(read[at]), int(times[at])
            return Episode(
                kind="instrument", verdict="unknown", started=started, ended=ended, summary=summary
            )

        is_unread = np.isnan(values) & (times - read >= UNREAD_AFTER)
        self.unread, faults = follow_fault(self.unread, is_unread, ~np.isnan(values), times, 1, unread)
        return alarms + faults, active

    def _describe(
        self, episode: Episode, monitor: Monitor, limit: Condition, words: dict[float, str]
    ) -> None:
        bound, unit = reading(limit.value, words=True), monitor.unit_of(limit.channel)
        during = (self.times >= episode.started) & (self.times <= episode.ended) & holds(limit, self.values)
        if limit.operator in ("==", "!="):
            if not episode.drivers:
                value = float(self.values[during][0])
                episode.drivers = [Driver(limit.channel, 1.0)]
                episode.summary = (
                    f"{limit.channel} read {mode_name(value, words)}, which is an alarm ({limit})"
                )
            return
        readings = np.array([*self.values[during], *(each.actual for each in episode.drivers)], float)
        worst = readings[np.abs(readings - bound).argmax()]
        episode.drivers = [driver := Driver(limit.channel, 1.0, rounded(worst), bound, unit)]
        beyond = f"beyond its fixed limit ({limit.operator} {limit.value})"
        episode.summary = f"{limit.channel} read {driver.shown(worst)}, {beyond}"
        old = episode.evidence
        since = old.times[-1] + 1 if old else self.times[max(int(during.argmax()) - LEAD_STEPS, 0)]
        shown = (self.times >= since) & (self.times <= episode.ended)
        times = np.concatenate([old.times if old else self.times[:0], self.times[shown]])[:_EVIDENCE_ROWS]
        actual = np.concatenate([old.actual[:, 0] if old else [], self.values[shown]])[:_EVIDENCE_ROWS, None]
        episode.evidence = Evidence(
            (limit.channel,), times, np.full(len(times), np.nan), actual, actual * np.nan
        )

    @property
    def episodes(self) -> list[Episode]:
        return [each.episode for each in (self.alarm, self.unread) if each]


class FixedLimits(Struct):
    watches: dict[str, _Watch] = {}

    @property
    def open_episodes(self) -> list[Episode]:
        return [episode for watch in self.watches.values() for episode in watch.episodes]

    def keep_only(self, limits: tuple[Condition, ...]) -> list[Episode]:
        """Returns the episodes of limits that are no longer set, closed."""
        gone = [self.watches.pop(key) for key in self.watches.keys() - set(map(str, limits))]
        closed = [episode for watch in gone for episode in watch.episodes]
        for episode in closed:
            episode.open = False
        return closed

    def expire(self) -> None:
        """The limited channels may have changed unheard."""
        for watch in self.watches.values():
            watch.held[0], watch.read_at = MISSING, None

    def feed(self, monitor: Monitor, samples: Samples, steps: Times) -> tuple[list[Episode], Array]:
        """Also says at which of the `steps` a limit was breached."""
        rows = samples.without(int(Flag.HISTORICAL))
        was_breached = any(watch.breaches >= (monitor.delay or 1) for watch in self.watches.values())
        changed: list[Episode] = []
        breached = np.zeros(len(rows), bool)
        for limit in monitor.alarm_when if len(rows) else ():
            episodes, active = self.watches.setdefault(str(limit), _Watch()).feed(monitor, limit, rows)
            changed, breached = changed + episodes, breached | active
        latest_row = np.maximum.accumulate(rows.times).searchsorted(steps, "right")
        return changed, np.concatenate([[was_breached], breached])[latest_row]


def _latest(before: int, mask: Array, times: Times) -> Times:
    """For each row, the time of the last at which the mask was true."""
    latest: Times = np.concatenate([[before], times])[ffill_index(np.concatenate([[True], mask]))][1:]
    return latest


def _alarm(time: int) -> Episode:
    return Episode(verdict="anomaly", started=time, ended=time, alarmed=time)
