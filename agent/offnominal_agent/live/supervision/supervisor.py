"""Keeps intake and the workers running, passes word between them, and knows the state of all."""

import logging
import os
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec.structs import replace

from offnominal_agent.config import Config, configured_name
from offnominal_agent.live.link import Briefing, Failure, Online, Scored
from offnominal_agent.live.routing import worker_for
from offnominal_agent.live.shard import Shard
from offnominal_agent.live.supervision.announcer import Announcer
from offnominal_agent.live.supervision.blame import Blame
from offnominal_agent.live.supervision.notices import Notices
from offnominal_agent.live.supervision.process import Child
from offnominal_agent.live.supervision.stores import Stores
from offnominal_agent.store.broker_status import BrokerStatus
from offnominal_agent.store.status import AgentStatus, MonitorStatus, PartStatus, WorkerReport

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
class _Part:
    names: list[str]
    timeout: float
    """The longest `detector_timeout` of its monitors."""
    status: PartStatus = field(default_factory=PartStatus)
    child: Child | None = None
    last_words: Failure | None = None
    heard_at: float = 0.0
    started_at: float = 0.0
    start_at: float = 0.0
    trusted_at: float | None = 0.0
    failures: int = 0
    monitors: list[MonitorStatus] = field(default_factory=list)

    @property
    def silent_for(self) -> float:
        child = self.child
        return time.monotonic() - max(self.heard_at, child.slate.read()[0] if child else 0)


class Supervisor:
    def __init__(self, config: Config, shard: Shard, lock: int, notices: Notices) -> None:
        """Children inherit the lock, so that no other agent starts until the last of them has gone."""
        self._config = config = shard.share_of(config)
        self._folder, self._lock = shard.folder(config.data_dir), lock
        self._broker = BrokerStatus()
        self._looked_at = self._awake_since = time.monotonic()
        workers = dict.fromkeys(map(worker_for, config.monitors.values()))
        self._bells = {worker: os.pipe() for worker in workers}
        for _, ringer in self._bells.values():
            os.set_blocking(ringer, False)
        self._parts = {}
        for part in (*workers, "intake"):
            mine = {name: each for name, each in config.monitors.items() if worker_for(each) == part}
            timeout = max((each.detector_timeout for each in mine.values()), default=0)
            self._parts[part] = _Part(list(mine), timeout)
        self._announcer = Announcer(config, partial(self._tell, "intake"))
        self.blame = Blame(notices)
        self.stores = Stores(config, shard, workers, notices)

    def look_after(self) -> None:
        """Starts each part that is not running, sooner the less often it has failed. Call it often."""
        if time.monotonic() - self._looked_at > _FROZEN_SECONDS:
            self._awake_since = time.monotonic()
        self._looked_at = time.monotonic()
        self.stores.look_after()
        for name, part in self._parts.items():
            ready = self.stores.journal_ready if name == "intake" else self.stores.database_ready
            if part.child and (not ready or part.child.process.poll() is not None or self._hung(part)):
                self._bury(name, part)
            if part.child is None and ready and time.monotonic() >= part.start_at:
                self._start(name, part)
        if self._broker.connected:
            while self.stores.retired:
                self._announcer.forget(self.stores.retired.pop())
            self._announcer.announce(self._monitors)

    def stop(self) -> None:
        """Intake first, so that the workers can finish what it took in."""
        for part in reversed(self._parts.values()):
            if part.child:
                part.child.stop(patience=6)
                part.child = None
            part.status.up, part.status.problem = False, "stopping"
        self.stores.close()
        while self._bells:
            for end in self._bells.popitem()[1]:
                os.close(end)

    def status(self) -> AgentStatus:
        parts = {name: self._part_status(name) for name in self._parts}
        broker = self._broker if parts["intake"].up else replace(self._broker, connected=False)
        return AgentStatus(broker=broker, parts=parts, monitors=self._monitors())

    def _part_status(self, name: str) -> PartStatus:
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

    def _hung(self, part: _Part) -> bool:
        assert part.child is not None
        since, task = part.child.slate.read()
        monitor = self._config.monitors.get(task)
        if not task:
            waited, allowed = part.silent_for, _STUCK_SECONDS + part.timeout
        else:
            waited, allowed = (
                time.monotonic() - since,
                monitor.detector_timeout if monitor else _LOADING_SECONDS,
            )
        # The note is read again because the worker may have been writing it.
        if min(waited, time.monotonic() - self._awake_since) <= allowed or part.child.slate.read() != (
            since,
            task,
        ):
            return False
        part.last_words = Failure(f"the detector of {task} hung", task) if task else Failure("it hung")
        return True

    def _start(self, name: str, part: _Part) -> None:
        if name == "intake":
            bells = {worker: ringer for worker, (_, ringer) in self._bells.items()}
        else:
            bells = {name: self._bells[name][0]}
        positions = self.stores.positions.copy()
        briefing = Briefing(
            part=name,
            config=self._config,
            folder=self._folder,
            bells=bells,
            positions=positions,
            suspended=self.blame.suspended.copy(),
            poisoned=[each for each, at in self.blame.poisoned.items() if at == positions.get(name)],
        )
        part.heard_at = part.started_at = time.monotonic()
        part.last_words = None
        part.child = Child(briefing, [self._lock, *bells.values()], partial(self._hear, name, part))
        if name != "intake":
            part.child.tell(Online(self._broker.connected))

    def _bury(self, name: str, part: _Part) -> None:
        assert part.child is not None
        ended_itself = part.child.process.poll() is not None
        part.child.stop(patience=0)
        exit_status = Failure(f"it stopped with exit status {part.child.process.returncode}")
        failure = part.last_words or (exit_status if ended_itself else Failure("salvaging", blameless=True))
        task, position = part.child.slate.read()[1], self.stores.positions.get(name, 0)
        if failure.damage:
            self.stores.suspect_damage()
        if failure.monitor:
            self.blame.hung(failure.monitor, position)
        elif task and not failure.blameless:
            self.blame.crashed(task, position)
        part.status.up, part.status.problem, part.child = False, failure.problem, None
        part.status.restarts += 1
        part.failures = part.failures + 1 if time.monotonic() - part.started_at < 30 else 0
        part.start_at = time.monotonic() + min(0.05 * 2 ** min(part.failures, 7), 5)
        part.trusted_at = None if part.failures > 1 else 0
        log.error("%s will be started again: %s", name, failure.problem)
        if name == "intake":
            self._hear_of_broker(replace(self._broker, connected=False, problem="intake is not running"))

    def _hear(self, name: str, part: _Part, word: Any) -> None:
        if isinstance(word, Failure):
            part.last_words, part.status.up, part.status.problem = word, False, word.problem
            return
        if isinstance(word, list):
            self._announcer.publish(word)
            return
        if isinstance(word, WorkerReport):
            part.monitors, part.status.lag, self.stores.positions[name] = word.monitors, word.lag, word.batch
            self._tell("intake", Scored(name, word.batch))
        else:
            self._hear_of_broker(word)
        part.heard_at, part.status.up = time.monotonic(), True
        if part.trusted_at is None:
            part.trusted_at = part.heard_at + _PROBATION_SECONDS
        if part.heard_at >= part.trusted_at:
            part.status.problem = None

    def _hear_of_broker(self, broker: BrokerStatus) -> None:
        before, self._broker = self._broker, broker
        if (broker.connected, broker.connections) != (before.connected, before.connections):
            self._announcer.start_over()
            for worker in self._parts.keys() - {"intake"}:
                self._tell(worker, Online(broker.connected))

    def _tell(self, name: str, word: Any) -> bool:
        if child := self._parts[name].child:
            child.tell(word)
        return child is not None
