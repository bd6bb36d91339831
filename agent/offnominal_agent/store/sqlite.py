"""A SQLite file with a format version, durable commits and one writer at a time."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from offnominal_agent.errors import UserError
from offnominal_agent.store.files import locked

SIDE_FILES = ("-wal", "-shm")
_SPARE_PAGES = 256
_PAGES_A_STEP = 2048


def is_damage(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or "unsupported file format" in str(error)


def turn_file(path: Path) -> Path:
    """SQLite up to 3.51.2 can lose a commit when two connections write and checkpoint at once."""
    return path.with_suffix(".turn")


class SqliteFile:
    """For use by one thread at a time."""

    migrations: Sequence[str]
    """Script i takes a file from format i to format i + 1. Never edit one that has been released."""
    backfill = ""
    """A script that fills in the columns that rows salvaged from an earlier format lack."""
    _is_writing = False

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._turn = turn_file(path)
        self.connection = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        self.connection.row_factory = sqlite3.Row
        try:
            self.inode = path.stat().st_ino
            self.connection.executescript("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864")
            # Debian's build overwrites what is deleted, which doubles the writes and needs free room.
            self.execute("PRAGMA secure_delete = FAST").fetchall()
            if self._format() != len(self.migrations):
                self._migrate()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def execute(self, sql: str, *values: Any) -> sqlite3.Cursor:
        return self.connection.execute(sql, values)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction: all of it is on the disk when this ends, or none. One inside it is part of it."""
        if self._is_writing:
            yield
            return
        with self._in_turn(), self.connection:
            self.execute("BEGIN IMMEDIATE")
            self._is_writing = True
            try:
                yield
            finally:
                self._is_writing = False

    @contextmanager
    def writing_unsynced(self) -> Iterator[None]:
        """A quick transaction, which a power cut may undo until the next `writing` has ended."""
        self.execute("PRAGMA synchronous = NORMAL")
        try:
            with self.writing():
                yield
        finally:
            self.execute("PRAGMA synchronous = FULL")

    def bytes_used(self) -> int:
        sizes = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        [used] = self.execute(f"SELECT (page_count - freelist_count) * page_size FROM {sizes}").fetchone()
        return int(used)

    def shrink(self, spare_pages: int = _SPARE_PAGES) -> Iterator[None]:
        """Gives emptied pages back to the disk, and yields after each small step."""
        steps = 0
        while self.execute("PRAGMA freelist_count").fetchone()[0] > spare_pages:
            if self.execute("PRAGMA auto_vacuum").fetchone()[0] == 0:
                return
            with self._in_turn():
                self.connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_A_STEP})")
            steps += 1
            yield
        if steps:
            # The file gets shorter only at a checkpoint. A reader may prevent one, and is not waited for.
            with self._in_turn():
                self.connection.executescript(
                    "PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 30000"
                )

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        with locked(self._turn):
            self.require_same_file()
            yield

    def require_same_file(self) -> None:
        if self.path.stat().st_ino != self.inode:
            raise sqlite3.OperationalError(f"{self.path} has been replaced since it was opened")

    def _format(self) -> int:
        return int(self.execute("PRAGMA user_version").fetchone()[0])

    def _migrate(self) -> None:
        with self._in_turn():
            found = self._format()
            if found > len(self.migrations):
                raise UserError(f"{self.path} has format {found}, from a newer offnominal. Upgrade this one.")
            self.connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
            for version, script in enumerate(self.migrations[found:], found + 1):
                self.connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {version}; COMMIT")
