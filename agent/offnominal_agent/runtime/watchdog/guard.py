"""A worker's side of the watchdog: what it must leave alone."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from offnominal_agent.clock import now
from offnominal_agent.errors import UserError
from offnominal_agent.runtime.watchdog.heartbeat import Heartbeat


@dataclass
class Guard:
    """A task is a monitor's name, or MONITOR/model for the loading of its model."""

    heartbeat: Heartbeat = field(default_factory=Heartbeat)
    suspended: Mapping[str, int] = field(default_factory=dict)
    """Until when each task is left alone."""
    poisoned: set[str] = field(default_factory=set)
    """Monitors whose next messages end the process even with the detector left alone."""

    def is_suspended(self, task: str) -> bool:
        return self.suspended.get(task, 0) > now()

    def suspension(self, monitor: str) -> str | None:
        """Why the monitor's detector must not be called, while it must not."""
        hung = "it crashed or outlasted `detector_timeout`, and is left alone for a while"
        return hung if self.is_suspended(monitor) else None

    @contextmanager
    def loading_model(self, monitor: str) -> Iterator[None]:
        task = f"{monitor}/model"
        if self.is_suspended(task):
            raise UserError(f"{monitor}: loading its model hung or crashed, and will be tried again later")
        failure = None
        with self.heartbeat.running(task):
            try:
                yield
            except Exception as error:  # The process survives this one, so the note must go.
                failure = error
        if failure:
            raise failure
