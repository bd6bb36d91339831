"""Readings of a running machine, scored on a window of recent steps."""

from offnominal_agent.core.episodes.tracker import EpisodeRule
from offnominal_agent.kinds.sensors import Sensors


class Series(Sensors):
    name = "series"
    takes = ("windows", "vectors")
    is_awaited = False

    @property
    def is_continuous(self) -> bool:
        return True

    def episode_rule(self, period: int) -> EpisodeRule:
        # A machine that coasts to a stop looks wrong for a moment before its run condition fails.
        delay = self.monitor.delay or (10 if self.monitor.run_when else 3)
        return EpisodeRule(delay, self.monitor.clear_after or 60)


KIND = Series
