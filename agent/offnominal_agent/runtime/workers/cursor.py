"""A worker's place in the journal, which may be in the middle of what it last read."""

from collections.abc import Callable, Sequence

from offnominal_agent.core.message import Message
from offnominal_agent.store import checkpoints
from offnominal_agent.store.database import Database
from offnominal_agent.store.journal import Journal


class JournalCursor:
    """One read may hold hours of work for a slow detector, so it is handed out, and saved, in portions."""

    def __init__(
        self, journal: Journal, database: Database, worker: str, key: str, ends: Sequence[int] = ()
    ) -> None:
        """No portion holds batches from both sides of one of the `ends`."""
        self._journal, self._worker, self._ends = journal, worker, ends
        self._keys = key, f"{key}/taken", f"{key}/first"
        self._saved = tuple(checkpoints.position(database, each) for each in self._keys)
        # `_taken` messages that follow `batch` are done with, and the first of those came at `_first`.
        self.batch, self._taken, self._first = self._saved
        self._read: list[Message] = []
        self.read_to, self._more = self.batch, False

    @property
    def waiting(self) -> bool:
        return bool(self._read) or self._more

    @property
    def unsaved(self) -> bool:
        return self._place != self._saved

    def take(self, most: int, portion: Callable[[Sequence[Message]], int]) -> list[Message]:
        """The next messages, of which `portion` says how many."""
        if not self._read:
            self.read_to, self._read, self._more = self._journal.read(
                self._worker, self.batch, most, self._ends
            )
            # The count is of no use if the journal has been replaced since it was saved.
            if self._read and self._read[0].received != self._first:
                self._taken, self._first = 0, self._read[0].received
        rest = self._read[self._taken :]
        messages = rest[: portion(rest)]
        self._taken += len(messages)
        if self._taken >= len(self._read):
            self.batch, self._taken, self._first, self._read = self.read_to, 0, 0, []
        return messages

    def save(self, database: Database) -> None:
        for key, number in zip(self._keys, self._place, strict=True):
            checkpoints.save_position(database, key, number)
        self._saved = self._place

    @property
    def _place(self) -> tuple[int, ...]:
        return self.batch, self._taken, self._first
