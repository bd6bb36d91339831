"""Tells a machine that is off from a run condition that said so once, and then fell silent.

A tag that is sent on change is silent through every stop, so silence alone proves nothing. It counts only
where the tag has been in the habit of repeating itself, or where the other channels read as they do when the
machine runs. A silence that ends with the tag being heard shows how long one may be.
"""

import numpy as np
from msgspec import Struct

from offnominal_agent.core.align import Aligned
from offnominal_agent.core.model import Layout
from offnominal_agent.core.run_lengths import any_true, run_length
from offnominal_agent.core.samples import MINUTE
from offnominal_detectors.contract import Array

_LEAST_STEPS = 30
_COASTING = 5 * MINUTE
"""For so long after a stop, a machine may still look as if it ran."""
_REPEATS_IN_A_HABIT = 10


class RunConditionWatch(Struct):
    heard: int = 0
    was_off: bool = False
    repeats: int = 0
    silent_steps: int = 0
    longest: int = 0
    """In steps."""
    since_heard: int = 0
    longest_gap: int = 0
    """The same two, whether the machine is off or not."""

    def feed(self, layout: Layout, aligned: Aligned, is_off: Array) -> Array:
        """The steps at which "off" is no longer believed."""
        is_heard = np.diff(aligned.heard, prepend=self.heard) != 0
        repeats = self.repeats + np.cumsum(is_heard & ~np.diff(is_off, prepend=self.was_off))
        self.heard, self.was_off, self.repeats = int(aligned.heard[-1]), bool(is_off[-1]), int(repeats[-1])
        since_heard, longest_gap = _runs(~is_heard, is_heard, self.since_heard, self.longest_gap)
        self.since_heard, self.longest_gap = int(since_heard[-1]), int(longest_gap[-1])
        is_silent = is_off & ~is_heard
        if not (self.silent_steps or any_true(is_silent)):
            return np.zeros(len(is_off), bool)

        is_periodic = repeats >= _REPEATS_IN_A_HABIT
        is_suspect = is_silent & (is_periodic | _looks_running(layout, aligned))
        silent_steps, longest = _runs(is_suspect, is_heard, self.silent_steps, self.longest)
        self.silent_steps, self.longest = int(silent_steps[-1]), int(longest[-1])
        allowed = np.where(is_periodic, 3 * longest_gap, np.maximum(3 * longest, _COASTING // layout.period))
        lapsed: Array = silent_steps > np.maximum(allowed, _LEAST_STEPS)
        return lapsed


def _runs(counts: Array, is_heard: Array, before: int, longest: int) -> tuple[Array, Array]:
    """The length of the run so far, and of the longest that has ended with the tag being heard."""
    lengths = run_length(counts, before)
    ended = np.concatenate([[before], lengths[:-1]]) * is_heard
    return lengths, np.maximum(np.maximum.accumulate(ended), longest)


def _looks_running(layout: Layout, aligned: Aligned) -> Array:
    """A fault may have moved a quarter of the channels. Counters say nothing here, since they are totals."""
    judged = [at for at, name in enumerate(layout.watched) if name not in layout.counters]
    values, (low, high) = aligned.values[:, judged], layout.usual[:, judged]
    looks_running: Array = 4 * ((values >= low) & (values <= high)).sum(axis=1) >= max(3 * len(judged), 1)
    return looks_running
