"""Messages that have been acknowledged and not yet scored. Intake writes it; workers read it."""

import secrets
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from msgspec import msgpack

from offnominal_agent.clock import now
from offnominal_agent.core.message import BREAK_TOPIC, Message
from offnominal_agent.store.compression import PAYLOADS, compress, decompress
from offnominal_agent.store.files import write_atomically
from offnominal_agent.store.sqlite import SqliteFile

REMEMBERED_RECEIPTS = 30_000
"""More than a broker keeps in flight, and fewer than the 65,535 packet ids after which one is used again."""
_READ_BYTES = 16 * 2**20
_MESSAGES = msgpack.Decoder(list[Message])
_FORMAT_1 = """
CREATE TABLE batches (id INTEGER PRIMARY KEY, worker TEXT NOT NULL, body BLOB NOT NULL);
CREATE TABLE receipts (total INTEGER PRIMARY KEY, body BLOB NOT NULL)
"""


def client_id(folder: Path) -> tuple[str, bool]:
    """The name of this agent's session at the broker, and whether it is new. It outlives the journal."""
    path = folder / "client-id"
    if path.exists() and (kept := path.read_text(errors="ignore").strip("\0 \n")):
        return kept, False
    fresh = f"offnominal-{secrets.token_hex(6)}"
    write_atomically(path, fresh.encode())
    return fresh, True


class Journal(SqliteFile):
    migrations = (_FORMAT_1,)

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "journal.db")
        self._last_id = self.execute("SELECT coalesce(max(id), 0) FROM batches").fetchone()[0]
        self._total = self.execute("SELECT coalesce(max(total), 0) FROM receipts").fetchone()[0]

    def start_after(self, batch: int) -> None:
        """Keeps new batches ahead of what a worker has read, even from a journal that was replaced."""
        self._last_id = max(self._last_id, batch)

    def append(self, by_worker: Mapping[str, Sequence[Message]], receipts: Mapping[int, int]) -> None:
        """`receipts` maps the packet id of each message that is about to be acknowledged to its checksum."""
        with self.writing():
            for worker, messages in by_worker.items():
                self._last_id = max(self._last_id + 1, now())
                # Compressing costs less than the two writes that SQLite would make of it all.
                body = compress(msgpack.encode(messages), PAYLOADS)
                self.execute("INSERT INTO batches VALUES (?, ?, ?)", self._last_id, worker, body)
            if receipts:
                self._total += len(receipts)
                self.execute("INSERT INTO receipts VALUES (?, ?)", self._total, msgpack.encode(receipts))

    def receipts(self) -> list[tuple[int, int]]:
        """Those of recent messages in order, which come again if the broker missed their acknowledgement."""
        recent = "SELECT body FROM receipts WHERE total > ? ORDER BY total"
        rows = self.execute(recent, self._total - REMEMBERED_RECEIPTS)
        return [receipt for (body,) in rows for receipt in msgpack.decode(body).items()]

    def forget_receipts(self) -> None:
        with self.writing():
            self.execute("DELETE FROM receipts")

    def trim(self, scored: Mapping[str, int]) -> None:
        """Drops what each worker has scored and saved."""
        with self.writing():
            for worker, batch in scored.items():
                self.execute("DELETE FROM batches WHERE id <= ? AND worker = ?", batch, worker)
            self.execute("DELETE FROM receipts WHERE total <= ?", self._total - REMEMBERED_RECEIPTS)

    def keep_only(self, workers: Collection[str], scored: Mapping[str, int]) -> int:
        """Drops the batches of a worker whose last monitor has left. Returns how many messages it missed."""
        count = 0
        for worker in self.newest().keys() - set(workers):
            batch, more = scored.get(worker, 0), True
            while more:
                batch, messages, more = self.read(worker, batch, 1000)
                count += sum(message.topic != BREAK_TOPIC for message in messages)
            with self.writing():
                self.execute("DELETE FROM batches WHERE worker = ?", worker)
        return count

    def newest(self) -> dict[str, int]:
        """Each worker's last batch."""
        return dict(self.execute("SELECT worker, max(id) FROM batches GROUP BY worker").fetchall())

    def following(self, worker: str, after: int) -> int | None:
        """The worker's next batch, if there is one."""
        query = "SELECT id FROM batches WHERE id > ? AND worker = ? ORDER BY id LIMIT 1"
        row = self.execute(query, after, worker).fetchone()
        return int(row[0]) if row else None

    def read(
        self, worker: str, after: int, most_messages: int, ends: Sequence[int] = ()
    ) -> tuple[int, list[Message], bool]:
        """The last batch's id, its and the earlier ones' messages, and whether more may be waiting.

        One read never holds batches from both sides of one of the `ends`.
        """
        self.require_same_file()
        messages: list[Message] = []
        size = 0
        rows = self.execute(
            "SELECT id, body FROM batches WHERE id > ? AND worker = ? ORDER BY id", after, worker
        )
        for batch, compressed in rows:
            if messages and bisect_left(ends, batch) != bisect_left(ends, after):
                rows.close()
                return after, messages, True
            after = batch
            body = decompress(compressed)
            messages += _MESSAGES.decode(body)
            size += len(body)
            if size >= _READ_BYTES or len(messages) >= most_messages:
                rows.close()
                return after, messages, True
        return after, messages, False
