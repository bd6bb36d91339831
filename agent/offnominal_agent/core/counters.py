"""The steps at which a counter's change says nothing of the machine.

A total falls when it is reset or rolls over, and when a gateway sends a stale value or a stray zero. Which
it was shows only later, so every fall is treated alike: it has no rate, nor has a brief rest at the fallen
value, nor has a leap that takes most of the fall back.
"""

import numpy as np
from msgspec import Struct

from offnominal_agent.core.run_lengths import any_true, ffill_index, run_length
from offnominal_agent.core.samples import MISSING
from offnominal_agent.core.sensor_health import BRIDGED_STEPS, STEPS_TO_FAULT
from offnominal_detectors.contract import Array, Floats

_LONGEST_REST = STEPS_TO_FAULT - 3
"""With the fall before it and the leap after it, this is too short to count as a dead sensor."""
_REMEMBERED = _LONGEST_REST + BRIDGED_STEPS + 3


class CounterFalls(Struct):
    recent: Array
    """(steps, counters): the latest totals, with a missing one as the one before it."""
    before: Array
    depth: Array
    """The total before each counter's latest fall, and how far it fell."""

    @classmethod
    def start(cls, totals: Floats) -> "CounterFalls":
        unknown = np.full(len(totals), MISSING)
        return cls(np.tile(totals, (_REMEMBERED, 1)), unknown, unknown)

    def doubted(self, totals: Floats) -> Array:
        """For each of the next steps' totals, whether the change to it is no rate."""
        known = _filled(np.vstack([self.recent, totals]))
        self.recent = known[-_REMEMBERED:].copy()
        changes, new = np.diff(known, axis=0), slice(_REMEMBERED - 1, None)
        previous, change = known[:-1][new], changes[new]
        if not any_true(changes < 0) and not any_true(previous < self.before):
            return np.zeros(totals.shape, bool)
        fell = change < 0
        before = _filled(np.vstack([self.before, np.where(fell, previous, MISSING)]))
        depth = _filled(np.vstack([self.depth, np.where(fell, -change, MISSING)]))
        self.before, self.depth = before[-1].copy(), depth[-1].copy()
        leaps_back = (previous < before[1:]) & (2 * change > depth[1:])
        doubted: Array = fell | leaps_back | _rests_after_fall(changes)[new]
        return doubted


def _rests_after_fall(changes: Floats) -> Array:
    """A counter that was at rest when it fell, as a daily total is at night, may well stay at rest."""
    rest = run_length(changes == 0)
    rest_before = np.roll(rest, 1, axis=0)
    fell_running = (changes < 0) & (rest_before <= BRIDGED_STEPS)
    rests: Array = np.take_along_axis(fell_running, ffill_index(changes != 0), axis=0)
    return rests & (rest <= _LONGEST_REST)


def _filled(values: Floats) -> Floats:
    return np.take_along_axis(values, ffill_index(~np.isnan(values)), axis=0)
