"""The events that wait in the outbox for each receiver, and what each has been told of what is still so."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple
from zlib import crc32

from msgspec import DecodeError, Struct, msgpack

from offnominal_agent.clock import now
from offnominal_agent.config import Receiver
from offnominal_agent.store import outbox
from offnominal_agent.store.database import Database

MOST_WAITING = 10_000
"""For each receiver."""
NO_EPISODE = 0
_PREFIX = "notify/"

EventKind = Literal[
    "alarm",
    "reminder",
    "part",
    "abandoned",
    "stopped",
    "change",
    "sensor_fault",
    "late",
    "review",
    "alarm_end",
    "watching",
]
"""Most urgent first."""


class QueuedEvent(Struct, frozen=True):
    """It only points to its episode, so that a message that has had to wait says how things are by then."""

    kind: EventKind
    monitor: str
    at: int
    episode: int = NO_EPISODE
    detail: str = ""
    since: int = 0
    """When the monitor stopped watching."""


class Notified(NamedTuple):
    """Of an episode, or with NO_EPISODE of a monitor that has stopped watching."""

    receiver: str
    monitor: str
    episode: int
    event: str = ""
    """What the receiver knows it as. Empty while it has been told nothing."""
    held: bool = False
    """By a shelf."""
    since: int = 0
    """When that shelf ended, or when the monitor stopped."""
    sent: int | None = None
    """When the receiver last took a message about it. None while one waits."""


class EpisodeState(NamedTuple):
    kind: str
    verdict: str
    open: bool
    answered: bool
    """Acknowledged or labelled."""
    alarm_recorded: int | None


_EVENT = msgpack.Decoder(QueuedEvent)
_STATE = "kind, verdict, open, coalesce(acknowledged_at, label) IS NOT NULL, alarm_recorded"


def add(database: Database, receiver: str, event: QueuedEvent) -> None:
    """Call it inside the transaction that makes it true."""
    outbox.add_row(database, _PREFIX + receiver, msgpack.encode(event))


def count(database: Database, receiver: str) -> int:
    return outbox.waiting(database, _PREFIX + receiver)[0]


def waiting(database: Database, receiver: str) -> dict[int, QueuedEvent | None]:
    """By row, oldest first. None is a row that is damaged."""
    query = "SELECT id, body FROM outbox WHERE destination = ? ORDER BY id"
    return {row: _decoded(body) for row, body in database.execute(query, _PREFIX + receiver)}


def confirm(database: Database, receiver: str, events: Mapping[int, QueuedEvent]) -> None:
    with database.writing():
        remove(database, events)
        sent = "UPDATE notified SET sent = ? WHERE receiver = ? AND monitor = ? AND episode = ?"
        for event in events.values():
            database.execute(sent, now(), receiver, event.monitor, event.episode)


def remove(database: Database, rows: Iterable[int]) -> None:
    """Call it inside a transaction."""
    database.connection.executemany("DELETE FROM outbox WHERE id = ?", ((row,) for row in rows))


def shed(database: Database, receiver: str) -> int:
    """Makes room by the oldest events of the machines that have the most. Returns how many went."""
    if count(database, receiver) <= MOST_WAITING:
        return 0
    with database.writing():
        newer: Counter[str] = Counter()
        rank = {}
        for row, event in reversed(waiting(database, receiver).items()):
            monitor = event.monitor if event else ""
            newer[monitor] += 1
            rank[row] = newer[monitor]
        doomed = sorted(rank, key=rank.__getitem__)[MOST_WAITING * 9 // 10 :]
        remove(database, doomed)
    return len(doomed)


def state(database: Database, episode: int) -> EpisodeState:
    return EpisodeState(*database.execute(f"SELECT {_STATE} FROM episodes WHERE id = ?", episode).fetchone())


def is_answered(database: Database, episode: int) -> bool:
    row = database.execute(f"SELECT {_STATE} FROM episodes WHERE id = ?", episode).fetchone()
    return bool(row and EpisodeState(*row).answered)


def was_seen_live(database: Database, late: int) -> bool:
    """Whether an episode in late data overlaps an alarm of its monitor that was raised as it happened."""
    query = (
        "SELECT 1 FROM episodes AS late JOIN episodes AS live USING (monitor) WHERE late.id = ?"
        " AND live.alarmed IS NOT NULL AND live.late IS NOT TRUE"
        " AND live.started <= late.ended AND live.ended >= late.started"
    )
    return database.execute(query, late).fetchone() is not None


def notified(database: Database, receiver: str, monitor: str, episode: int) -> Notified | None:
    query = "SELECT * FROM notified WHERE receiver = ? AND monitor = ? AND episode = ?"
    row = database.execute(query, receiver, monitor, episode).fetchone()
    return row and Notified(*row)


def followed(database: Database) -> Iterator[tuple[Notified, EpisodeState]]:
    """The episodes of which more may have to be said."""
    query = (
        f"SELECT notified.*, {_STATE} FROM notified JOIN episodes ON id = episode"
        " WHERE open OR event != 'change'"
    )
    width = len(Notified._fields)
    for row in database.execute(query).fetchall():
        yield Notified(*row[:width]), EpisodeState(*row[width:])


def outages(database: Database) -> dict[tuple[str, str], Notified]:
    """By receiver and monitor."""
    rows = database.execute("SELECT * FROM notified WHERE episode = ?", NO_EPISODE)
    return {(row["receiver"], row["monitor"]): Notified(*row) for row in rows}


def keep(database: Database, told: Notified) -> None:
    database.execute("REPLACE INTO notified VALUES (?, ?, ?, ?, ?, ?, ?)", *told)


def abandon(database: Database, monitor: str) -> None:
    """Its alarms are about to be ended by nothing that the machine did."""
    database.execute("UPDATE notified SET event = 'abandoned' WHERE monitor = ? AND event = 'alarm'", monitor)


def drop(database: Database, told: Notified) -> None:
    database.execute("DELETE FROM notified WHERE receiver = ? AND monitor = ? AND episode = ?", *told[:3])


def departed(database: Database, receivers: Mapping[str, Receiver]) -> dict[str, str | None]:
    """Each receiver that has left the config, and the one that now has its URL, if any does."""
    known = database.execute("SELECT name, checksum FROM receivers")
    present = {_checksum(receiver): name for name, receiver in receivers.items()}
    return {name: present.get(checksum) for name, checksum in known if name not in receivers}


def retire(database: Database, receivers: Mapping[str, Receiver]) -> dict[str, int]:
    """Call it inside a transaction. Returns how many events went with each receiver that was removed."""
    lost = {}
    for old, new in departed(database, receivers).items():
        if new:
            move = "UPDATE outbox SET destination = ? WHERE destination = ?"
            database.execute(move, _PREFIX + new, _PREFIX + old)
            database.execute("UPDATE OR IGNORE notified SET receiver = ? WHERE receiver = ?", new, old)
        elif events := count(database, old):
            lost[old] = events
            outbox.discard(database, _PREFIX + old)
        database.execute("DELETE FROM notified WHERE receiver = ?", old)
    for name, receiver in receivers.items():
        database.execute("REPLACE INTO receivers VALUES (?, ?)", name, _checksum(receiver))
    return lost


def _checksum(receiver: Receiver) -> int:
    """Enough to tell a few receivers apart, and too little to give a secret away."""
    return crc32(str(receiver.url or receiver.url_file or receiver.url_env).encode()) & 0xFFFF


def _decoded(body: bytes) -> QueuedEvent | None:
    try:
        return _EVENT.decode(body)
    except (DecodeError, TypeError, UnicodeDecodeError):
        return None
