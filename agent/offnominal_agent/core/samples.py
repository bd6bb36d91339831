"""The one form that every payload and history file is read into."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntFlag
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from offnominal_detectors.contract import Array, Floats

Times = NDArray[np.int64]
"""Microseconds since 1970, UTC."""
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MAX_CHANNELS = 2000
SAMPLE_RATE = "sample_rate"
"""The channel that carries a burst's rate beside its features, whatever the monitor leaves out."""

MISSING = np.nan
"""The source spoke of this channel and had no good value: null, bad quality, a sentinel, or not a number."""
ABSENT = np.inf
"""The row says nothing of this channel, so its last value stands. A real infinity is read as MISSING."""


class Flag(IntFlag):
    BREAK = 1
    """Data may have been lost before this row, so no window reaches back past it."""
    RETAINED = 2
    """The broker's stored copy: a tag's last value, but no sign of life."""
    HISTORICAL = 4
    """Sent after the fact, or wrongly dated. It is recorded, and takes no part in the live steps."""
    UNTIMED = 8
    """The source gave no time, so `times` is the time of receipt, or the row number in a file."""
    TICK = 16
    """No sample: it marks that time has passed for channels that are sent on change."""
    REPORT_BY_EXCEPTION = 32
    """The protocol reports the source's death, so until then its silence means unchanged."""
    SET_BACK = 64
    """The monitor's clock goes back to this row's time."""
    DOUBTED = 128
    """No sample: the channels that it marks as MISSING may have changed unheard."""


NO_SAMPLE = int(Flag.RETAINED | Flag.DOUBTED)
"""Rows that bear on held values, but make no step and are no sign of life."""


@dataclass(frozen=True, slots=True)
class Samples:
    """Rows of readings. A row is what a source said about one instant."""

    channels: tuple[str, ...]
    times: Times
    received: Times
    values: Floats
    """(rows, channels): a finite reading, MISSING or ABSENT."""
    flags: NDArray[np.uint8]
    words: dict[float, str] = field(default_factory=dict)
    """The text behind each `word_code` among the values."""

    @classmethod
    def of(cls, channels: Sequence[str], times: Array, values: Array, flag: int = 0) -> Self:
        """Rows that were received at their own time, as those of a file are taken to be."""
        times = np.asarray(times, np.int64)
        values = np.asarray(values, np.float64).reshape(len(times), len(channels))
        return cls(tuple(channels), times, times, values, np.full(len(times), flag, np.uint8))

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: Array | slice) -> Self:
        return replace(
            self,
            times=self.times[rows],
            received=self.received[rows],
            values=self.values[rows],
            flags=self.flags[rows],
        )

    def without(self, flags: int) -> Self:
        """The rows that have none of these flags."""
        marked = self.flags & flags
        return self.take(marked == 0) if np.count_nonzero(marked) else self

    def batches(self) -> list[Self]:
        """In pieces that are large enough to be cheap a row, and small enough to stay in the cache."""
        length = max(2**17 // max(len(self.channels), 8), 256)
        if 0 < len(self) <= length:
            return [self]
        return [self.take(slice(start, start + length)) for start in range(0, len(self), length)]

    def columns(self, channels: tuple[str, ...]) -> Floats:
        """The values of these channels in this order, ABSENT for any that the rows lack."""
        if channels == self.channels:
            return self.values
        wanted, found = _matching(channels, self.channels)
        values = np.full((len(self), len(channels)), ABSENT)
        values[:, wanted] = self.values[:, found]
        return values


@lru_cache(maxsize=4096)
def _matching(wanted: tuple[str, ...], held: tuple[str, ...]) -> tuple[list[int], list[int]]:
    """Positions on each side of the names they share. Letter case counts only where it tells two apart."""
    exact = {name: index for index, name in enumerate(held)}
    folded = {name.casefold(): exact[name] for name in exact.keys() - set(wanted)}
    pairs = {index: exact.get(name, folded.get(name.casefold())) for index, name in enumerate(wanted)}
    shared = {index: position for index, position in pairs.items() if position is not None}
    return list(shared), list(shared.values())


def join(parts: Sequence[Samples]) -> Samples:
    """One batch from several, with the channels of all of them."""
    if len(parts) == 1:
        return parts[0]
    shapes = dict.fromkeys(part.channels for part in parts)
    channels = tuple(dict.fromkeys(channel for shape in shapes for channel in shape))
    return Samples(
        channels,
        np.concatenate([part.times for part in parts]),
        np.concatenate([part.received for part in parts]),
        np.concatenate([part.columns(channels) for part in parts]),
        np.concatenate([part.flags for part in parts]),
        {code: word for part in parts for code, word in part.words.items()},
    )


def gathered(parts: Iterable[Samples], values: int) -> Iterator[Samples]:
    """Neighbours joined until each holds at least so many values, and then the rest."""
    waiting: list[Samples] = []
    channels: set[str] = set()
    rows = 0
    for part in parts:
        # Joining gives every row every channel, so a wide part may not suit many narrow rows.
        if waiting and (rows + len(part)) * len(channels.union(part.channels)) > 8 * values:
            yield join(waiting)
            waiting, channels, rows = [], set(), 0
        waiting.append(part)
        channels.update(part.channels)
        rows += len(part)
        if rows * len(channels) >= values:
            yield join(waiting)
            waiting, channels, rows = [], set(), 0
    if waiting:
        yield join(waiting)


def word_code(word: str) -> float:
    """A number that stands for the text of a mode or run state, far from any that a plant would send."""
    return float(2**40 + zlib.crc32(word.strip().casefold().encode()))
