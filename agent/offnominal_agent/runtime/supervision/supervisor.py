"""Keeps intake and the workers running, passes word between them, and knows the state of all."""

import logging
import os
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec.structs import replace

from offnominal_agent.config import Config, configured_name
from offnominal_agent.queries.broker_status import BrokerStatus
from offnominal_agent.queries.status import AgentStatus, MonitorStatus, ProcessStatus, WorkerReport
from offnominal_agent.runtime.incidents import Incidents
from offnominal_agent.runtime.ipc import ExitError, Online, Saved, WorkerConfig
from offnominal_agent.runtime.shard import Shard
from offnominal_agent.runtime.supervision.process import Child
from offnominal_agent.runtime.supervision.stores import Stores
from offnominal_agent.runtime.watchdog.circuit_breaker import CircuitBreaker
from offnominal_agent.sinks.mqtt.state_publisher import StatePublisher
from offnominal_agent.sources.mqtt.routing import worker_for

_SILENT_SECONDS = 15
"""A part that has given no sign of life for so long is not vouched for, whatever it last said."""
_STUCK_SECONDS = 120
_LOADING_SECONDS = 300
_FROZEN_SECONDS = 2
"""If the supervisor itself stood still for so long, the whole box did, and no detector is to blame."""
_PROBATION_SECONDS = 3
"""A part that keeps failing starts well each time, so its problem stays in view for this long."""
log = logging.getLogger(__name__)


@dataclass
class _Process:
    names: list[str]
    timeout: float
    """The longest `detector_timeout` of its monitors."""
    status: ProcessStatus = field(default_factory=ProcessStatus)
    child: Child | None = None
    exit_error: ExitError | None = None
    heard_at: float = 0.0
    started_at: float = 0.0
    start_at: float = 0.0
    trusted_at: float | None = 0.0
    failures: int = 0
    monitors: list[MonitorStatus] = field(default_factory=list)

    @property
    def silent_for(self) -> float:
        child = self.child
        return time.monotonic() - max(self.heard_at, child.heartbeat.read()[0] if child else 0)


class Supervisor:
    def __init__(self, config: Config, shard: Shard, lock: int, incidents: Incidents) -> None:
        """Children inherit the lock, so that no other agent starts until the last of them has gone."""
        self._config = config = shard.share_of(config)
        self._folder, self._lock = shard.folder(config.data_dir), lock
        self._broker = BrokerStatus()
        self._looked_at = self._awake_since = time.monotonic()
        workers = dict.fromkeys(map(worker_for, config.monitors.values()))
        self._wakeup_fds = {worker: os.pipe() for worker in workers}
        for _, writer in self._wakeup_fds.values():
            os.set_blocking(writer, False)
        self._parts = {}
        for part in (*workers, "intake"):
            mine = {name: each for name, each in config.monitors.items() if worker_for(each) == part}
            timeout = max((each.detector_timeout for each in mine.values()), default=0)
            self._parts[part] = _Process(list(mine), timeout)
        self._publisher = StatePublisher(config, partial(self._tell, "intake"))
        self.breaker = CircuitBreaker(incidents)
        self.stores = Stores(config, shard, workers, incidents)

    def poll(self) -> None:
        """Starts each part that is not running, sooner the less often it has failed. Call it often."""
        if time.monotonic() - self._looked_at > _FROZEN_SECONDS:
            self._awake_since = time.monotonic()
        self._looked_at = time.monotonic()
        self.stores.poll()
        for name, part in self._parts.items():
            ready = self.stores.journal_ready if name == "intake" else self.stores.database_ready
            if part.child and (not ready or part.child.process.poll() is not None or self._hung(part)):
                self._reap(name, part)
            if part.child is None and ready and time.monotonic() >= part.start_at:
                self._start(name, part)
        if self._broker.connected:
            while self.stores.retired:
                self._publisher.forget(self.stores.retired.pop())
            self._publisher.announce(self._monitors)

    def stop(self) -> None:
        """Intake first, so that the workers can finish what it took in."""
        for part in reversed(self._parts.values()):
            if part.child:
                part.child.stop(patience=6)
                part.child = None
            part.status.up, part.status.problem = False, "stopping"
        self.stores.close()
        while self._wakeup_fds:
            for end in self._wakeup_fds.popitem()[1]:
                os.close(end)

    def status(self) -> AgentStatus:
        parts = {name: self._part_status(name) for name in self._parts}
        broker = self._broker if parts["intake"].up else replace(self._broker, connected=False)
        return AgentStatus(broker=broker, parts=parts, monitors=self._monitors())

    def _part_status(self, name: str) -> ProcessStatus:
        part = self._parts[name]
        status = replace(part.status)
        if status.up and part.silent_for > _SILENT_SECONDS + (part.timeout if name == "cameras" else 0):
            status.up, status.problem = False, "it has stopped reporting"
        if part.child is None and self.stores.problem:
            status.problem = self.stores.problem
        return status

    def _monitors(self) -> list[MonitorStatus]:
        monitors = []
        for name, part in self._parts.items():
            status = self._part_status(name)
            known = part.monitors or [
                MonitorStatus(name=each, state="", reported=False) for each in part.names
            ]
            down = {"state": "worker_down", "detail": status.problem or "", "score": None, "peak": None}
            monitors += known if status.up else [replace(monitor, **down) for monitor in known]
        order = {name: index for index, name in enumerate(self._config.monitors)}
        return sorted(monitors, key=lambda monitor: (order[configured_name(monitor.name)], monitor.name))

    def _hung(self, part: _Process) -> bool:
        assert part.child is not None
        since, task = part.child.heartbeat.read()
        monitor = self._config.monitors.get(task)
        if not task:
            waited, allowed = part.silent_for, _STUCK_SECONDS + part.timeout
        else:
            waited, allowed = (
                time.monotonic() - since,
                monitor.detector_timeout if monitor else _LOADING_SECONDS,
            )
        # The note is read again because the worker may have been writing it.
        if min(waited, time.monotonic() - self._awake_since) <= allowed or part.child.heartbeat.read() != (
            since,
            task,
        ):
            return False
        part.exit_error = ExitError(f"the detector of {task} hung", task) if task else ExitError("it hung")
        return True

    def _start(self, name: str, part: _Process) -> None:
        if name == "intake":
            wakeup_fds = {worker: writer for worker, (_, writer) in self._wakeup_fds.items()}
        else:
            wakeup_fds = {name: self._wakeup_fds[name][0]}
        positions = self.stores.positions.copy()
        worker_config = WorkerConfig(
            part=name,
            config=self._config,
            folder=self._folder,
            wakeup_fds=wakeup_fds,
            positions=positions,
            suspended=self.breaker.suspended.copy(),
            poisoned=[each for each, at in self.breaker.poisoned.items() if at == positions.get(name)],
        )
        part.heard_at = part.started_at = time.monotonic()
        part.exit_error = None
        part.child = Child(worker_config, [self._lock, *wakeup_fds.values()], partial(self._hear, name, part))
        if name != "intake":
            part.child.tell(Online(self._broker.connected))

    def _reap(self, name: str, part: _Process) -> None:
        assert part.child is not None
        ended_itself = part.child.process.poll() is not None
        part.child.stop(patience=0)
        exit_status = ExitError(f"it stopped with exit status {part.child.process.returncode}")
        failure = part.exit_error or (exit_status if ended_itself else ExitError("salvaging", blameless=True))
        task, position = part.child.heartbeat.read()[1], self.stores.positions.get(name, 0)
        if failure.damage:
            self.stores.suspect_damage()
        if failure.monitor:
            self.breaker.hung(failure.monitor, position)
        elif task and not failure.blameless:
            self.breaker.crashed(task, position)
        part.status.up, part.status.problem, part.child = False, failure.problem, None
        part.status.restarts += 1
        part.failures = part.failures + 1 if time.monotonic() - part.started_at < 30 else 0
        part.start_at = time.monotonic() + min(0.05 * 2 ** min(part.failures, 7), 5)
        part.trusted_at = None if part.failures > 1 else 0
        log.error("%s will be started again: %s", name, failure.problem)
        if name == "intake":
            self._hear_of_broker(replace(self._broker, connected=False, problem="intake is not running"))

    def _hear(self, name: str, part: _Process, message: Any) -> None:
        if isinstance(message, ExitError):
            part.exit_error, part.status.up, part.status.problem = message, False, message.problem
            return
        if isinstance(message, list):
            self._publisher.publish(message)
            return
        if isinstance(message, WorkerReport):
            part.monitors, part.status.lag, self.stores.positions[name] = (
                message.monitors,
                message.lag,
                message.batch,
            )
            self._tell("intake", Saved(name, message.batch))
        else:
            self._hear_of_broker(message)
        part.heard_at, part.status.up = time.monotonic(), True
        if part.trusted_at is None:
            part.trusted_at = part.heard_at + _PROBATION_SECONDS
        if part.heard_at >= part.trusted_at:
            part.status.problem = None

    def _hear_of_broker(self, broker: BrokerStatus) -> None:
        before, self._broker = self._broker, broker
        if (broker.connected, broker.connections) != (before.connected, before.connections):
            self._publisher.start_over()
            for worker in self._parts.keys() - {"intake"}:
                self._tell(worker, Online(broker.connected))

    def _tell(self, name: str, message: Any) -> bool:
        if child := self._parts[name].child:
            child.tell(message)
        return child is not None
