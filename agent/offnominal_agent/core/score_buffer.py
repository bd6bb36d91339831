"""A sensor monitor's latest steps, with their scores and verdicts, and the windows that they make."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from offnominal_agent.core.limits import Codes
from offnominal_agent.core.model import FOREVER
from offnominal_agent.core.run_lengths import ffill_index
from offnominal_agent.core.samples import Times
from offnominal_agent.core.steps import Steps
from offnominal_detectors.contract import Array, Floats


@dataclass(slots=True)
class ScoreBuffer:
    """Consecutive steps with their scores. An array that would say nothing is None."""

    times: Times
    values: Floats
    modes: Floats
    scores: Floats
    verdicts: Codes
    ages: Array | None = None
    """Only where a window may be padded."""
    offsets: Array | None = None
    """(steps, watched channels): what was taken off a step's window to score it, or NaN if left out."""

    @classmethod
    def empty(cls, width: int) -> "ScoreBuffer":
        none = np.zeros(0)
        return cls(none.astype(np.int64), np.zeros((0, width)), none, none, none.astype(np.uint8))

    def __len__(self) -> int:
        return len(self.times)

    def followed_by(self, steps: Steps, *, with_ages: bool) -> "ScoreBuffer":
        """A longer buffer, whose new steps are not yet scored."""
        count = len(steps.times)
        longer = ScoreBuffer(
            np.concatenate([self.times, steps.times]),
            np.concatenate([self.values, steps.values]),
            np.concatenate([self.modes, steps.modes]),
            np.concatenate([self.scores, np.full(count, np.nan)]),
            np.concatenate([self.verdicts, np.zeros(count, np.uint8)]),
        )
        if with_ages:
            ages = np.full(len(self), FOREVER) if self.ages is None else self.ages
            longer.ages = np.concatenate([ages, steps.ages])
        if self.offsets is not None and self.offsets.any():
            longer.offsets = np.pad(self.offsets, ((0, count), (0, 0)))
        return longer

    def last(self, count: int) -> "ScoreBuffer":
        parts = (getattr(self, name) for name in _FIELDS)
        kept: list[Any] = [None if part is None else part[-count:].copy() for part in parts]
        return ScoreBuffer(*kept)


_FIELDS = [field.name for field in fields(ScoreBuffer)]


def windows(values: Floats, length: int) -> Floats:
    """(windows, steps, channels) as a view. Window i ends at step i + length - 1."""
    # sliding_window_view would cost a tenth of the time that a small batch takes.
    values = np.ascontiguousarray(values)
    shape, row = (len(values) - length + 1, length, values.shape[1]), values.shape[1] * values.itemsize
    return np.ndarray(shape, values.dtype, values.data.toreadonly(), strides=(row, row, values.itemsize))


def padded(ages: Array, length: int) -> tuple[Array, Array]:
    """Steps to take so that each run begins with a window of its first, and where each step then lies."""
    counts = np.where(ages == 1, length, 1)
    counts[0] = length
    return np.repeat(np.arange(len(ages)), counts), np.cumsum(counts) - 1


def mended(windows: Floats) -> Floats:
    """Bridges the dropouts of a channel that is back, so that one that flickers is still watched."""
    steps = windows.swapaxes(0, 1)
    known = ~np.isnan(steps)
    before = ffill_index(known)
    after = len(steps) - 1 - ffill_index(known[::-1])[::-1]
    left, right = (np.take_along_axis(steps, side, axis=0) for side in (before, after))
    left = np.where(np.isnan(left), right, left)
    position = np.arange(len(steps))[:, None, None]
    line = left + (right - left) * (position - before) / np.maximum(after - before, 1)
    mendable = known[-1] & (2 * known.sum(axis=0) > len(steps))
    return np.where(mendable & ~known, line, steps).swapaxes(0, 1)
