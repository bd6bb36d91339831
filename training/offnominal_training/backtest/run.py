"""What a pipeline made of a file: its steps, and its episodes by kind."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.scoring import Scores
from offnominal_detectors.contract import Array
from offnominal_training.offline import EpisodeSteps


@dataclass(frozen=True)
class Run:
    steps: Scores
    episodes: list[Episode]
    located: EpisodeSteps

    @cached_property
    def alarms(self) -> list[Episode]:
        """In the order in which they sounded. A change that has become wear is one of them."""
        return sorted((each for each in self.episodes if each.alarmed is not None), key=began)

    @cached_property
    def reviews(self) -> list[Episode]:
        return [each for each in self.episodes if each.kind == "machine" and each.alarmed is None]

    @cached_property
    def changes(self) -> list[Episode]:
        return [each for each in self.episodes if each.kind == "change"]

    @cached_property
    def others(self) -> list[Episode]:
        """Those of instruments and unknown modes."""
        return [each for each in self.episodes if each.kind not in ("machine", "change")]

    @cached_property
    def under_alarm(self) -> Array:
        """For each step."""
        standing = np.zeros(len(self.steps.times), bool)
        for alarmed, last in zip(self.located.alarmed.tolist(), self.located.last.tolist(), strict=True):
            if alarmed >= 0:
                standing[alarmed : last + 1] = True
        return standing


def raised(episode: Episode) -> int:
    """When people could first see it."""
    return episode.started if episode.raised is None else episode.raised


def began(episode: Episode) -> int:
    """When it became what it is: an alarm, or else something to review."""
    return raised(episode) if episode.alarmed is None else episode.alarmed
