"""Puts rows back in order of time, where a gateway sends a stretch of one tag and then of the next."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from msgspec import Struct

from offnominal_agent.core.run_lengths import any_true
from offnominal_agent.core.samples import ABSENT, SECOND, Flag, Samples, join
from offnominal_agent.core.timeline import UNDATED, ChannelClock

_QUIET = SECOND
_LONGEST_WAIT = 10 * SECOND
_MOST_VALUES = 2**19
_FASTER = 10
"""Than real time, at which rows are a stretch from the past."""


class Reorder(Struct):
    waiting: list[Samples] = []
    last_stretch: int = 0
    """When a stretch last came."""

    def keeps(self, rows: Samples, width: int) -> bool:
        """Whether the rows must wait. A monitor's whole row has `width` channels."""
        if _hold_a_stretch(rows, width):
            self.last_stretch = int(rows.received[-1])
        elif not (self.waiting and len(rows)):
            return False
        self.waiting.append(rows)
        return True

    def is_due(self, now: int) -> bool:
        if not self.waiting:
            return False
        width = len({channel for part in self.waiting for channel in part.channels})
        is_full = width * sum(map(len, self.waiting)) >= _MOST_VALUES
        is_overdue = abs(now - int(self.waiting[0].received[0])) >= _LONGEST_WAIT
        return is_full or is_overdue or abs(now - self.last_stretch) >= _QUIET

    def release(self, clocks: Mapping[str, ChannelClock]) -> Samples:
        """As one message. A row with no time of its own stays behind the row that it followed."""
        rows, self.waiting = join(self.waiting), []
        offsets = np.array([clocks[name].offset if name in clocks else 0 for name in rows.channels])
        times = rows.times + offsets[(rows.values != ABSENT).argmax(axis=1)]
        is_dated = rows.flags & (UNDATED - Flag.HISTORICAL) == 0
        latest = np.maximum.accumulate(np.where(is_dated, times, times.min()))
        rows = rows.take(np.argsort(np.where(is_dated, times, latest), kind="stable"))
        return replace(rows, received=np.full(len(rows), rows.received.max()))


def _hold_a_stretch(rows: Samples, width: int) -> bool:
    """Three rows running with the same few channels, which come far faster than they were read."""
    if len(rows) < 3 or (len(rows.channels) >= width and ABSENT not in rows.values[-1].tolist()):
        return False
    follows = _FASTER * np.diff(rows.received) < np.diff(rows.times)
    if not any_true(follows):
        return False
    present = rows.values != ABSENT
    follows &= (present[1:] == present[:-1]).all(axis=1) & (2 * present[1:].sum(axis=1) <= width)
    return any_true(follows[1:] & follows[:-1])
