"""Decides which monitor to leave alone, when a worker hangs or keeps crashing."""

from offnominal_agent.clock import now
from offnominal_agent.core.samples import SECOND
from offnominal_agent.runtime.incidents import Incidents

SUSPENSION = 600 * SECOND
_CRASHES_TO_TRIP = 3
"""One kill, by the kernel or by a person, proves nothing about what happened to be running."""


class CircuitBreaker:
    def __init__(self, incidents: Incidents) -> None:
        self.suspended: dict[str, int] = {}
        self.poisoned: dict[str, int] = {}
        """The journal position at which each monitor's messages are to be refused."""
        self._incidents = incidents
        self._crashes: dict[str, tuple[int, int]] = {}

    def hung(self, task: str, position: int) -> None:
        if self._is_suspended(task):
            # The next step gives up messages, which takes more proof than one slow call.
            self.crashed(task, position)
        else:
            self._trip(task, position, "hung")

    def crashed(self, task: str, position: int) -> None:
        last_position, count = self._crashes.get(task, (position, 0))
        count = count + 1 if position == last_position else 1
        self._crashes[task] = position, count % _CRASHES_TO_TRIP
        if count == _CRASHES_TO_TRIP:
            self._trip(task, position, f"crashed its worker {count} times at the same message")

    def _is_suspended(self, task: str) -> bool:
        return self.suspended.get(task, 0) > now()

    def _trip(self, task: str, position: int, deed: str) -> None:
        monitor, _, model = task.partition("/")
        if self._is_suspended(task):
            self.poisoned[monitor] = position
            text = f"{monitor} {deed} even without its detector, so the messages at that point are refused"
        else:
            culprit = "loading the model" if model else "the detector"
            text = f"{culprit} of {monitor} {deed}. It is tried again in 10 minutes, or at a reload"
        self.suspended[task] = now() + SUSPENSION
        self._incidents.post("detector", text, SUSPENSION / SECOND, about=monitor)
