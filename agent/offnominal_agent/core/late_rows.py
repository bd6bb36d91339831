"""Gathers the rows that came late, so that they are scored in order of time, however they came."""

from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

import numpy as np
from msgspec import Struct

from offnominal_agent.core.samples import ABSENT, MINUTE, SECOND, Flag, Samples, join

_QUIET = 3 * SECOND
_QUIET_IF_INCOMPLETE = 15 * SECOND
"""A gateway may send one tag's buffer after another."""
_LONGEST_WAIT = 10 * MINUTE
_MOST_VALUES = 2**17


class LateRows(Struct):
    waiting: Samples | None = None
    """In the order in which they came."""
    heard: set[str] = set()
    """The channels of those rows, in lower case."""
    scored_to: int = 0
    """The time of the last row that was scored."""
    scored_at: int = 0
    """When it came."""
    newest: dict[str, tuple[int, float]] = {}
    """The time and value of some channels' newest late readings."""

    def add(self, rows: Samples, kept: Collection[str] = ()) -> None:
        """It notes the newest reading of the channels that are `kept`."""
        rows = replace(rows, flags=rows.flags & ~np.uint8(Flag.HISTORICAL))
        self.waiting = rows if self.waiting is None else join([self.waiting, rows])
        said = np.flatnonzero((rows.values != ABSENT).any(axis=0))
        self.heard |= {rows.channels[column].casefold() for column in said}
        for name, values in zip(kept, rows.columns(tuple(kept)).T, strict=True):
            readings = zip(
                rows.times[values != ABSENT].tolist(), values[values != ABSENT].tolist(), strict=True
            )
            if newest := max([*readings, self.newest.get(name, ())]):
                self.newest[name] = newest

    def are_due(self, now: int, channels: Collection[str]) -> bool:
        """A whole row has these `channels`."""
        if (rows := self.waiting) is None:
            return False
        is_complete = all(name.casefold() in self.heard for name in channels)
        is_quiet = abs(now - int(rows.received[-1])) >= (_QUIET if is_complete else _QUIET_IF_INCOMPLETE)
        return is_quiet or rows.values.size >= _MOST_VALUES or now - rows.received[0] >= _LONGEST_WAIT

    def take_runs(self, longest_gap: int) -> list[Samples]:
        rows, self.waiting, self.heard = self.waiting, None, set()
        if rows is None:
            return []
        rows = rows.take(np.argsort(rows.times, kind="stable"))
        cuts = np.flatnonzero(np.diff(rows.times) > longest_gap) + 1
        return [rows.take(slice(start, stop)) for start, stop in pairwise([0, *cuts.tolist(), len(rows)])]

    def take_newest(self, now: int) -> dict[str, tuple[int, float]]:
        """Once no more late rows are coming."""
        if self.waiting is not None or abs(now - self.scored_at) < _QUIET:
            return {}
        newest, self.newest = self.newest, {}
        return newest
