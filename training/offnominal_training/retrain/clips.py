"""Stretches of a monitor's stream, cut and joined so that no window reaches across a cut."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from offnominal_agent.core.camera.frame import Frame
from offnominal_agent.core.samples import Times
from offnominal_agent.core.streaks import latest, streak
from offnominal_detectors.contract import Array


@dataclass(frozen=True, slots=True)
class Clip:
    """The fields of `Steps`. A camera's `values` are one column of `Frame` objects."""

    times: Times
    values: Array
    modes: Array
    reasons: Array
    ages: Array

    @classmethod
    def blank(cls, times: Times, values: Array) -> "Clip":
        """Steps of a running machine that each stand alone."""
        count = len(times)
        return cls(times, values, np.zeros(count), np.zeros(count, np.uint8), np.ones(count, int))

    @classmethod
    def of_frames(cls, frames: Sequence[Frame]) -> "Clip":
        column = np.fromiter(frames, object, len(frames)).reshape(-1, 1)
        return cls.blank(np.array([frame.time for frame in frames], np.int64), column)

    @property
    def frames(self) -> list[Frame]:
        return list(self.values[:, 0])

    def __len__(self) -> int:
        return len(self.times)

    def rows(self, at: Array | slice) -> "Clip":
        """These steps with the ages that they had, for a caller that will mark the cuts itself."""
        return Clip(self.times[at], self.values[at], self.modes[at], self.reasons[at], self.ages[at])

    def numbered(self, numbers: Array) -> "Clip":
        """With a cut wherever `numbers` does not count on by one."""
        unbroken = streak(np.diff(numbers, prepend=numbers[:1]) == 1) + 1
        return replace(self, ages=np.minimum(self.ages, unbroken))

    def take(self, at: Array) -> "Clip":
        return self.rows(at).numbered(at)

    def where(self, mask: Array) -> "Clip":
        return self.take(np.flatnonzero(mask))

    def windows_ending(self, ends: Array, window: int) -> "Clip":
        """The steps `ends`, in their order, each run of them led by the steps that its first window needs."""
        first_of_run = np.diff(ends, prepend=-2) != 1
        counts = np.where(first_of_run, np.minimum(window, ends + 1), 1)
        run_starts = np.zeros(counts.sum(), bool)
        run_starts[(np.cumsum(counts) - counts)[first_of_run]] = True
        positions = np.arange(counts.sum())
        at = np.repeat(ends - np.cumsum(counts) + 1, counts) + positions
        return self.rows(at).numbered(positions - latest(run_starts))


def joined(clips: Sequence[Clip]) -> Clip:
    columns = zip(*((c.times, c.values, c.modes, c.reasons, c.ages) for c in clips), strict=True)
    return Clip(*map(np.concatenate, columns))


class Collector:
    """Keeps at most about `most` of the steps that it is given, in blocks spread over all of them."""

    def __init__(self, width: int, most: int, window: int) -> None:
        self._block = max(most // 64, 8 * window) if window > 1 else 1
        self._most = max(most, 2 * self._block)
        self._stride = 1
        self._offered = 0
        self._kept = 0
        none = np.zeros(0, np.int64)
        self._parts = [(none, none, Clip.blank(none, np.zeros((0, width))))]

    def add(self, steps: Clip, first: int, wanted: Array) -> None:
        """`first` is the number, in the whole stream, of the first of `steps`."""
        at = np.flatnonzero(wanted)
        blocks = (self._offered + np.arange(len(at))) // self._block
        self._offered += len(at)
        kept = blocks % self._stride == 0
        self._parts.append((blocks[kept], first + at[kept], steps.rows(at[kept])))
        self._kept += int(kept.sum())
        while self._kept > self._most:
            self._stride *= 2
            blocks, numbers, clip = self._whole()
            kept = blocks % self._stride == 0
            self._parts = [(blocks[kept], numbers[kept], clip.rows(kept))]
            self._kept = int(kept.sum())

    def clip(self) -> Clip:
        _, numbers, clip = self._whole()
        return clip.numbered(numbers)

    def _whole(self) -> tuple[Array, Array, Clip]:
        blocks, numbers, clips = zip(*self._parts, strict=True)
        return np.concatenate(blocks), np.concatenate(numbers), joined(clips)
