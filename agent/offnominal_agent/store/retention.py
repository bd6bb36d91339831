"""Removes recordings that are too old, or over the disk budget.

Episodes, labels and evidence are never removed, and nor is what was recorded around a labelled episode.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from offnominal_agent.config.schema import Retention
from offnominal_agent.store import trend
from offnominal_agent.store.clock import now
from offnominal_agent.store.database import Database
from offnominal_agent.store.files import write_atomically

_TRANSACTION_BYTES = 8 * 2**20
_TRANSACTION_ROWS = 2000
_CATCH_UP = 10
_YEAR_2025 = 1_735_689_600_000_000

# A chunk's span is added at both ends, so that the steps that lead up to an episode stay with it.
_HISTORY = """
SELECT id, received, length(body) FROM history WHERE monitor = ?1 AND NOT EXISTS (
    SELECT 1 FROM episodes WHERE monitor = ?1 AND (label IS NOT NULL OR open)
    AND started <= last + (last - first) AND ended >= first - (last - first)
) ORDER BY sealed DESC, id
"""
_FRAMES = """
SELECT id, time, length(body) FROM frames WHERE monitor = ?1 AND NOT EXISTS (
    SELECT 1 FROM episodes WHERE monitor = ?1 AND label IS NOT NULL AND started <= time AND ended >= time
) ORDER BY id
"""


class _Recording(NamedTuple):
    id: int
    time: int
    size: int


def trim(database: Database, retention: Retention, time: int) -> Iterator[None]:
    """Yields after each small transaction, so that the caller can pause for the workers, or stop."""
    cutoff = time - retention.age.micros
    for table, query, gigabytes in (
        ("history", _HISTORY, retention.history_gb),
        # Frames are held to their budget as they are recorded.
        ("frames", _FRAMES, float("inf")),
    ):
        removable = {
            monitor: [_Recording(*row) for row in database.execute(query, monitor)]
            for (monitor,) in database.execute(f"SELECT DISTINCT monitor FROM {table}").fetchall()
        }
        young = {monitor: _without_old(recordings, cutoff) for monitor, recordings in removable.items()}
        share = _fair_share([sum(each.size for each in kept) for kept in young.values()], gigabytes * 1e9)
        for monitor, recordings in removable.items():
            going = recordings[: len(recordings) - _fitting(young[monitor], share)]
            yield from _remove(database, table, monitor, going)
    yield from _trim_trend(database, cutoff)
    yield from database.shrink()


def believable_time(data_dir: Path, running_for: int) -> int:
    """The clock, held back after a jump forward: one wrong date must not make all of history too old.

    `running_for` is the microseconds since the last call, by a clock that cannot be set.
    """
    path, time = data_dir / "retention-time", now()
    noted = path.read_bytes() if path.exists() else b""
    if noted.isdigit():
        reached = max(int(noted), min(time, int(noted) + _CATCH_UP * running_for))
    elif time > _YEAR_2025:
        reached = time
    else:
        return time
    write_atomically(path, b"%d" % reached)
    return min(reached, time)


def _without_old(recordings: list[_Recording], cutoff: int) -> list[_Recording]:
    """What came after something young is young too, whatever a wrong clock wrote on it."""
    old = sum(1 for _ in takewhile(lambda each: each.time < cutoff, recordings))
    return recordings[old:]


def _fair_share(sizes: Sequence[int], budget: float) -> float:
    """The most that one monitor may keep. The largest give way, so a fast one cannot evict a slow one."""
    for done, size in enumerate(sorted(sizes)):
        if size > budget / (len(sizes) - done):
            return budget / (len(sizes) - done)
        budget -= size
    return float("inf")


def _fitting(recordings: list[_Recording], room: float) -> int:
    """How many of the newest fit."""
    for count, recording in enumerate(reversed(recordings)):
        room -= recording.size
        if room < 0:
            return count
    return len(recordings)


def _remove(database: Database, table: str, monitor: str, going: list[_Recording]) -> Iterator[None]:
    # A worker may have sealed a chunk since it was listed, and given its id to a newer one.
    time_column = "received" if table == "history" else "time"
    same = f"id = ? AND {time_column} = ? AND length(body) = ? AND monitor = ?"
    going = going[::-1]
    while going:
        size = rows = 0
        with database.writing():
            while going and size < _TRANSACTION_BYTES and rows < _TRANSACTION_ROWS:
                recording = going.pop()
                database.execute(f"DELETE FROM {table} WHERE {same}", *recording, monitor)
                size, rows = size + recording.size, rows + 1
        yield


def _trim_trend(database: Database, cutoff: int) -> Iterator[None]:
    following = "SELECT min(monitor) FROM trend WHERE monitor > ?"
    old = "SELECT minute FROM trend WHERE monitor = ? AND minute < ? ORDER BY minute LIMIT ?"
    monitor = ""
    while monitor := database.execute(following, monitor).fetchone()[0]:
        while rows := database.execute(old, monitor, cutoff // trend.MINUTE, _TRANSACTION_ROWS).fetchall():
            with database.writing():
                database.execute("DELETE FROM trend WHERE monitor = ? AND minute <= ?", monitor, rows[-1][0])
            yield
