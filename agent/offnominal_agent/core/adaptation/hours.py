"""Tables with a row for each hour of running, oldest first."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from offnominal_agent.core.samples import HOUR, Times
from offnominal_detectors.contract import Array, Floats


class Hours(NamedTuple):
    """How the steps of a batch fall into hours."""

    of_step: Array
    """0 for the hour that was under way, 1 for the next, and so on."""
    ended: int

    @classmethod
    def of(cls, times: Times, latest: int) -> "Hours":
        """`latest` is the time of the step before them."""
        numbers = np.cumsum(np.diff(times // HOUR, prepend=latest // HOUR) != 0)
        return cls(numbers, int(numbers[-1]))

    def gather(self, how: np.ufunc, table: Array, values: Array, at: Array | slice = slice(None)) -> Array:
        """The table, whose last row is the hour under way, with the values of the steps `at` taken in."""
        table = np.concatenate([table, np.zeros((self.ended, *table.shape[1:]), table.dtype)])
        if len(values):
            numbers = self.of_step[at]
            starts = np.flatnonzero(np.diff(numbers, prepend=-1))
            rows = len(table) - 1 - self.ended + numbers[starts]
            table[rows] = how(table[rows], how.reduceat(values, starts, dtype=table.dtype))
        return table

    def records(self, at: Array, values: Array, table: Array) -> Array:
        """Which of the steps `at` is the highest of its hour so far. `table` holds the highest before."""
        # Lifting each hour above the last lets one running maximum serve them all.
        heights = np.log1p(np.concatenate([table[-1:], values.astype(table.dtype)]).clip(0)).astype(
            np.float32
        )
        heights = heights.astype(float) + 128.0 * np.concatenate([[0], self.of_step[at]])
        is_record: Array = heights[1:] > np.maximum.accumulate(heights)[:-1]
        return is_record


def trailing(table: Array, length: int, count: int, share: float = 0.5) -> Array:
    """A quantile of the latest `length` rows, after each of the last `count`. Earlier rows are 0."""
    rows = table[max(len(table) - length - count + 1, 0) :]
    if not rows.any():
        return np.zeros((count, *table.shape[1:]))
    lacking = np.zeros((length + count - 1 - len(rows), *table.shape[1:]), table.dtype)
    ordered = np.sort(sliding_window_view(np.concatenate([lacking, rows]), length, axis=0))
    position = share * (length - 1)
    found: Array = (ordered[..., int(position)].astype(float) + ordered[..., -int(-position // 1)]) / 2
    return found


def median(rows: Array) -> Floats:
    """Down each column, in a tenth of the time that NumPy's takes on a small table."""
    ordered = np.sort(rows, axis=0)
    middle: Floats = (ordered[(len(rows) - 1) // 2] + ordered[len(rows) // 2]) / 2
    return middle


def padded_median(rows: Array, length: int) -> Floats:
    """Of so many rows, where those that are lacking are 0."""
    return median(np.vstack([np.zeros((length - len(rows), rows.shape[1])), rows]))
