"""Pieces from any number of files, put in time order while holding as few as that order allows.

A wide piece has the columns TIME, ROW and one for each channel. A long one has TIME, ROW, TAG and VALUE.
"""

import heapq
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import polars as pl

from offnominal_agent.core.samples import ABSENT
from offnominal_agent.errors import UserError
from offnominal_agent.files import memory

TIME, ROW, TAG, VALUE = "time", "row", "tag", "value"
CHUNK_VALUES = 4_000_000
_END = 2**62


@dataclass(frozen=True)
class FilePieces:
    pieces: Generator[pl.DataFrame, None, None]
    starts: list[int]
    """The earliest time in each piece, known from an earlier pass."""


def column_of(channel: str) -> str:
    """A column name that neither clashes with ours nor reads to polars as a pattern."""
    return f":{channel}"


def merged(streams: list[FilePieces], channels: tuple[str, ...]) -> Iterator[pl.DataFrame]:
    """Wide frames with every channel, sorted by time and then row."""
    limit = max(CHUNK_VALUES // len(channels), 1)
    # A piece is needed as soon as it, or any later piece of its file, may hold the next time.
    needed = [
        [(start, at) for start in reversed(list(accumulate(reversed(stream.starts), min)))]
        for at, stream in enumerate(streams)
    ]
    plan = list(heapq.merge(*needed))
    held: list[pl.DataFrame] = []
    left = [len(stream.starts) for stream in streams]
    for (_, at), (safe, _) in pairwise([*plan, (_END, 0)]):
        held.append(_in_order(next(streams[at].pieces)))
        left[at] -= 1
        if not left[at]:
            # Hundreds of finished files must not stay open, each holding its last block.
            streams[at].pieces.close()
        ready, held = _split(held, safe)
        _check_room(held)
        for cut in _cuts(ready, limit):
            batch, ready = _split(ready, cut)
            if batch:
                for frame in _widened(batch, channels, limit):
                    yield from frame.iter_slices(limit)


def _check_room(held: list[pl.DataFrame]) -> None:
    room = memory.room()
    if sum(piece.estimated_size() for piece in held) > room:
        raise UserError(
            f"putting these rows in time order would take over {room / 1e9:.2g} GB of memory. "
            "Export them sorted by time, or export a shorter period."
        )


def _in_order(frame: pl.DataFrame) -> pl.DataFrame:
    return frame if frame[TIME].is_sorted() else frame.sort(TIME, ROW)


def _split(pieces: list[pl.DataFrame], time: int) -> tuple[list[pl.DataFrame], list[pl.DataFrame]]:
    """The rows before a time, and the rest."""
    counts = [(piece, int(piece[TIME].search_sorted(time, side="left"))) for piece in pieces]
    before = [piece.head(count) for piece, count in counts if count]
    return before, [piece.slice(count) for piece, count in counts if count < len(piece)]


def _cuts(pieces: list[pl.DataFrame], limit: int) -> list[int]:
    """Times that divide the pieces into batches of about `limit` samples."""
    if sum(map(len, pieces)) <= limit:
        return [_END]
    times = pl.concat(piece[TIME].unique() if TAG in piece.columns else piece[TIME] for piece in pieces)
    return [*times.sort()[limit::limit], _END]


def _widened(pieces: list[pl.DataFrame], channels: tuple[str, ...], limit: int) -> Iterator[pl.DataFrame]:
    wide = [piece for piece in pieces if TAG not in piece.columns]
    long = [piece for piece in pieces if TAG in piece.columns]
    pivoted = _pivoted(pl.concat(long), channels, limit) if long else iter(())
    yield from [_joined([*wide, *pivoted], channels)] if wide else pivoted


def _joined(frames: list[pl.DataFrame], channels: tuple[str, ...]) -> pl.DataFrame:
    frame = pl.concat(frames, how="diagonal")
    if len(frames) > 1 and not (frame[TIME].is_sorted() and frame[ROW].is_sorted()):
        frame = frame.sort(TIME, ROW)
    present = set(frame.columns)
    columns = [
        pl.col(name).fill_null(ABSENT) if name in present else pl.lit(ABSENT).alias(name)
        for name in map(column_of, channels)
    ]
    return frame.select(TIME, ROW, *columns)


def _pivoted(long: pl.DataFrame, channels: tuple[str, ...], limit: int) -> Iterator[pl.DataFrame]:
    """One row for each time, and one more each time that a tag repeats at it. At most `limit` in a frame."""
    position = pl.col(TAG).cast(pl.Enum(channels), strict=False).to_physical()
    long = long.with_columns(position).drop_nulls(TAG).sort(TIME, TAG, ROW)
    times, tags, rows = (long[name].to_numpy() for name in (TIME, TAG, ROW))
    index = np.arange(len(long))
    new_time = np.diff(times, prepend=times[:1] - 1) != 0
    new_tag = new_time | (tags != np.roll(tags, 1))
    repeat = index - np.maximum.accumulate(np.where(new_tag, index, 0))
    _, sample = np.unique(np.cumsum(new_time) * (repeat.max(initial=0) + 1) + repeat, return_inverse=True)
    count = sample.max(initial=-1) + 1
    sample_times, sample_rows = np.empty(count, np.int64), np.full(count, _END)
    sample_times[sample] = times
    np.minimum.at(sample_rows, sample, rows)
    readings = long[VALUE].to_numpy()
    for start in range(0, count, limit):
        part = slice(start, min(start + limit, count))
        inside = (sample >= part.start) & (sample < part.stop) if count > limit else slice(None)
        values = np.full((len(channels), part.stop - start), ABSENT)
        values[tags[inside], sample[inside] - start] = readings[inside]
        columns = dict(zip(map(column_of, channels), values, strict=True))
        yield pl.DataFrame({TIME: sample_times[part], ROW: sample_rows[part], **columns})
