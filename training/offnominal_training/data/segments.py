"""Stretches of a monitor's stream, cut and joined so that no window reaches across a cut."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from offnominal_agent.core.frame import Frame
from offnominal_agent.core.run_lengths import ffill_index, run_length, stride_for
from offnominal_agent.core.samples import Times
from offnominal_agent.core.steps import Steps
from offnominal_detectors.contract import Array


@dataclass(frozen=True, slots=True)
class Segment:
    """The fields of `Steps`. A camera's `values` are one column of `Frame` objects."""

    times: Times
    values: Array
    modes: Array
    reasons: Array
    ages: Array

    @classmethod
    def blank(cls, times: Times, values: Array) -> "Segment":
        """Steps of a running machine that each stand alone."""
        count = len(times)
        return cls(times, values, np.zeros(count), np.zeros(count, np.uint8), np.ones(count, int))

    @classmethod
    def of_frames(cls, frames: Sequence[Frame]) -> "Segment":
        column = np.fromiter(frames, object, len(frames)).reshape(-1, 1)
        return cls.blank(np.array([frame.time for frame in frames], np.int64), column)

    @property
    def frames(self) -> list[Frame]:
        return list(self.values[:, 0])

    @property
    def steps(self) -> Steps:
        return Steps(self.times, self.values, self.modes, self.reasons, self.ages)

    def __len__(self) -> int:
        return len(self.times)

    def rows(self, at: Array | slice) -> "Segment":
        """These steps with the ages that they had, for a caller that will mark the cuts itself."""
        return Segment(self.times[at], self.values[at], self.modes[at], self.reasons[at], self.ages[at])

    def numbered(self, numbers: Array) -> "Segment":
        """With a cut wherever `numbers` does not count on by one."""
        unbroken = run_length(np.diff(numbers, prepend=numbers[:1]) == 1) + 1
        return replace(self, ages=np.minimum(self.ages, unbroken))

    def take(self, at: Array) -> "Segment":
        return self.rows(at).numbered(at)

    def where(self, mask: Array) -> "Segment":
        return self.take(np.flatnonzero(mask))

    def windows_ending(self, ends: Array, window: int) -> "Segment":
        """The steps `ends`, in their order, each run of them led by the steps that its first window needs."""
        first_of_run = np.diff(ends, prepend=-2) != 1
        counts = np.where(first_of_run, np.minimum(window, ends + 1), 1)
        run_starts = np.zeros(counts.sum(), bool)
        run_starts[(np.cumsum(counts) - counts)[first_of_run]] = True
        positions = np.arange(counts.sum())
        at = np.repeat(ends - np.cumsum(counts) + 1, counts) + positions
        return self.rows(at).numbered(positions - ffill_index(run_starts))


def joined(segments: Sequence[Segment]) -> Segment:
    columns = zip(*((c.times, c.values, c.modes, c.reasons, c.ages) for c in segments), strict=True)
    return Segment(*map(np.concatenate, columns))


class BlockSampler:
    """Keeps at most about `most` of the steps that it is given, in blocks spread over all of them."""

    def __init__(self, width: int, most: int, window: int) -> None:
        self._block = max(most // 64, 8 * window) if window > 1 else 1
        self._most = max(most, 2 * self._block)
        self._stride = 1
        self._offered = 0
        none = np.zeros(0, np.int64)
        self._parts = [(none, none, Segment.blank(none, np.zeros((0, width))))]

    def add(self, steps: Segment, first: int, wanted: Array) -> None:
        """`first` is the number, in the whole stream, of the first of `steps`."""
        at = np.flatnonzero(wanted)
        blocks = (self._offered + np.arange(len(at))) // self._block
        self._offered += len(at)
        kept = blocks % self._stride == 0
        self._parts.append((blocks[kept], first + at[kept], steps.rows(at[kept])))
        stride = stride_for(-(-self._offered // self._block), self._most // self._block)
        if stride > self._stride:
            self._stride = stride
            blocks, numbers, segment = self._whole()
            kept = blocks % stride == 0
            self._parts = [(blocks[kept], numbers[kept], segment.rows(kept))]

    def segment(self) -> Segment:
        _, numbers, segment = self._whole()
        return segment.numbered(numbers)

    def _whole(self) -> tuple[Array, Array, Segment]:
        blocks, numbers, segments = zip(*self._parts, strict=True)
        return np.concatenate(blocks), np.concatenate(numbers), joined(segments)
