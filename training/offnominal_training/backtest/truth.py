"""What is known of a file's steps: which are faulty, and which are neither faulty nor normal."""

from dataclasses import dataclass

import numpy as np

from offnominal_agent.core.samples import DAY, Times
from offnominal_detectors.contract import Array
from offnominal_training.data.events import REPAIR, Event
from offnominal_training.data.time_ranges import within

LEAD_UP = 60 * DAY
"""How long before a failure an alarm may be a warning of it."""
EARLY_STEPS = 2
LATE_STEPS = 5
"""People log times roughly, so an alarm that begins this little before or after an event has caught it."""
RECOVERY_STEPS = 60
"""How long after an event the readings are not taken for normal."""


@dataclass(frozen=True, slots=True)
class Truth:
    source: str | None
    """Where it comes from, in words. None where nothing is known."""
    marked: Array
    """The steps that a label, a folder's name or a range calls faulty."""
    in_runs: bool
    """A run of marked steps is one fault, as in a stream. Each part, burst or frame is one of its own."""
    logged: list[Event]
    """The rows of the log that fall in the file's time."""
    faulty: Array
    """The marked steps, and those of logged events."""
    doubtful: Array
    """The steps around a row of the log, which do not count as normal."""
    period: int

    @classmethod
    def of(
        cls, times: Times, marks: dict[str, Array], events: list[Event], period: int, *, in_runs: bool
    ) -> "Truth":
        """`marks` holds the faulty steps by their source."""
        marked = np.logical_or.reduce([np.zeros(len(times), bool), *marks.values()])
        first, last = int(times.min()), int(times.max())
        # A recording often stops with the machine, some time before the failure is written down.
        logged = [
            each
            for each in events
            if each.end >= first and each.start <= last + REPAIR * (each.role == "failure")
        ]
        faulty = marked | within(times, [(each.start, each.end) for each in logged if each.role == "event"])
        doubtful = within(times, [_not_normal(each, period) for each in events])
        return cls(" and ".join(marks) or None, marked, in_runs, logged, faulty, doubtful, period)


def _not_normal(event: Event, period: int) -> tuple[int, int]:
    if event.role == "failure":
        return event.start - LEAD_UP, event.end + REPAIR
    return event.start - EARLY_STEPS * period, event.end + RECOVERY_STEPS * period
