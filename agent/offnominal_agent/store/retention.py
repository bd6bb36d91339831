"""Removes what is too old or over its budget, and more if the disk is short of room."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from offnominal_agent.clock import now
from offnominal_agent.config.schema import Retention
from offnominal_agent.core.samples import MINUTE
from offnominal_agent.store import removable, space, summaries
from offnominal_agent.store.database import Database
from offnominal_agent.store.files import locked, write_atomically
from offnominal_agent.store.removable import EVIDENCE, FRAMES, HISTORY, ORIGINALS, TREND, Removable
from offnominal_agent.store.sqlite import turn_file

_TREND_ROWS = 2000
_CATCH_UP = 10
_READER_SECONDS = 0.2
_SPARE_BYTES = 2**20
_YEAR_2025 = 1_735_689_600_000_000


@dataclass(slots=True)
class RoomMade:
    removed: Counter[str] = field(default_factory=Counter)
    """Bytes, by what they were."""
    is_at_floor: bool = False
    """The disk needed more than may be removed."""


def trim(database: Database, retention: Retention, time: int) -> Iterator[object]:
    """Yields after each small transaction, so that the caller can pause for the workers, or stop."""
    cutoff = time - retention.age.micros
    for monitor in removable.monitors(database, HISTORY):
        yield from _trim_before(database, HISTORY, monitor, cutoff)
    for monitor in removable.monitors(database, FRAMES):
        # A frame has only its camera's time, and by a clock that is years behind every frame would be old.
        [newest] = database.execute("SELECT max(time) FROM frames WHERE monitor = ?", monitor).fetchone()
        yield from _trim_before(database, FRAMES, monitor, min(cutoff, (newest or 0) - retention.age.micros))
    gigabytes = {
        HISTORY: retention.history_gb,
        FRAMES: retention.frames_gb,
        ORIGINALS: retention.frames_gb,
        EVIDENCE: retention.evidence_gb,
    }
    for records, budget in gigabytes.items():
        if database.bytes_used() > budget * 1e9:
            yield from _trim_to_budget(database, records, _sizes(database, records), budget * 1e9)
    yield from _trim_trend(database, cutoff)
    yield from summaries.trim(database, time)
    if _idle_bytes(database, "") > _SPARE_BYTES:
        yield from _give_back(database)


def make_room(database: Database, made: RoomMade) -> Iterator[object]:
    """Frees what the disk is short of, whatever the budgets allow. It yields as `trim` does."""
    folder = database.path.parent
    if not space.shortfall(folder):
        return
    yield from _give_back(database)
    # While a reader keeps the files from shrinking, removing still more would not help.
    needed = space.shortfall(folder) - _idle_bytes(database, "", "-wal")
    if needed <= 0:
        return
    # A large sort would otherwise spill to a file, perhaps on the same disk.
    database.execute("PRAGMA temp_store = MEMORY")
    sizes = {records: _sizes(database, records) for records in removable.ALL}
    totals = [each.total() for each in sizes.values()]
    kept, floor = sum(totals) - needed, space.floor(folder)
    made.is_at_floor = kept < floor
    share = _fair_share(totals, max(kept, floor))
    for records, by_monitor in sizes.items():
        for size in _trim_to_budget(database, records, by_monitor, share):
            made.removed[records.name] += size
            yield from _give_back(database)
            yield None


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


def _trim_before(database: Database, records: Removable, monitor: str, cutoff: int) -> Iterator[int]:
    """What came after something young is young too, whatever a wrong clock wrote on it."""
    with closing(removable.items_of(database, records, monitor)) as items:
        old = list(takewhile(lambda each: each.time < cutoff, items))
    yield from removable.remove(database, records, old)


def _sizes(database: Database, records: Removable) -> Counter[str]:
    """The bytes that each monitor could lose."""
    sizes: Counter[str] = Counter()
    for item in removable.items(database, records):
        sizes[item.monitor] += item.size
    return sizes


def _trim_to_budget(
    database: Database, records: Removable, sizes: Counter[str], budget: float
) -> Iterator[int]:
    if sizes.total() <= budget:
        return
    share, left, going = _fair_share(list(sizes.values()), budget), sizes.copy(), []
    for item in removable.items(database, records):
        if left[item.monitor] > share:
            left[item.monitor] -= item.size
            going.append(item)
    yield from removable.remove(database, records, going)


def _fair_share(sizes: Sequence[int], budget: float) -> float:
    """The most that one of them may keep. The largest give way, so a fast one cannot evict a slow one."""
    for done, size in enumerate(sorted(sizes)):
        if size > budget / (len(sizes) - done):
            return budget / (len(sizes) - done)
        budget -= size
    return float("inf")


def _trim_trend(database: Database, cutoff: int) -> Iterator[None]:
    old = "SELECT minute FROM trend WHERE monitor = ? AND minute < ? ORDER BY minute LIMIT ?"
    for monitor in removable.monitors(database, TREND):
        while rows := database.execute(old, monitor, cutoff // MINUTE, _TREND_ROWS).fetchall():
            with database.writing():
                database.execute("DELETE FROM trend WHERE monitor = ? AND minute <= ?", monitor, rows[-1][0])
            yield None


def _idle_bytes(database: Database, *suffixes: str) -> int:
    """What these of the database's files take on the disk beyond its content."""
    return sum(Path(f"{database.path}{each}").stat().st_size for each in suffixes) - database.bytes_used()


def _give_back(database: Database) -> Iterator[None]:
    """Shrinking writes what it moves to the log, so it goes on only while the log can be emptied."""
    if not _empty_log(database):
        return
    with _unless_full():
        for _ in database.shrink(0):
            yield
            if not _empty_log(database):
                return


def _empty_log(database: Database) -> bool:
    """False if a reader is in the way."""
    is_busy = False
    impatient = sqlite3.connect(database.path, timeout=_READER_SECONDS)
    with closing(impatient), locked(turn_file(database.path)), _unless_full():
        is_busy, *_ = impatient.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_busy


@contextmanager
def _unless_full() -> Iterator[None]:
    """The file may have no room for the log's new pages. It needs none once more has been removed."""
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
            raise
