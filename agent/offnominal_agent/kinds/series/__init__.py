"""Readings of a running machine, scored on a window of recent steps."""

from offnominal_agent.core.episodes.tracker import EpisodeRule
from offnominal_agent.core.run_lengths import steps_in
from offnominal_agent.core.samples import MINUTE
from offnominal_agent.kinds.sensors import Sensors


class Series(Sensors):
    name = "series"
    takes = ("windows", "vectors")
    is_awaited = False

    @property
    def is_continuous(self) -> bool:
        return True

    def episode_rule(self, period: int) -> EpisodeRule:
        delay = steps_in(MINUTE, period, 1, 3)
        if self.monitor.run_when:
            # A machine that coasts to a stop looks wrong for a moment before its run condition fails.
            delay = max(steps_in(MINUTE, period, 1, 10), steps_in(30 * MINUTE, period, 2, 3))
        clear_after = steps_in(30 * MINUTE, period, 3, 60)
        return EpisodeRule(self.monitor.delay or delay, self.monitor.clear_after or clear_after)


KIND = Series
