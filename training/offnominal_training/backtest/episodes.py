"""Where a whole run's episodes lie, from its verdicts alone, by the rules that the agent applies live."""

from dataclasses import dataclass

import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.limits import Codes, Verdict
from offnominal_agent.core.run_lengths import run_length
from offnominal_detectors.contract import Array


@dataclass(frozen=True, slots=True)
class EpisodeSpans:
    """Indices of steps, one of each for each episode."""

    first: Array
    last: Array
    alarmed: Array
    """Where its alarm was raised, or -1 for a review."""

    @classmethod
    def of(cls, monitor: Monitor, verdicts: Codes) -> "EpisodeSpans":
        delay = monitor.steps_to_open
        each_alone = monitor.kind == "frames" and monitor.feed == "parts"
        group = np.cumsum(
            run_length(verdicts == Verdict.NORMAL) >= (0 if each_alone else monitor.steps_to_close)
        )
        opening = np.flatnonzero(sustained(monitor, verdicts, Verdict.REVIEW))
        groups, firsts = np.unique(group[opening], return_index=True)
        flagged = np.flatnonzero(verdicts >= Verdict.REVIEW)
        last = flagged[np.searchsorted(group[flagged], groups, "right") - 1]
        alarming = np.flatnonzero(sustained(monitor, verdicts, Verdict.ANOMALY))
        with_alarm, earliest = np.unique(group[alarming], return_index=True)
        alarmed = np.full(len(groups), -1)
        alarmed[np.searchsorted(groups, with_alarm)] = alarming[earliest]
        return cls(opening[firsts] - (0 if each_alone else delay - 1), last, alarmed)

    def __len__(self) -> int:
        return len(self.first)

    @property
    def alarms(self) -> int:
        return int((self.alarmed >= 0).sum())


def sustained(monitor: Monitor, verdicts: Codes, level: Verdict) -> Array:
    """The steps at which the verdict has been this bad for long enough to count."""
    lasted: Array = run_length(verdicts >= level) >= monitor.steps_to_open
    return lasted
