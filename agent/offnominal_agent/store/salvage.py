"""Finds damage in a SQLite file, and replaces a damaged file with what can still be read of it."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from offnominal_agent.clock import now
from offnominal_agent.core.timestamps import iso_seconds
from offnominal_agent.store import drafts
from offnominal_agent.store.compression import decompress
from offnominal_agent.store.files import locked
from offnominal_agent.store.sqlite import SIDE_FILES, SqliteFile, is_damage, turn_file

SET_ASIDE = ".damaged-"
_PACKED = ("batches", "receipts", "checkpoints", "history", "evidence", "outbox")
"""The tables whose `body` is MessagePack. SQLite has no checksums, and does not see damage inside a value."""
_READ_BY_WORKERS = {"batches": "TRUE", "receipts": "TRUE", "history": "NOT sealed"}
_PAGE_COUNT = slice(28, 32)
_LAST_ROWID = 2**63 - 1


def damage(path: Path) -> str | None:
    """What is wrong with the file, if anything. It reads all of it."""
    if not path.exists():
        return None
    try:
        with closing(_connect(path)) as file:
            if (verdict := file.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                return " ".join(verdict.split())
            for table in _READ_BY_WORKERS.keys() & set(_tables(file)):
                rows = file.execute(f"SELECT * FROM {table} WHERE {_READ_BY_WORKERS[table]}")
                if not all(_sound(table, row) for row in rows):
                    return f"a row of {table} cannot be read"
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        return str(error)
    return None


def salvage(path: Path, create: Callable[[Path], SqliteFile]) -> Path:
    """Returns where the damaged file now is. `create` makes an empty one of its kind in a folder."""
    aside = path.with_name(f"{path.name}{SET_ASIDE}{iso_seconds(now()).replace(':', '')}")
    with locked(turn_file(path)), drafts.folder(path.parent) as scratch:
        with create(scratch) as empty:
            backfill = empty.backfill
        fresh = scratch / path.name
        with closing(_readable(path, fresh)) as old, closing(_connect(fresh)) as new:
            new.execute("PRAGMA journal_mode = DELETE")
            with new:
                for table in _tables(new):
                    _copy(old, new, table)
            new.executescript(backfill)
            new.execute("PRAGMA journal_mode = WAL")
        for suffix in ("", *SIDE_FILES):
            if Path(f"{path}{suffix}").exists():
                Path(f"{path}{suffix}").replace(f"{aside}{suffix}")
        fresh.replace(path)
    return aside


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=30)
    connection.row_factory = sqlite3.Row
    connection.text_factory = lambda text: text.decode(errors="replace")
    return connection


def _tables(file: sqlite3.Connection) -> list[str]:
    return [name for (name,) in file.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]


def _readable(path: Path, fresh: Path) -> sqlite3.Connection:
    """Tables start on the same pages in every file of a kind, so a lost first page can be borrowed."""
    old = _tolerant(path)
    try:
        if _tables(old):
            return old
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
    old.close()
    with shutil.copyfile(path, fresh.with_name("patched")).open("r+b") as file:
        file.write(_first_page(fresh))
    return _tolerant(fresh.with_name("patched"))


def _first_page(fresh: Path) -> bytearray:
    """It lists the tables alone. With their indexes, the list would run on to pages that differ by file."""
    with closing(_connect(fresh)) as new, closing(_tolerant(fresh.with_name("listing"))) as listing:
        tables = new.execute("SELECT * FROM sqlite_master WHERE type = 'table'").fetchall()
        with listing:
            listing.executemany("INSERT INTO sqlite_master VALUES (?, ?, ?, ?, ?)", tables)
    page = bytearray(fresh.with_name("listing").read_bytes())
    # With no page count in the header, SQLite goes by the file's size.
    page[_PAGE_COUNT] = bytes(4)
    return page


def _tolerant(path: Path) -> sqlite3.Connection:
    connection = _connect(path)
    # This lets SQLite open a file that has been cut short.
    connection.execute("PRAGMA writable_schema = ON")
    return connection


def _copy(old: sqlite3.Connection, new: sqlite3.Connection, table: str) -> None:
    definition = new.execute("SELECT sql FROM sqlite_master WHERE name = ?", (table,)).fetchone()[0]
    rows = _until_damage(old, table) if "WITHOUT ROWID" in definition else _around_damage(old, table)
    columns = [column["name"] for column in new.execute(f"PRAGMA table_info({table})")]
    insert = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(columns))})"
    for row in rows:
        if _sound(table, row):
            new.execute(insert, [dict(row).get(column) for column in columns])


def _until_damage(old: sqlite3.Connection, table: str) -> Iterator[sqlite3.Row]:
    try:
        yield from old.execute(f"SELECT * FROM {table}")
    except sqlite3.DatabaseError:
        return


def _around_damage(old: sqlite3.Connection, table: str) -> Iterator[sqlite3.Row]:
    """Jumps ever further over what cannot be read, then walks back to the edge of the damage."""
    last, jump = 0, 0
    while last + jump < _LAST_ROWID:
        row = _row_beside(old, table, last + jump, ">")
        if row is None:
            jump = 2 * jump or 1
            continue
        if jump:
            earlier = _row_beside(old, table, row["place"] if row else last + jump + 1, "<")
            while earlier and earlier["place"] > last:
                yield earlier
                earlier = _row_beside(old, table, earlier["place"], "<")
        if not row:
            return
        yield row
        last, jump = row["place"], 0


def _row_beside(old: sqlite3.Connection, table: str, place: int, side: str) -> Any:
    """The nearest row on that side: empty at the table's end, and None where there is damage."""
    order = "ASC" if side == ">" else "DESC"
    query = f"SELECT rowid AS place, * FROM {table} WHERE rowid {side} ? ORDER BY rowid {order} LIMIT 1"
    try:
        row = old.execute(query, (place,)).fetchone()
    except sqlite3.DatabaseError:
        return None
    if row is None:
        return ()
    return row if (row["place"] > place if side == ">" else row["place"] < place) else None


def _sound(table: str, row: sqlite3.Row) -> bool:
    if table not in _PACKED:
        return True
    try:
        compressed = table == "batches" or (table == "history" and row["sealed"])
        msgspec.msgpack.decode(decompress(row["body"]) if compressed else row["body"])
    except (msgspec.DecodeError, TypeError, ValueError):
        return False
    return True
