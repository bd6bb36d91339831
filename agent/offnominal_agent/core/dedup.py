"""Takes repeats and wrongly dated rows out of a stream, before it is recorded or scored."""

import zlib
from dataclasses import replace
from functools import lru_cache

import numpy as np
from msgspec import Struct, field

from offnominal_agent.core.run_lengths import any_true, ffill_index
from offnominal_agent.core.samples import ABSENT, SECOND, Flag, Samples, join
from offnominal_detectors.contract import Array

REMEMBERED_ROWS = 1024
MAX_CLOCK_JUMP = 60 * SECOND
"""A row whose time gains this much more than the box's clock did needs the next row to bear it out."""
_UNDATED = int(Flag.UNTIMED | Flag.TICK | Flag.HISTORICAL)
_UNTIMED = int(Flag.UNTIMED)
_HALF = np.uint64(32)
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Deduplicator(Struct):
    recent: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    newest: int | None = None
    newest_received: int = 0
    shape: int = 0
    """A fingerprint of which channels the last row had."""
    coarse: bool = False
    """The source has given one time to different readings of a channel, so equal ones may be real too."""
    time: int | None = None
    received: int = 0
    stride: int = 0
    suspect: Samples | None = None

    def repeats(self, samples: Samples) -> Array:
        """Which rows equal a recent one in both source time and content."""
        prints = np.concatenate([self.recent, _fingerprints(samples)])
        known, times = len(self.recent), samples.times
        self.recent = prints[-REMEMBERED_ROWS:].copy()
        if self.newest is None:
            self.newest = int(times[0]) - 1
        if times[0] > self.newest and not any_true(times[1:] <= times[:-1]):
            self.newest, self.newest_received = int(times[-1]), int(samples.received[-1])
            self.shape = int((samples.values[-1] != ABSENT) @ _salts(samples.channels))
            return np.zeros(len(times), bool)
        order = np.argsort(prints, kind="stable")
        repeated = np.zeros(len(prints), bool)
        repeated[order[1:]] = (np.diff(prints[order]) == 0) & (np.diff(order) <= REMEMBERED_ROWS)
        repeated = repeated[known:] & (samples.flags & int(Flag.UNTIMED | Flag.TICK) == 0)
        dropped: Array = repeated & ~self._within_a_coarse_time(samples, repeated, self.newest)
        return dropped

    def _within_a_coarse_time(self, samples: Samples, repeated: Array, before: int) -> Array:
        newest = np.maximum.accumulate(np.concatenate([[before], samples.times]))
        first = ffill_index(np.concatenate([[True], np.diff(newest) > 0]))
        since = np.concatenate([[self.newest_received], samples.received])[first]
        shapes = np.append(np.uint64(self.shape), (samples.values != ABSENT) @ _salts(samples.channels))
        tied = (samples.times == newest[:-1]) & (samples.flags & _UNDATED == 0)
        coarse = self.coarse | np.logical_or.accumulate(tied & ~repeated & (shapes[1:] == shapes[:-1]))
        self.newest, self.newest_received = int(newest[-1]), int(since[-1])
        self.shape, self.coarse = int(shapes[-1]), bool(coarse[-1])
        within: Array = coarse & tied & (samples.received - since[1:] <= 2 * SECOND)
        return within

    def without_leaps(self, samples: Samples) -> tuple[Samples, int]:
        """The rows to go on with, and how many were set aside as dated in the future."""
        if not len(samples):
            return samples, 0
        if self.time is None and self.suspect is None and (samples.flags & _UNDATED).all():
            return samples, 0
        if self.suspect is None and not any_true(samples.flags & _UNDATED):
            lead = samples.times - samples.received
            before = 0 if self.time is None else self.time - self.received
            if lead[0] - before <= MAX_CLOCK_JUMP and not any_true(lead[1:] - lead[:-1] > MAX_CLOCK_JUMP):
                for row in range(max(len(samples) - 2, 0), len(samples)):
                    self._accept(int(samples.times[row]), int(samples.received[row]))
                return samples, 0
        return self._row_by_row(samples)

    def _row_by_row(self, samples: Samples) -> tuple[Samples, int]:
        waiting = None
        if self.suspect is not None:
            samples, waiting = join([self.suspect, samples]), 0
        times, received, flags = samples.times.tolist(), samples.received.tolist(), samples.flags.tolist()
        kept: list[int] = []
        set_aside = 0
        for row in range(0 if waiting is None else 1, len(times)):
            if flags[row] & _UNDATED:
                # A death notice has only the box's time, which must not make the source's next rows late.
                if (
                    self.time is not None
                    and not np.isfinite(samples.values[row]).any()
                    and flags[row] & _UNTIMED
                ):
                    times[row] = self.time + 1
                kept.append(row)
                continue
            if waiting is not None and times[row] >= times[waiting] - MAX_CLOCK_JUMP:
                self._accept(times[waiting], received[waiting])
                kept.append(waiting)
            elif waiting is not None:
                set_aside += 1
            waiting = row if self._leaps(times[row], received[row]) else None
            if waiting is None:
                self._accept(times[row], received[row])
                kept.append(row)
        self.suspect = None if waiting is None else samples.take(np.array([waiting]))
        return replace(samples, times=np.array(times)).take(np.array(kept, int)), set_aside

    def _leaps(self, time: int, received: int) -> bool:
        if self.time is None:
            return time - received > MAX_CLOCK_JUMP
        gained = time - self.time
        # A slow series that is replayed fast gains on the clock at every row.
        return gained - (received - self.received) > MAX_CLOCK_JUMP and gained > 10 * self.stride

    def _accept(self, time: int, received: int) -> None:
        self.stride = 0 if self.time is None else time - self.time
        self.time = time
        self.received = received


def _fingerprints(samples: Samples) -> Array:
    """64 bits a row, whatever the order of the channels and whichever others the batch holds."""
    bits = (np.ascontiguousarray(samples.values).view(np.uint64) ^ _salts(samples.channels)) * _MIX
    bits ^= bits >> _HALF
    bits *= samples.values != ABSENT
    prints: Array = bits @ _salts(samples.channels) + samples.times.view(np.uint64) * _MIX
    return prints


@lru_cache(maxsize=4096)
def _salts(channels: tuple[str, ...]) -> Array:
    checksums = np.array([zlib.crc32(channel.encode(errors="replace")) for channel in channels], np.uint64)
    return checksums * _MIX | np.uint64(1)
