"""Like with like: rows that come faster than those of the history are scored as their means."""

import numpy as np
from msgspec import Struct

from offnominal_agent.core.model import FOREVER, Layout
from offnominal_agent.core.run_lengths import ffill_index, run_length
from offnominal_agent.core.samples import MISSING, SECOND, Times
from offnominal_detectors.contract import Array, Floats

_SHORT_GAPS, _LONG_GAPS = 2, 3
_BACKLOG_GAP = SECOND // 5
"""Rows with no time that arrive closer than this have queued somewhere, and show nothing of their pace."""


class Pace(Struct):
    """Whether complete rows are coming faster than the history's ever did."""

    is_fast: bool = False
    short_gaps: int = _SHORT_GAPS - 1
    long_gaps: int = 0
    time: int = -FOREVER

    def goes_on(self, layout: Layout, gaps: Times) -> bool:
        """Whether rows so far apart are in order, at the history's pace, and so change nothing but `time`."""
        is_usual = gaps.min() >= layout.shortest_gap or not gaps[gaps < layout.shortest_gap].any()
        return bool(is_usual and not (self.is_fast or self.short_gaps))

    def feed(self, layout: Layout, times: Times, untimed: Array) -> Array:
        """Its answer after each of the rows."""
        gaps = np.diff(times, prepend=self.time)
        telling = (gaps > untimed * _BACKLOG_GAP) & (gaps < FOREVER // 2)
        short = run_length(gaps[telling] < layout.shortest_gap, self.short_gaps)
        long = run_length(4 * gaps[telling] >= 3 * layout.period, self.long_gaps)
        answers = np.concatenate([[self.is_fast], short >= _SHORT_GAPS])
        answers = answers[ffill_index(answers | np.concatenate([[True], long >= _LONG_GAPS]))]
        if len(short):
            self.is_fast, self.short_gaps, self.long_gaps = bool(answers[-1]), int(short[-1]), int(long[-1])
        self.time = int(times[-1]) if len(times) else self.time
        fast: Array = answers[np.cumsum(telling)]
        return fast


class Means(Struct):
    """The sum and the count of each channel's readings since the last step."""

    totals: Array | None = None

    def feed(self, readings: Floats, fresh: Array, rows: Array) -> Floats:
        """For steps made after so many `rows`: the mean of each channel that came twice, and else MISSING."""
        known = fresh & ~np.isnan(readings)
        parts = np.zeros((len(readings) + 2, 2, readings.shape[1]))
        parts[0] = 0 if self.totals is None else self.totals
        parts[1:-1, 0], parts[1:-1, 1] = np.where(known, readings, 0), known
        starts = np.concatenate([[0], rows + 1])
        totals = np.add.reduceat(parts, starts)
        totals[:-1][np.diff(starts) == 0] = 0
        self.totals = totals[-1].copy()
        sums, counts = totals[:-1, 0], totals[:-1, 1]
        return np.where(counts > 1, sums / np.maximum(counts, 1), MISSING)
