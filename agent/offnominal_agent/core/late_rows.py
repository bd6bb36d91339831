"""Gathers the rows that came late, so that they are scored in order of time, however they came."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from msgspec import Struct

from offnominal_agent.core.samples import SECOND, Flag, Samples, join

_WAIT = 3 * SECOND
_MOST_VALUES = 2**16


class LateRows(Struct):
    waiting: list[Samples] = []
    scored_to: int = 0
    """The time of the last row that was scored."""
    scored_at: int = 0
    """When it came."""

    def add(self, rows: Samples) -> None:
        self.waiting.append(replace(rows, flags=rows.flags & ~np.uint8(Flag.HISTORICAL)))

    def are_due(self, now: int) -> bool:
        if not self.waiting:
            return False
        channels = {channel for part in self.waiting for channel in part.channels}
        is_full = len(channels) * sum(map(len, self.waiting)) >= _MOST_VALUES
        return is_full or abs(now - int(self.waiting[0].received[0])) >= _WAIT

    def take_runs(self, longest_gap: int) -> list[Samples]:
        rows, self.waiting = join(self.waiting), []
        rows = rows.take(np.argsort(rows.times, kind="stable"))
        cuts = np.flatnonzero(np.diff(rows.times) > longest_gap) + 1
        return [rows.take(slice(start, stop)) for start, stop in pairwise([0, *cuts.tolist(), len(rows)])]
