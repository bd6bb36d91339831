"""What is to be published, kept from the commit that made it until its receiver has confirmed it.

A row holds a run of publications, since a row for each verdict would cost more than scoring it.
Its destination says who sends it. Each agent on a data folder has one of its own for the broker.
The rows of those who are notified are in `notifications`.
"""

from collections.abc import Collection, Iterable
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from msgspec import DecodeError, msgpack

from offnominal_agent.core.message import Publication
from offnominal_agent.store.database import Database

ANY_AGENT = "mqtt"
"""For the broker, by whichever agent next starts on this data folder."""
_ROW_PUBLICATIONS = 500
_ROW_OVERHEAD_BYTES = 100
_KEPT, _VERDICT, _PART_VERDICT = range(3)
"""The values of the column `expendable`."""
_PUBLICATIONS = msgpack.Decoder(list[Publication])


class OutboxRow(NamedTuple):
    id: int
    total: int
    done: int
    """How many of its publications have been confirmed."""
    publications: list[Publication]
    """The others. There are none if the row is damaged."""


def of_agent(folder: Path) -> str:
    """The destination of the agent whose journal is in this folder."""
    return f"{ANY_AGENT}/{folder.name}"


def add(database: Database, publications: Iterable[Publication], destination: str = ANY_AGENT) -> None:
    """Call it inside the transaction that makes them true."""
    for expendable, alike in groupby(publications, _expendability):
        run = list(alike)
        for start in range(0, len(run), _ROW_PUBLICATIONS):
            some = run[start : start + _ROW_PUBLICATIONS]
            add_row(database, destination, msgpack.encode(some), len(some), expendable)


def add_row(
    database: Database, destination: str, body: bytes, total: int = 1, expendable: int = _KEPT
) -> None:
    insert = "INSERT INTO outbox (destination, expendable, total, size, body) VALUES (?, ?, ?, ?, ?)"
    database.execute(insert, destination, expendable, total, len(body) + _ROW_OVERHEAD_BYTES, body)


def adopt(database: Database, destination: str, others: Collection[str]) -> None:
    """Takes over what waits for the broker, unless it belongs to one of the `others`."""
    found = "SELECT DISTINCT destination FROM outbox WHERE destination GLOB ?"
    for (orphan,) in database.execute(found, f"{ANY_AGENT}*").fetchall():
        if orphan != destination and orphan not in others:
            database.execute("UPDATE outbox SET destination = ? WHERE destination = ?", destination, orphan)


def discard(database: Database, destination: str) -> None:
    database.execute("DELETE FROM outbox WHERE destination = ?", destination)


def following(database: Database, destination: str, after: int, most_rows: int) -> list[OutboxRow]:
    query = "SELECT id, total, done, body FROM outbox WHERE destination = ? AND id > ? ORDER BY id LIMIT ?"
    rows = database.execute(query, destination, after, most_rows).fetchall()
    return [OutboxRow(row, total, done, _decoded(body)[done:]) for row, total, done, body in rows]


def confirm(database: Database, destination: str, row: int, done: int) -> None:
    """All earlier rows have been confirmed, and the first `done` publications of this one."""
    database.execute("UPDATE outbox SET done = ? WHERE id = ? AND destination = ?", done, row, destination)
    finished = "DELETE FROM outbox WHERE destination = ?1 AND id <= ?2 AND (id < ?2 OR done >= total)"
    database.execute(finished, destination, row)


def waiting(database: Database, destination: str) -> tuple[int, int]:
    """How many publications, and the bytes that they take."""
    query = "SELECT total(total - done), total(size) FROM outbox WHERE destination = ?"
    count, size = database.execute(query, destination).fetchone()
    return int(count), int(size)


def shed(database: Database, destination: str, excess: int, after: int) -> int:
    """Frees `excess` bytes behind the row `after`, the oldest verdicts first. Returns how many went."""
    query = "SELECT id, total - done, size FROM outbox WHERE destination = ? AND id > ? AND expendable = ?"
    doomed, count = [], 0
    for expendable in (_VERDICT, _PART_VERDICT, _KEPT):
        rows = database.execute(f"{query} ORDER BY id", destination, after, expendable)
        while excess > 0 and (found := rows.fetchone()):
            row, publications, size = found
            doomed.append((row,))
            count, excess = count + publications, excess - size
        rows.close()
    database.connection.executemany("DELETE FROM outbox WHERE id = ?", doomed)
    return count


def _expendability(publication: Publication) -> int:
    return _PART_VERDICT if publication.of_part else _VERDICT if publication.expendable else _KEPT


def _decoded(body: bytes) -> list[Publication]:
    try:
        return _PUBLICATIONS.decode(body)
    except (DecodeError, TypeError, UnicodeDecodeError):
        return []
