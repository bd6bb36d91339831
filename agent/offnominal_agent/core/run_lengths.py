"""Counting along a stream that arrives in batches."""

import numpy as np

from offnominal_detectors.contract import Array


def any_true(values: Array) -> bool:
    """`values.any()`, in a quarter of the time on a small batch."""
    return bool(np.count_nonzero(values))


def any_in_row(values: Array) -> Array:
    found: Array = np.logical_or.reduce(values, axis=1)
    return found


def as_slice(indices: Array, shift: int = 0) -> Array | slice:
    """Ascending indices, as a slice where they are consecutive, which takes no copy."""
    first, last = int(indices[0]) + shift, int(indices[-1]) + shift
    return slice(first, last + 1) if last - first + 1 == len(indices) else indices + shift


def run_length(mask: Array, before: Array | int = 0) -> Array:
    """How many rows in a row have been true, down each column. `before` carries on from the last batch."""
    position = np.arange(1, len(mask) + 1).reshape(-1, *[1] * (mask.ndim - 1))
    last_false = np.maximum.accumulate(np.where(mask, -np.asarray(before), position), axis=0)
    counts: Array = position - last_false
    return counts


def ffill_index(mask: Array) -> Array:
    """For each row, the last row so far that was true, down each column. Row 0 counts as true."""
    position = np.arange(len(mask)).reshape(-1, *[1] * (mask.ndim - 1))
    rows: Array = np.maximum.accumulate(position * mask, axis=0)
    return rows


def spans(mask: Array) -> list[tuple[int, int]]:
    """The start and stop of each run of true."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def steps_in(span: int, period: int, least: int, most: int) -> int:
    """A default that follows time, for slow data, and is a count of steps for fast data."""
    return min(max(round(span / period), least), most)


def stride_for(count: int, most: int) -> int:
    """The least power of two that thins so many items to `most`. Doubling it keeps half of those kept."""
    return 1 << max(-(-count // most) - 1, 0).bit_length()
