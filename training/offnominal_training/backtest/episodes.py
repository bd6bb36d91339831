"""Where a whole run's episodes lie, from its verdicts alone."""

from dataclasses import dataclass

import numpy as np

from offnominal_agent.core.episodes.tracker import EpisodeRule, Tracker
from offnominal_agent.core.limits import Codes, Verdict
from offnominal_detectors.contract import Array


@dataclass(frozen=True, slots=True)
class EpisodeSpans:
    """Indices of steps, one of each for each episode."""

    first: Array
    last: Array
    alarmed: Array
    """Where its alarm was raised, or -1 for a review."""

    @classmethod
    def of(cls, rule: EpisodeRule, verdicts: Codes) -> "EpisodeSpans":
        stretches = Tracker().advance(rule, verdicts, is_open=False)
        bounds = [(each.start, each.stop, -1 if each.alarmed is None else each.alarmed) for each in stretches]
        first, stop, alarmed = np.array(bounds, int).reshape(-1, 3).T
        flagged = np.flatnonzero(verdicts >= Verdict.REVIEW)
        return cls(first, flagged[flagged.searchsorted(stop) - 1], alarmed)

    def __len__(self) -> int:
        return len(self.first)

    @property
    def alarms(self) -> int:
        return int((self.alarmed >= 0).sum())
