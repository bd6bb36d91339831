"""The outbox as intake sees it: publications in order, which leave the database once they are confirmed.

Intake must never wait for the database. Reading waits for no writer, and a thread does the writing.
"""

import shutil
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from offnominal_agent.core.message import Publication
from offnominal_agent.errors import UserError
from offnominal_agent.store import outbox
from offnominal_agent.store.database import Database, ReadOnlyDatabase

_MOST_BYTES = 100 * 10**6
_MOST_OF_DISK = 1 / 10
_ROWS_A_READ = 20
_TIDY_SECONDS = 1
_CLOSING_SECONDS = 2


class OutboxPosition(NamedTuple):
    """Just after a publication."""

    file: int
    """The database's inode. Rows of a salvaged file may be numbered anew."""
    row: int
    done: int


class OutboxReader:
    def __init__(self, data_dir: Path, destination: str, on_loss: Callable[[str, int, str], None]) -> None:
        """`on_loss` takes the reason, the count of publications, and what to tell people."""
        self.next: deque[tuple[Publication, OutboxPosition]] = deque()
        self.confirmed: OutboxPosition | None = None
        self.waiting = 0
        self.has_grown = True
        self._data_dir, self._destination, self._on_loss = data_dir, destination, on_loss
        self._reader: ReadOnlyDatabase | None = None
        self._writer: Database | None = None
        self._read_to = self._removed_to = OutboxPosition(0, 0, 0)
        self._read_error: Exception | None = None
        self._write_error: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_tidy, daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str | None:
        error = self._read_error or self._write_error
        return f"the outbox cannot be used: {error}" if error else None

    def refill(self) -> None:
        if self.next or not self.has_grown:
            return
        self.has_grown = False
        try:
            self._reader = self._reader or ReadOnlyDatabase(self._data_dir)
            self._read(self._reader)
            self._read_error = None
        except (sqlite3.Error, OSError) as error:
            self._read_error = error
            self._close_reader()

    def close(self) -> None:
        self._closing.set()
        self._close_reader()
        self._thread.join(_CLOSING_SECONDS)

    def _close_reader(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None

    def _read(self, database: Database) -> None:
        database.require_same_file()
        rows = outbox.following(database, self._destination, self._last_read(database), _ROWS_A_READ)
        self.has_grown = len(rows) == _ROWS_A_READ
        for row in rows:
            if not row.publications:
                self._on_loss("damaged", row.total - row.done, "a row of the outbox was damaged")
            for done, publication in enumerate(row.publications, row.done + 1):
                self.next.append((publication, OutboxPosition(database.inode, row.id, done)))
            self._read_to = OutboxPosition(database.inode, row.id, row.total)

    def _last_read(self, database: Database) -> int:
        place = self._read_to
        return place.row if place.file == database.inode else 0

    def _keep_tidy(self) -> None:
        pause, is_last = 0.0, False
        while not is_last:
            is_last = self._closing.wait(pause)
            began = time.thread_time()
            try:
                self._writer = self._writer or Database(self._data_dir)
                self._tidy(self._writer)
                self._write_error = None
            except (sqlite3.Error, OSError, UserError) as error:
                self._write_error = error
            if self._writer and (is_last or self._write_error):
                self._writer.close()
                self._writer = None
            pause = max(_TIDY_SECONDS, 50 * (time.thread_time() - began))

    def _tidy(self, database: Database) -> None:
        database.require_same_file()
        place = self.confirmed
        if place and place != self._removed_to and place.file == database.inode:
            with database.writing_unsynced():
                outbox.confirm(database, self._destination, place.row, place.done)
            self._removed_to = place
        self.waiting, size = outbox.waiting(database, self._destination)
        limit = round(min(_MOST_BYTES, shutil.disk_usage(self._data_dir).total * _MOST_OF_DISK))
        if size > limit:
            with database.writing_unsynced():
                count = outbox.shed(database, self._destination, size - limit, self._last_read(database))
            self.waiting -= count
            self._on_loss(
                "full", count, f"over {limit / 1e6:.3g} MB wait for the broker, so the oldest verdicts go"
            )
