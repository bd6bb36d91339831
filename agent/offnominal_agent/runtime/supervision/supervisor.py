"""Keeps intake, workers and streams running, passes messages between them, and knows the state of all."""

import logging
import os
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec.structs import replace

from offnominal_agent import kinds
from offnominal_agent.config import Config, configured_name
from offnominal_agent.core.message import Message
from offnominal_agent.queries.broker_status import BrokerStatus, not_connected
from offnominal_agent.queries.status import WATCHING, AgentStatus, MonitorStatus, ProcessStatus, WorkerReport
from offnominal_agent.runtime.incidents import Incidents
from offnominal_agent.runtime.ipc import (
    CONNECTING,
    INTAKE,
    BareVerdicts,
    Cleared,
    Command,
    ExitError,
    FramesWanted,
    Online,
    Saved,
    StreamReport,
    WorkerConfig,
)
from offnominal_agent.runtime.shard import Shard
from offnominal_agent.runtime.supervision.process import Child
from offnominal_agent.runtime.supervision.stores import Stores
from offnominal_agent.runtime.watchdog import CircuitBreaker
from offnominal_agent.sinks.mqtt.state_publisher import StatePublisher

_SILENT_SECONDS = 15
"""A process that has given no sign of life for so long is not vouched for, whatever it last said."""
_STUCK_SECONDS = 120
_LOADING_SECONDS = 300
_FROZEN_SECONDS = 2
"""If the supervisor itself stood still for so long, the whole box did, and no detector is to blame."""
_PROBATION_SECONDS = 3
"""A process that keeps failing starts well each time, so its problem stays in view for this long."""
_PASSING_SECONDS, _STARTING_SECONDS = 10, 60
"""A worker that is down for less, after a failure or at its first start, leaves the retained states alone."""
_NEEDS_BROKER = (*WATCHING, "machine_off", "settling", "warming_up")
"""The states that say that all is in order, which only fresh messages can show."""
_OUTRANK_A_LOST_STREAM = ("worker_down", "model_refused")
log = logging.getLogger(__name__)


@dataclass
class _Process:
    timeout: float = 0.0
    """The longest `detector_timeout` of its monitors."""
    is_slow: bool = False
    is_awaited: bool = False
    stream: str | None = None
    """The monitor whose stream it reads."""
    stream_problem: str | None = None
    status: ProcessStatus = field(default_factory=ProcessStatus)
    child: Child | None = None
    exit_error: ExitError | None = None
    heard_at: float = 0.0
    started_at: float = 0.0
    start_at: float = 0.0
    trusted_at: float | None = 0.0
    failures: int = 0
    monitors: list[MonitorStatus] = field(default_factory=list)
    troubled_since: float = field(default_factory=time.monotonic)
    """When it was last without a problem."""
    cleared: set[str] = field(default_factory=set)
    """The retained topics that have been emptied since its last report."""

    @property
    def may_return(self) -> bool:
        patience = _PASSING_SECONDS if self.status.restarts or self.monitors else _STARTING_SECONDS
        return time.monotonic() - self.troubled_since < patience

    @property
    def silent_for(self) -> float:
        child = self.child
        return time.monotonic() - max(self.heard_at, child.heartbeat.read()[0] if child else 0)


class Supervisor:
    def __init__(self, config: Config, shard: Shard, lock: int, incidents: Incidents) -> None:
        """Children inherit the lock, so that no other agent starts until the last of them has gone."""
        self._config = config = shard.share_of(config)
        self._folder, self._lock = shard.folder(config.data_dir), lock
        self._broker, self._unrouted = BrokerStatus(is_used=config.uses_broker), 0
        self._looked_at = self._awake_since = time.monotonic()
        kind_of = {name: kinds.of(monitor) for name, monitor in config.monitors.items()}
        self._workers = {name: kind.worker for name, kind in kind_of.items()}
        self._worker_names = workers = list(dict.fromkeys(self._workers.values()))
        self._wakeup_fds = {process: os.pipe() for process in (*workers, INTAKE)}
        for _, writer in self._wakeup_fds.values():
            os.set_blocking(writer, False)
        self._processes = {}
        for process in (*workers, INTAKE):
            mine = {name: kind for name, kind in kind_of.items() if kind.worker == process}
            self._processes[process] = _Process(
                timeout=max((kind.monitor.detector_timeout for kind in mine.values()), default=0),
                is_slow=any(kind.is_slow for kind in mine.values()),
                is_awaited=any(kind.publishes_verdicts for kind in (mine or kind_of).values()),
            )
        self._streams = {name: f"stream {name}" for name, each in config.monitors.items() if each.has_stream}
        self._processes |= {process: _Process(stream=name) for name, process in self._streams.items()}
        self._publisher = StatePublisher(config, partial(self._tell, INTAKE))
        self.breaker = CircuitBreaker(incidents)
        self.stores = Stores(config, shard, workers, incidents)

    def poll(self) -> None:
        """Starts each process that is not running, sooner the less often it has failed. Call it often."""
        if time.monotonic() - self._looked_at > _FROZEN_SECONDS:
            self._awake_since = time.monotonic()
        self._looked_at = time.monotonic()
        self.stores.poll()
        for name, process in self._processes.items():
            ready = self.stores.journal_ready if name == INTAKE else self.stores.database_ready
            if process.child and (not ready or process.child.popen.poll() is not None or self._hung(process)):
                self._reap(name, process)
            if process.child is None and ready and time.monotonic() >= process.start_at:
                self._start(name, process)
            if not self._process_status(name).problem:
                process.troubled_since = time.monotonic()
        if self._broker.connected:
            self._publisher.publish_states(self._to_publish)

    def stop(self) -> None:
        """Streams and intake first, so that the workers can finish what they took in."""
        for process in reversed(self._processes.values()):
            if process.child:
                process.child.stop(patience=6)
                process.child = None
            process.status.up, process.status.problem = False, "stopping"
        self.stores.close()
        while self._wakeup_fds:
            for end in self._wakeup_fds.popitem()[1]:
                os.close(end)

    def status(self) -> AgentStatus:
        processes = {name: self._process_status(name) for name in self._processes}
        connected = self._broker.connected and processes[INTAKE].up
        broker = replace(self._broker, connected=connected, unrouted=self._broker.unrouted + self._unrouted)
        absence = None if connected else processes[INTAKE].problem or broker.problem
        return AgentStatus(broker=broker, processes=processes, monitors=self._monitors(absence))

    def _process_status(self, name: str) -> ProcessStatus:
        process = self._processes[name]
        status = replace(process.status)
        if status.up and process.silent_for > _SILENT_SECONDS + (process.timeout if process.is_slow else 0):
            status.up, status.problem = False, "it has stopped reporting"
        if process.child is None and self.stores.problem:
            status.problem = self.stores.problem
        status.problem = status.problem or process.stream_problem
        return status

    def _of_worker(self, worker: str) -> list[MonitorStatus]:
        status = self._process_status(worker)
        known = self._processes[worker].monitors or [
            each for each in self.stores.last_saved if self._workers[configured_name(each.name)] == worker
        ]
        return (
            known if status.up else [_without_verdict(each, "worker_down", status.problem) for each in known]
        )

    def _to_publish(self) -> tuple[list[MonitorStatus], set[str]]:
        """A worker that stays down is published, or "normal" would stand."""
        monitors = self._monitors()
        returning = {name for name, process in self._processes.items() if process.may_return}
        down = (monitor.name for monitor in monitors if monitor.state == "worker_down")
        undecided = {name for name in down if self._workers[configured_name(name)] in returning}
        for name, process in self._streams.items():
            if process in returning and self._process_status(process).problem in ("starting", CONNECTING):
                undecided.add(name)
        return monitors, undecided

    def _monitors(self, absence: str | None = None) -> list[MonitorStatus]:
        """`absence` is why nothing can come from the broker, if nothing can. Open alarms stay on."""
        reported = (monitor for worker in self._worker_names for monitor in self._of_worker(worker))
        monitors = [self._by_source(monitor, absence) for monitor in reported]
        order = {name: index for index, name in enumerate(self._config.monitors)}
        return sorted(monitors, key=lambda monitor: (order[configured_name(monitor.name)], monitor.name))

    def _by_source(self, monitor: MonitorStatus, absence: str | None) -> MonitorStatus:
        if monitor.name not in self._streams:
            is_cut_off = monitor.state in _NEEDS_BROKER
            why = absence and not_connected(absence)
        else:
            is_cut_off = monitor.state not in _OUTRANK_A_LOST_STREAM
            why = self._why_no_frames(monitor.name)
        return _without_verdict(monitor, "stale", why) if why and is_cut_off else monitor

    def _why_no_frames(self, monitor: str) -> str | None:
        if problem := self._process_status(self._streams[monitor]).problem:
            return f"its stream is not connected: {problem}"
        intake = self._process_status(INTAKE)
        return self._broker.pause if intake.up else f"intake is not running: {intake.problem}"

    def _hung(self, process: _Process) -> bool:
        assert process.child is not None
        since, task = process.child.heartbeat.read()
        monitor = self._config.monitors.get(task)
        if not task:
            waited, allowed = process.silent_for, _STUCK_SECONDS + process.timeout
        else:
            waited, allowed = (
                time.monotonic() - since,
                monitor.detector_timeout if monitor else _LOADING_SECONDS,
            )
        # The note is read again because the worker may have been writing it.
        if min(waited, time.monotonic() - self._awake_since) <= allowed or process.child.heartbeat.read() != (
            since,
            task,
        ):
            return False
        process.exit_error = ExitError(f"the detector of {task} hung", task) if task else ExitError("it hung")
        return True

    def _start(self, name: str, process: _Process) -> None:
        wakeup_fds: dict[str, int]
        if process.stream:
            wakeup_fds, outbox_fd = {}, self._wakeup_fds[INTAKE][1]
        elif name == INTAKE:
            wakeup_fds = {
                worker: writer for worker, (_, writer) in self._wakeup_fds.items() if worker != INTAKE
            }
            outbox_fd = self._wakeup_fds[INTAKE][0]
        else:
            wakeup_fds, outbox_fd = {name: self._wakeup_fds[name][0]}, self._wakeup_fds[INTAKE][1]
        positions = self.stores.positions.copy()
        settings = WorkerConfig(
            process=name,
            stream=process.stream,
            workers=self._workers,
            is_slow=process.is_slow,
            is_awaited=process.is_awaited,
            config=self._config,
            folder=self._folder,
            wakeup_fds=wakeup_fds,
            outbox_fd=outbox_fd,
            former_topics=self.stores.former_topics,
            positions=positions,
            suspended=self.breaker.suspended.copy(),
            poisoned=[each for each, at in self.breaker.poisoned.items() if at == positions.get(name)],
        )
        process.heard_at = process.started_at = time.monotonic()
        process.exit_error = None
        process.child = Child(
            settings, [self._lock, outbox_fd, *wakeup_fds.values()], partial(self._hear, name, process)
        )
        if name in self._worker_names:
            process.child.tell(Online(self._broker.connected))

    def _reap(self, name: str, process: _Process) -> None:
        assert process.child is not None
        ended_itself = process.child.popen.poll() is not None
        process.child.stop(patience=0)
        exit_status = ExitError(f"it stopped with exit status {process.child.popen.returncode}")
        failure = process.exit_error or (
            exit_status if ended_itself else ExitError("salvaging", blameless=True)
        )
        task, position = process.child.heartbeat.read()[1], self.stores.positions.get(name, 0)
        if failure.damage:
            self.stores.suspect_damage()
        if failure.monitor:
            self.breaker.hung(failure.monitor, position)
        elif task and not failure.blameless:
            self.breaker.crashed(task, position)
        process.status.up, process.status.problem, process.child = False, failure.problem, None
        process.status.restarts += 1
        process.failures = process.failures + 1 if time.monotonic() - process.started_at < 30 else 0
        process.start_at = time.monotonic() + min(0.05 * 2 ** min(process.failures, 7), 5)
        process.trusted_at = None if process.failures > 1 else 0
        log.error("%s will be started again: %s", name, failure.problem)
        if name == INTAKE:
            self._hear_of_broker(replace(self._broker, connected=False, problem="intake is not running"))

    def _hear(self, name: str, process: _Process, message: Any) -> None:
        if isinstance(message, ExitError):
            process.exit_error, process.status.up, process.status.problem = message, False, message.problem
            return
        if isinstance(message, Command | BareVerdicts | Message):
            self._tell(INTAKE, message)
            return
        if isinstance(message, FramesWanted):
            # Frames would pile up here on their way to an intake that is stuck.
            for monitor in message.monitors if self._process_status(INTAKE).up else ():
                self._tell(self._streams[monitor], message)
            return
        if isinstance(message, Cleared):
            for worker in self._worker_names:
                self._processes[worker].cleared.add(message.topic)
            return
        if isinstance(message, WorkerReport):
            process.monitors, process.status.lag, self.stores.positions[name] = (
                message.monitors,
                message.lag,
                message.batch,
            )
            self._tell(INTAKE, Saved(name, message.batch))
            self._unrouted += message.unrouted
            cleared, process.cleared = process.cleared, set()
            self._publisher.publish_again(message.monitors, cleared)
        elif isinstance(message, StreamReport):
            process.stream_problem = message.problem
        else:
            self._hear_of_broker(message)
        process.heard_at, process.status.up = time.monotonic(), True
        if process.trusted_at is None:
            process.trusted_at = process.heard_at + _PROBATION_SECONDS
        if process.heard_at >= process.trusted_at:
            process.status.problem = None

    def _hear_of_broker(self, broker: BrokerStatus) -> None:
        before, self._broker = self._broker, broker
        if (broker.connected, broker.connections) != (before.connected, before.connections):
            self._publisher.start_over()
            for worker in self._worker_names:
                self._tell(worker, Online(broker.connected))

    def _tell(self, name: str, message: Any) -> None:
        if child := self._processes[name].child:
            child.tell(message)


def _without_verdict(monitor: MonitorStatus, state: str, detail: str | None) -> MonitorStatus:
    return replace(monitor, state=state, detail=detail or "", score=None, peak=None)
