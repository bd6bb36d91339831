"""Tells receivers of a monitor that has stopped watching, and that it watches again.

Time counts against a monitor from when it last gave verdicts or saw its machine off. It counts in full while
something is wrong, more slowly in a state that tends to pass by itself, and not at all while the agent has
only just begun to listen. A state that keeps changing therefore adds up, and a restart does not.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from offnominal_agent.clock import now
from offnominal_agent.config import Config, Receiver
from offnominal_agent.core.samples import HOUR, SECOND
from offnominal_agent.queries.broker_status import not_connected
from offnominal_agent.queries.status import WATCHING, AgentStatus, MonitorStatus
from offnominal_agent.store import notifications, shelving
from offnominal_agent.store.database import Database
from offnominal_agent.store.notifications import NO_EPISODE, Notified, QueuedEvent

_WEIGHTS = {"bad_input": 0.2, "unknown_mode": 0.2, "unknown_conditions": 0.2, "warming_up": 0, "settling": 0}
_LONGEST_SECONDS = 86_400
"""No state passes for longer."""
_LONGEST_SHUTDOWN = 96 * HOUR
"""A machine that was seen to stop may be switched off with its sensors, as over a long weekend."""
_STEADY_SHARE = 0.25
"""Of `stopped_after`, for which it must watch before that is said."""
_LONGEST_TURN_SECONDS = 10
"""A longer one shows that the box stood still."""


@dataclass(slots=True)
class _Record:
    """Spans are in seconds."""

    weighted: float = 0.0
    unwatched: float = 0.0
    watched: float = 0.0
    has_watched: bool = False


class OutageWatch:
    def __init__(self, config: Config, is_mine: Callable[[str], bool]) -> None:
        self._config, self._is_mine = config, is_mine
        self._records: dict[str, _Record] = {}
        self._connected_for = 0.0

    def advance(self, database: Database, agent: AgentStatus, seconds: float) -> None:
        """`seconds` have passed since the last call."""
        problems = {agent.broker.problem, *(each.problem for each in agent.processes.values())}
        if problems & {"starting", "stopping"} or agent.broker.problem == "connecting":
            return
        seconds = min(seconds, _LONGEST_TURN_SECONDS)
        self._connected_for = self._connected_for + seconds if agent.broker.connected else 0
        self._records = {each.name: self._counted(each, agent, seconds) for each in agent.monitors}
        outages = notifications.outages(database)
        changes = list(self._changes(agent, outages, shelving.shelved(database)))
        is_complete = all(each.reported for each in agent.monitors)
        gone = [
            told
            for told in outages.values()
            if is_complete and told.monitor not in self._records and self._is_mine(told.monitor)
        ]
        if changes or gone:
            with database.writing():
                for told in gone:
                    notifications.drop(database, told)
                for told, event in changes:
                    (notifications.keep if event.kind == "stopped" else notifications.drop)(database, told)
                    notifications.add(database, told.receiver, event)

    def _counted(self, monitor: MonitorStatus, agent: AgentStatus, seconds: float) -> _Record:
        record = self._records.get(monitor.name) or _Record()
        if self._is_in_order(monitor, record, agent):
            has_watched = record.has_watched or monitor.model is not None
            return _Record(watched=record.watched + seconds, has_watched=has_watched)
        # A slow source has had no chance to be heard.
        is_early = agent.broker.connected and self._connected_for * SECOND < monitor.stale_after
        weight = 0 if is_early and monitor.state in ("waiting", "stale") else _WEIGHTS.get(monitor.state, 1)
        record.weighted += weight * seconds
        record.unwatched += seconds
        record.watched = 0
        return record

    def _is_in_order(self, monitor: MonitorStatus, record: _Record, agent: AgentStatus) -> bool:
        silence = now() - (monitor.last_sample or now())
        if monitor.state == "no_model":
            has_limits = bool(self._config.monitor(monitor.name).alarm_when)
            is_heard = agent.broker.connected and silence <= monitor.stale_after
            return not record.has_watched and (is_heard or not has_limits)
        if monitor.was_off and monitor.state in ("stale", "waiting") and agent.broker.connected:
            return silence < _LONGEST_SHUTDOWN
        return monitor.state in (*WATCHING, "machine_off", "assets")

    def _changes(
        self, agent: AgentStatus, outages: dict[tuple[str, str], Notified], shelves: dict[str, int]
    ) -> Iterator[tuple[Notified, QueuedEvent]]:
        for monitor in agent.monitors:
            if shelving.until(shelves, monitor.name):
                continue
            record = self._records[monitor.name]
            for name, receiver in self._config.notify.items():
                if told := outages.get((name, monitor.name)):
                    if record.watched >= _STEADY_SHARE * receiver.stopped_after:
                        detail = _standing(monitor)
                        yield (
                            told,
                            QueuedEvent("watching", monitor.name, now(), detail=detail, since=told.since),
                        )
                elif _has_stopped(record, monitor, receiver):
                    since = now() - round(record.unwatched * SECOND)
                    told = Notified(name, monitor.name, NO_EPISODE, "stopped", since=since)
                    cause = _cause(monitor, agent, self._config.monitor(monitor.name).has_stream)
                    yield told, QueuedEvent("stopped", monitor.name, now(), detail=cause, since=since)


def _has_stopped(record: _Record, monitor: MonitorStatus, receiver: Receiver) -> bool:
    is_overdue = record.unwatched >= max(_LONGEST_SECONDS, receiver.stopped_after)
    return (record.weighted >= receiver.stopped_after or is_overdue) and receiver.wants(
        "stopped", monitor.name
    )


def _cause(monitor: MonitorStatus, agent: AgentStatus, has_stream: bool) -> str:
    if not (agent.broker.connected or has_stream):
        return not_connected(agent.broker.problem)
    if (
        monitor.state == "no_model"
        and monitor.last_sample
        and now() - monitor.last_sample > monitor.stale_after
    ):
        return "its data has stopped coming"
    lead = {
        "worker_down": "its worker is down",
        "no_model": "it has no model",
        "detector_failed": "its detector fails",
    }
    return ": ".join(filter(None, (lead.get(monitor.state), monitor.detail)))


def _standing(monitor: MonitorStatus) -> str:
    if monitor.state == "no_model":
        return "It has no model yet, so only fixed limits are watched"
    if monitor.open.get("anomaly"):
        return "It has an open alarm"
    return "The machine is off" if monitor.was_off else ""
