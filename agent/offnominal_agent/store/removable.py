"""What retention may remove, and how.

Episodes and labels are never removed, and nor is anything of a labelled episode: its evidence, its pictures,
and what was recorded around it. A label may come between listing and removing, so both look for one.
"""

from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import accumulate, groupby
from typing import NamedTuple

from offnominal_agent.core.samples import DAY, MINUTE
from offnominal_agent.store import space
from offnominal_agent.store.database import Database

_TRANSACTION_BYTES = 8 * 2**20
_TRANSACTION_ROWS = 2000
_TREND_ROW_BYTES = 32


class Item(NamedTuple):
    monitor: str
    id: int
    time: int
    size: int
    first: int | None = None
    last: int | None = None
    """A labelled episode between these two times keeps it."""


class Removable(NamedTuple):
    """One sort of thing that grows for as long as the agent runs."""

    name: str
    listing: str
    """Selects items, each monitor's oldest first."""
    removals: tuple[str, ...]
    table: str | None = None
    """If given, `listing` is for one of this table's monitors, and otherwise for all monitors."""


# A worker may have sealed a chunk since it was listed, and given its id to a newer one.
_SAME = "id = :id AND length(body) = :size AND monitor = :monitor"
HISTORY = Removable(
    "history",
    # A chunk's own span is added at both ends, so that the steps that lead up to an episode stay with it.
    "SELECT monitor, id, received, length(body), 2 * first - last, 2 * last - first FROM history"
    " WHERE monitor = ? ORDER BY sealed DESC, id",
    (f"DELETE FROM history WHERE received = :time AND {_SAME}",),
    "history",
)
FRAMES = Removable(
    "frames",
    "SELECT monitor, id, time, length(body), time, time FROM frames WHERE monitor = ? ORDER BY id",
    (f"DELETE FROM frames WHERE time = :time AND {_SAME}",),
    "frames",
)
TREND = Removable(
    "the score trend",
    f"SELECT monitor, max(minute), max(minute) * {MINUTE}, count(*) * (length(monitor) + {_TREND_ROW_BYTES})"
    " FROM trend WHERE monitor = ? GROUP BY minute / 1440 ORDER BY 2",
    ("DELETE FROM trend WHERE monitor = :monitor AND minute <= :id",),
    "trend",
)
CHANNEL_HOURS = Removable(
    "hourly means",
    f"SELECT monitor, max(day), max(day) * {DAY}, sum(length(monitor) + length(channel) + length(body))"
    " FROM channel_days WHERE monitor = ? GROUP BY day / 7 ORDER BY 2",
    ("DELETE FROM channel_days WHERE monitor = :monitor AND day <= :id",),
    "channel_days",
)
_UNLABELLED = "label IS NULL AND NOT open"
_STILL_UNLABELLED = f"episode = :id AND (SELECT {_UNLABELLED} FROM episodes WHERE id = :id)"
ORIGINALS = Removable(
    "full-size frames",
    "SELECT monitor, id, recorded, length(body) FROM pictures CROSS JOIN episodes ON id = episode"
    f" WHERE name = 'original' AND {_UNLABELLED} ORDER BY episode",
    (f"DELETE FROM pictures WHERE name = 'original' AND {_STILL_UNLABELLED}",),
)
EVIDENCE = Removable(
    "evidence",
    "SELECT monitor, id, recorded, sum(size) FROM ("
    " SELECT episode, length(body) AS size FROM evidence"
    " UNION ALL SELECT episode, length(body) FROM pictures WHERE name != 'original'"
    f") CROSS JOIN episodes ON id = episode WHERE {_UNLABELLED} GROUP BY episode ORDER BY episode",
    (
        f"DELETE FROM evidence WHERE {_STILL_UNLABELLED}",
        f"DELETE FROM pictures WHERE name != 'original' AND {_STILL_UNLABELLED}",
    ),
)
ALL = (HISTORY, FRAMES, TREND, CHANNEL_HOURS, ORIGINALS, EVIDENCE)


class _Labelled:
    """The times of one monitor's labelled episodes."""

    def __init__(self, database: Database, monitor: str) -> None:
        query = "SELECT started, ended FROM episodes WHERE monitor = ? AND label IS NOT NULL ORDER BY started"
        periods = database.execute(query, monitor).fetchall()
        self._starts = [started for started, _ in periods]
        self._reach = list(accumulate((ended for _, ended in periods), max))

    def keeps(self, item: Item) -> bool:
        if item.first is None or item.last is None:
            return False
        begun = bisect_right(self._starts, item.last)
        return begun > 0 and self._reach[begun - 1] >= item.first


def monitors(database: Database, records: Removable) -> Iterator[str]:
    following, monitor = f"SELECT min(monitor) FROM {records.table} WHERE monitor > ?", ""
    while monitor := database.execute(following, monitor).fetchone()[0]:
        yield monitor


def items(database: Database, records: Removable) -> Iterator[Item]:
    """Each monitor's oldest first."""
    if records.table is None:
        yield from (Item(*row) for row in database.execute(records.listing))
        return
    for monitor in monitors(database, records):
        yield from items_of(database, records, monitor)


def items_of(database: Database, records: Removable, monitor: str) -> Generator[Item, None, None]:
    """Oldest first. Close it before writing: until then it holds a snapshot."""
    labelled = _Labelled(database, monitor)
    with closing(database.execute(records.listing, monitor)) as rows:
        for row in rows:
            if not labelled.keeps(item := Item(*row)):
                yield item


def remove(database: Database, records: Removable, going: Iterable[Item]) -> Iterator[int]:
    """Yields the bytes removed by each small transaction."""
    for monitor, own in groupby(sorted(going, key=lambda item: item.monitor), lambda item: item.monitor):
        waiting = list(own)[::-1]
        while waiting:
            # Removing writes to the log first, and so does moving other pages into the gap.
            most_bytes = min(_TRANSACTION_BYTES, max(space.free(database.path.parent) // 4, 1))
            size = rows = 0
            with database.writing():
                labelled = _Labelled(database, monitor)
                while waiting and size < most_bytes and rows < _TRANSACTION_ROWS:
                    item = waiting.pop()
                    if labelled.keeps(item):
                        continue
                    for removal in records.removals:
                        database.connection.execute(removal, item._asdict())
                    size, rows = size + item.size, rows + 1
            yield size
