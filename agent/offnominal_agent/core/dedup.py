"""Takes repeats out of a stream, before it is recorded or scored."""

import zlib
from functools import lru_cache

import numpy as np
from msgspec import Struct, field

from offnominal_agent.core.run_lengths import any_true, ffill_index
from offnominal_agent.core.samples import ABSENT, SECOND, Flag, Samples
from offnominal_detectors.contract import Array

REMEMBERED_ROWS = 1024
_UNDATED = int(Flag.UNTIMED | Flag.TICK | Flag.HISTORICAL)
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
