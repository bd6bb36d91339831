"""Each channel's hourly means, a day to a row, and how much of each day was watched."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from offnominal_agent.clock import now
from offnominal_agent.core.samples import DAY, HOUR
from offnominal_agent.core.summaries import DayCover, HourMean
from offnominal_agent.store.database import Database
from offnominal_detectors.contract import Array, Floats

KEPT = 400 * DAY
_DAY_SHAPE = (2, 24)
_STORED = np.dtype("<f4")
_DAY_BYTES = 2 * 24 * _STORED.itemsize


class Cover(NamedTuple):
    began: int
    """When it was first scored, by the source's clock."""
    last_day: int
    recorded: int
    """When that day was last added to, by this box's clock."""
    watched: float
    resting: float


def save(database: Database, monitor: str, hours: Iterable[HourMean], days: Mapping[int, DayCover]) -> None:
    """Call it inside a transaction."""
    for day, cover in days.items():
        database.execute(
            "INSERT INTO monitor_days VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE"
            " SET recorded = ?3, watched = watched + ?5, resting = resting + ?6",
            *(monitor, day, now(), cover.began, cover.watched, cover.resting),
        )
    by_day: defaultdict[tuple[int, tuple[str, ...]], list[HourMean]] = defaultdict(list)
    for mean in hours:
        by_day[mean.hour // 24, mean.channels].append(mean)
    for (day, channels), means in by_day.items():
        table = _days(database, [monitor], channels, day, 1)[0, :, 0]
        for mean in means:
            table[:, :, mean.hour % 24] = np.column_stack([mean.actual, mean.expected]).clip(-1e38, 1e38)
        rows = ((monitor, name, day, own.tobytes()) for name, own in zip(channels, table, strict=True))
        database.connection.executemany("REPLACE INTO channel_days VALUES (?, ?, ?, ?)", rows)


def hourly(
    database: Database, monitors: Sequence[str], channels: Sequence[str], last: int, days: int
) -> tuple[Array, Floats, Floats]:
    """The middle of each hour in the days up to a time, and the readings and the expected readings.

    Those are (monitors, channels, hours), with NaN where nothing was scored.
    """
    first = last // DAY - days + 1
    table = _days(database, monitors, channels, first, days).transpose(3, 0, 1, 2, 4)
    actual, expected = table.reshape(2, len(monitors), len(channels), 24 * days).astype(float)
    return first * DAY + HOUR // 2 + HOUR * np.arange(24 * days), actual, expected


def channels(database: Database, monitor: str) -> list[str]:
    return _distinct(database, "channel", "channel_days WHERE monitor = ?1 AND", monitor)


def _distinct(database: Database, column: str, source: str, *values: object) -> list[str]:
    """By one look-up in the key for each, where DISTINCT would read every day."""
    following = f"SELECT min({column}) FROM {source} {column} >"
    query = (
        f"WITH RECURSIVE found(name) AS ({following} '' UNION ALL"
        f" SELECT ({following} name) FROM found WHERE name IS NOT NULL)"
        " SELECT name FROM found WHERE name IS NOT NULL"
    )
    return [name for (name,) in database.execute(query, *values)]


def covers(database: Database, first: int, last: int) -> dict[str, Cover]:
    """By monitor, over these days since 1970 and those between."""
    own = "FROM monitor_days WHERE monitor = ?1"
    query = (
        f"SELECT * FROM (SELECT began {own} ORDER BY day LIMIT 1),"
        f" (SELECT day, recorded {own} ORDER BY day DESC LIMIT 1),"
        f" (SELECT total(watched), total(resting) {own} AND day BETWEEN ?2 AND ?3)"
    )
    names = _distinct(database, "monitor", "monitor_days WHERE")
    return {name: Cover(*database.execute(query, name, first, last).fetchone()) for name in names}


def trim(database: Database, time: int) -> Iterator[None]:
    """Yields after each monitor's transaction."""
    old = "SELECT day FROM monitor_days WHERE monitor = ?1 AND recorded < ?2"
    query = "SELECT DISTINCT monitor FROM monitor_days WHERE recorded < ?"
    for (monitor,) in database.execute(query, time - KEPT).fetchall():
        with database.writing():
            for table in ("channel_days", "monitor_days"):
                database.execute(
                    f"DELETE FROM {table} WHERE monitor = ?1 AND day IN ({old})", monitor, time - KEPT
                )
        yield None


def _days(database: Database, monitors: Sequence[str], names: Sequence[str], first: int, days: int) -> Array:
    """(monitors, channels, days, actual and expected, hours)."""
    rows = database.execute(
        "SELECT (m.key * ?5 + c.key) * ?4 + day - ?3, body"
        " FROM json_each(?1) AS m CROSS JOIN json_each(?2) AS c"
        " CROSS JOIN channel_days ON monitor = m.value AND channel = c.value AND day >= ?3 AND day < ?3 + ?4"
        " WHERE length(body) = ?6",
        *(msgspec.json.encode(each).decode() for each in (monitors, names)),
        *(first, days, len(names), _DAY_BYTES),
    ).fetchall()
    table = np.full((len(monitors) * len(names) * days, *_DAY_SHAPE), np.nan, _STORED)
    bodies = np.frombuffer(b"".join([body for _, body in rows]), _STORED)
    table[[at for at, _ in rows]] = bodies.reshape(-1, *_DAY_SHAPE)
    return table.reshape(len(monitors), len(names), days, *_DAY_SHAPE)
