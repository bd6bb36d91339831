"""Tells the messages that a broker sends again from new ones that look the same.

A broker that missed some acknowledgements starts the next connection with those messages, marked DUP, under
their old packet ids. But it marks messages that never reached us in the same way, and many brokers use an id
again as soon as it is free, or count from 1 on each connection. So a new reading with the value of an old one
can have its id too. A message is taken for a repeat only where that cannot be, and is otherwise kept:

- Only the last run of receipts whose ids count upward is compared, since an earlier one has been settled.
- Repeats come first, so all that follows a new message is new.
- A broker that uses ids again starts with 1, so that id shows nothing unless the broker is known never to.
"""

from collections.abc import Sequence
from pathlib import Path

from offnominal_agent.sources.mqtt.control import PACKET_IDS
from offnominal_agent.sources.mqtt.packets import DUP
from offnominal_agent.store.files import write_atomically


class Repeats:
    def __init__(self, folder: Path) -> None:
        self.expected: dict[int, int] = {}
        """Checksums by packet id. It is empty once no more repeats can come."""
        self._mark = folder / "broker-is-mosquitto"
        """A file, because repeats arrive before the broker has said what it is."""

    def expect(self, receipts: Sequence[tuple[int, int]], session_present: bool) -> None:
        """For a new connection. `receipts` are the ids and checksums of the latest messages, in order."""
        if not session_present:
            self._mark.unlink(missing_ok=True)
        self.expected = {}
        for mid, checksum in reversed(receipts):
            later = next(reversed(self.expected), None)
            if later and (mid in self.expected or not 0 < (later - mid) % PACKET_IDS < PACKET_IDS // 2):
                break
            self.expected[mid] = checksum
        if not self._mark.exists():
            self.expected.pop(1, None)

    def note_version(self, version: bytes) -> None:
        """Mosquitto counts through all ids before it uses one again, whatever the connections."""
        if version.startswith(b"mosquitto") and not self._mark.exists():
            write_atomically(self._mark, version)

    def is_repeat(self, flags: int, mid: int, checksum: int) -> bool:
        if flags & DUP and self.expected.pop(mid, None) == checksum:
            return True
        self.expected = {}
        return False
