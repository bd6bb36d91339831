"""Removes recordings that are too old, or over the disk budget.

Episodes, labels and evidence are never removed, and nor is what was recorded around a labelled episode.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from itertools import accumulate, takewhile
from pathlib import Path
from typing import NamedTuple

from offnominal_agent.clock import now
from offnominal_agent.config.schema import Retention
from offnominal_agent.core.samples import MINUTE
from offnominal_agent.store.database import Database
from offnominal_agent.store.files import write_atomically

_TRANSACTION_BYTES = 8 * 2**20
_TRANSACTION_ROWS = 2000
_CATCH_UP = 10
_YEAR_2025 = 1_735_689_600_000_000


class _Recordings(NamedTuple):
    name: str
    time: str
    span: str
    order: str


# A chunk's own span is added at both ends, so that the steps that lead up to an episode stay with it.
_HISTORY = _Recordings("history", "received", "2 * first - last, 2 * last - first", "sealed DESC, id")
_FRAMES = _Recordings("frames", "time", "time, time", "id")


class _Recording(NamedTuple):
    id: int
    time: int
    size: int


def trim(database: Database, retention: Retention, time: int) -> Iterator[None]:
    """Yields after each small transaction, so that the caller can pause for the workers, or stop."""
    cutoff = time - retention.age.micros
    for monitor in _monitors(database, _HISTORY.name):
        yield from _trim_before(database, _HISTORY, monitor, cutoff)
    for monitor in _monitors(database, _FRAMES.name):
        # A frame has only its camera's time, and by a clock that is years behind every frame would be old.
        [newest] = database.execute("SELECT max(time) FROM frames WHERE monitor = ?", monitor).fetchone()
        yield from _trim_before(database, _FRAMES, monitor, min(cutoff, (newest or 0) - retention.age.micros))
    yield from _trim_to_budget(database, _HISTORY, retention.history_gb * 1e9)
    yield from _trim_to_budget(database, _FRAMES, retention.frames_gb * 1e9)
    yield from _trim_originals(database, retention.frames_gb * 1e9)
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
    # A full disk is no reason to stop removing things.
    with suppress(OSError):
        write_atomically(path, b"%d" % reached)
    return min(reached, time)


def _monitors(database: Database, table: str) -> Iterator[str]:
    following, monitor = f"SELECT min(monitor) FROM {table} WHERE monitor > ?", ""
    while monitor := database.execute(following, monitor).fetchone()[0]:
        yield monitor


def _removable(database: Database, table: _Recordings, monitor: str) -> Generator[_Recording, None, None]:
    """Oldest first. Close it before writing: until then it holds a snapshot."""
    kept = "SELECT started, ended FROM episodes WHERE monitor = ? AND label IS NOT NULL ORDER BY started"
    labelled = database.execute(kept, monitor).fetchall()
    starts = [started for started, _ in labelled]
    reach = list(accumulate((ended for _, ended in labelled), max))
    columns = f"id, {table.time}, length(body), {table.span}"
    query = f"SELECT {columns} FROM {table.name} WHERE monitor = ? ORDER BY {table.order}"
    with closing(database.execute(query, monitor)) as rows:
        for *recording, first, last in rows:
            begun = bisect_right(starts, last)
            if not begun or reach[begun - 1] < first:
                yield _Recording(*recording)


def _trim_before(database: Database, table: _Recordings, monitor: str, cutoff: int) -> Iterator[None]:
    """What came after something young is young too, whatever a wrong clock wrote on it."""
    with closing(_removable(database, table, monitor)) as removable:
        old = list(takewhile(lambda each: each.time < cutoff, removable))
    yield from _remove(database, table, monitor, old)


def _trim_to_budget(database: Database, table: _Recordings, budget: float) -> Iterator[None]:
    if database.bytes_used() <= budget:
        return
    sizes = {
        monitor: sum(each.size for each in _removable(database, table, monitor))
        for monitor in _monitors(database, table.name)
    }
    share = _fair_share(list(sizes.values()), budget)
    for monitor, size in sizes.items():
        going = []
        with closing(_removable(database, table, monitor)) as removable:
            while size > share and (recording := next(removable, None)):
                going.append(recording)
                size -= recording.size
        yield from _remove(database, table, monitor, going)


def _fair_share(sizes: Sequence[int], budget: float) -> float:
    """The most that one monitor may keep. The largest give way, so a fast one cannot evict a slow one."""
    for done, size in enumerate(sorted(sizes)):
        if size > budget / (len(sizes) - done):
            return budget / (len(sizes) - done)
        budget -= size
    return float("inf")


def _remove(database: Database, table: _Recordings, monitor: str, going: list[_Recording]) -> Iterator[None]:
    # A worker may have sealed a chunk since it was listed, and given its id to a newer one.
    same = f"id = ? AND {table.time} = ? AND length(body) = ? AND monitor = ?"
    going = going[::-1]
    while going:
        size = rows = 0
        with database.writing():
            while going and size < _TRANSACTION_BYTES and rows < _TRANSACTION_ROWS:
                recording = going.pop()
                database.execute(f"DELETE FROM {table.name} WHERE {same}", *recording, monitor)
                size, rows = size + recording.size, rows + 1
        yield


def _trim_originals(database: Database, budget: float) -> Iterator[None]:
    """A camera that flags every part would fill the disk. The page's smaller pictures stay."""
    if database.bytes_used() <= budget:
        return
    unwanted = "name = 'original' AND label IS NULL AND NOT open"
    query = f"SELECT monitor, id, length(body) FROM pictures JOIN episodes ON id = episode WHERE {unwanted}"
    originals = database.execute(f"{query} ORDER BY id").fetchall()
    sizes: Counter[str] = Counter()
    for monitor, _, size in originals:
        sizes[monitor] += size
    share = _fair_share(list(sizes.values()), budget)
    unlabelled = "(SELECT label IS NULL FROM episodes WHERE id = ?1)"
    for monitor, episode, size in originals:
        if sizes[monitor] > share:
            sizes[monitor] -= size
            with database.writing():
                database.execute(
                    f"DELETE FROM pictures WHERE episode = ?1 AND name = 'original' AND {unlabelled}", episode
                )
            yield


def _trim_trend(database: Database, cutoff: int) -> Iterator[None]:
    old = "SELECT minute FROM trend WHERE monitor = ? AND minute < ? ORDER BY minute LIMIT ?"
    for monitor in _monitors(database, "trend"):
        while rows := database.execute(old, monitor, cutoff // MINUTE, _TRANSACTION_ROWS).fetchall():
            with database.writing():
                database.execute("DELETE FROM trend WHERE monitor = ? AND minute <= ?", monitor, rows[-1][0])
            yield
