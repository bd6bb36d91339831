"""Keeps intake and the workers running, passes word between them, and knows the state of all."""

import logging
import os
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from offnominal_agent.config import Config, configured_name
from offnominal_agent.core.samples import SECOND
from offnominal_agent.live.link import Briefing, Failure, Online, Publication, Scored
from offnominal_agent.live.process import Child
from offnominal_agent.live.routing import worker_for
from offnominal_agent.store import checkpoints
from offnominal_agent.store.broker_status import BrokerStatus
from offnominal_agent.store.clock import now
from offnominal_agent.store.database import Database
from offnominal_agent.store.journal import Journal
from offnominal_agent.store.status import AgentStatus, MonitorStatus, PartStatus, WorkerReport

SUSPENSION = 600 * SECOND
_SILENT_SECONDS = 15
"""A part that has not reported for so long is not vouched for, whatever it last said."""
_STUCK_SECONDS = 120
log = logging.getLogger(__name__)


@dataclass
class _Part:
    status: PartStatus = field(default_factory=PartStatus)
    child: Child | None = None
    heard_at: float = 0.0
    started_at: float = 0.0
    start_at: float = 0.0
    failures: int = 0
    monitors: list[MonitorStatus] = field(default_factory=list)


class Supervisor:
    def __init__(self, config: Config, folder: Path, lock: int) -> None:
        """Children inherit the lock, so that no other agent starts until the last of them has gone."""
        self.config, self._folder, self._lock = config, folder, lock
        self._broker = BrokerStatus()
        self._suspended: dict[str, int] = {}
        self._published: dict[str, object] = {}
        self._bells = {worker_for(monitor): os.pipe() for monitor in config.monitors.values()}
        for _, ringer in self._bells.values():
            os.set_blocking(ringer, False)
        self._parts = {name: _Part() for name in (*self._bells, "intake")}
        with Database(config.data_dir) as database, Journal(folder):
            self._positions = {
                name: checkpoints.position(database, f"{folder.name}/{name}") for name in self._bells
            }

    def look_after(self) -> None:
        """Starts each part that is not running, sooner the less often it has failed. Call it often."""
        for name, part in self._parts.items():
            if part.child and (part.child.process.poll() is not None or self._stuck(name, part)):
                self._bury(name, part)
            if part.child is None and time.monotonic() >= part.start_at:
                self._start(name, part)

    def stop(self) -> None:
        """Intake first, so that the workers can finish what it took in."""
        for part in reversed(self._parts.values()):
            if part.child:
                part.child.stop(patience=6)
                part.child = None
        for ends in self._bells.values():
            for end in ends:
                os.close(end)

    def status(self) -> AgentStatus:
        parts, monitors = {}, []
        for name, part in self._parts.items():
            parts[name] = status = replace(part.status)
            if status.up and time.monotonic() - part.heard_at > self._patience(name):
                status.up, status.problem = False, "it has stopped reporting"
            known = part.monitors or [
                MonitorStatus(name=each, state="", reported=False) for each in self._names(name)
            ]
            for monitor in known:
                down = {"state": "worker_down", "detail": status.problem, "score": None, "peak": None}
                monitors.append(monitor if status.up else replace(monitor, **down))
        broker = self._broker if parts["intake"].up else replace(self._broker, connected=False)
        order = {name: index for index, name in enumerate(self.config.monitors)}
        monitors.sort(key=lambda monitor: (order[configured_name(monitor.name)], monitor.name))
        return AgentStatus(broker=broker, parts=parts, monitors=monitors)

    def _names(self, worker: str) -> list[str]:
        return [name for name, monitor in self.config.monitors.items() if worker_for(monitor) == worker]

    def _patience(self, name: str) -> float:
        timeouts = (self.config.monitors[each].detector_timeout for each in self._names(name))
        return _SILENT_SECONDS + (max(timeouts) if name == "cameras" else 0)

    def _stuck(self, name: str, part: _Part) -> bool:
        timeouts = [self.config.monitors[each].detector_timeout for each in self._names(name)]
        return time.monotonic() - part.heard_at > _STUCK_SECONDS + max(timeouts, default=0)

    def _start(self, name: str, part: _Part) -> None:
        if name == "intake":
            bells = {worker: ringer for worker, (_, ringer) in self._bells.items()}
        else:
            bells = {name: self._bells[name][0]}
        briefing = Briefing(
            part=name,
            config=self.config,
            folder=self._folder,
            bells=bells,
            positions=dict(self._positions),
            suspended=dict(self._suspended),
        )
        part.heard_at = part.started_at = time.monotonic()
        part.child = Child(briefing, [self._lock, *bells.values()], partial(self._hear, name, part))
        if name != "intake":
            part.child.tell(Online(self._broker.connected))

    def _bury(self, name: str, part: _Part) -> None:
        assert part.child is not None
        part.child.stop(patience=0)
        if part.status.up or part.status.problem == "starting":
            part.status.problem = f"it stopped with exit status {part.child.process.returncode}"
        part.status.up, part.child = False, None
        part.status.restarts += 1
        part.failures = part.failures + 1 if time.monotonic() - part.started_at < 30 else 0
        part.start_at = time.monotonic() + min(0.25 * 2 ** min(part.failures, 5), 5)
        log.error("%s will be started again: %s", name, part.status.problem)
        if name == "intake":
            self._hear_of_broker(replace(self._broker, connected=False, problem="intake is not running"))

    def _hear(self, name: str, part: _Part, word: Any) -> None:
        if isinstance(word, Failure):
            part.status.up, part.status.problem = False, word.problem
            if word.monitor:
                self._suspended[word.monitor] = now() + SUSPENSION
            return
        if isinstance(word, list):
            self._publish(word)
            return
        if isinstance(word, WorkerReport):
            part.monitors, part.status.lag, self._positions[name] = word.monitors, word.lag, word.batch
            self._tell("intake", Scored(name, word.batch))
            self._publish_states(word.monitors)
        else:
            self._hear_of_broker(word)
        part.heard_at, part.status.up, part.status.problem = time.monotonic(), True, None

    def _hear_of_broker(self, broker: BrokerStatus) -> None:
        if broker.connected != self._broker.connected:
            # A broker that lost its memory has lost the retained states too.
            self._published = {}
            for worker in self._bells:
                self._tell(worker, Online(broker.connected))
        self._broker = broker

    def _publish_states(self, monitors: list[MonitorStatus]) -> None:
        news = []
        for monitor in monitors:
            gist = monitor.state, monitor.alarm, monitor.model
            if self._published.get(monitor.name) != gist:
                self._published[monitor.name] = gist
                body = {
                    "state": monitor.state,
                    "alarm": monitor.alarm,
                    "detail": monitor.detail,
                    "model": monitor.model,
                }
                news.append(Publication.about(self.config, monitor.name, "state", body, retain=True))
        self._publish(news)

    def _publish(self, publications: list[Publication]) -> None:
        if wanted := [each for each in publications if self.config.broker.publish or each.always]:
            self._tell("intake", wanted)

    def _tell(self, name: str, word: Any) -> None:
        if child := self._parts[name].child:
            child.tell(word)
