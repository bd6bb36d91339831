"""Sorts the frames that say when they were taken into live ones, late ones and repeats."""

import hashlib
import zlib

from msgspec import Struct

from offnominal_agent.core.dedup import REMEMBERED_ROWS
from offnominal_agent.core.frame import Frame
from offnominal_agent.core.samples import MINUTE, SECOND
from offnominal_agent.core.set_back import LateStreak, streak_after

_PRINT_BYTES = 8
_LONGEST_LATE = 5 * MINUTE
"""With nothing but late frames for so long, they are all that the camera has, whatever their pace."""


class Arrivals(Struct):
    """Of one camera."""

    recent: bytes = b""
    """Fingerprints of its latest messages."""
    newest: int | None = None
    lead: int = 0
    """How far that time was ahead of the box's."""
    leap: int | None = None
    """The lead of a frame from far ahead, which moves `newest` only once another bears it out."""
    streak: LateStreak | None = None
    late_since: int | None = None
    prompt_lead: int | None = None
    """The lead of the last frame that was not delayed."""
    delays: LateStreak | None = None

    def is_repeat(self, frame: Frame) -> bool:
        """Two views of a part may share its id and its time, so the picture must be the same too."""
        said = repr((frame.time, frame.part, len(frame.body), zlib.crc32(frame.body)))
        fingerprint = hashlib.blake2b(said.encode(), digest_size=_PRINT_BYTES).digest()
        if fingerprint in self.recent:
            return True
        self.recent = (self.recent + fingerprint)[-REMEMBERED_ROWS * _PRINT_BYTES :]
        return False

    def delay(self, time: int, received: int, jitter: int) -> int:
        """How much longer than usual it took to come, as when a camera sends its buffer in order.

        Up to `jitter` counts as none. Call it after `is_late`.
        """
        lead = time - received
        delay = 0 if self.prompt_lead is None else self.prompt_lead - lead
        # Such a time may have been cut to whole seconds.
        delay -= SECOND * (time % SECOND == 0)
        if delay > jitter:
            self.delays = streak_after(self.delays, time, received)
            if not self.delays.shows_set_back:
                return delay
        self.delays = None
        if self.leap is None:
            self.prompt_lead = lead
        return 0

    def is_late(self, time: int, received: int, slack: int) -> bool:
        """A frame may trail the newest by `slack`, and still be live."""
        lead = time - received
        if self.newest is not None and time < self.newest - slack:
            self.streak = streak_after(self.streak, time, received)
            self.late_since = self.late_since or received
            if not self.streak.shows_set_back and abs(received - self.late_since) < _LONGEST_LATE:
                return True
            self.newest, self.lead = time, lead
        self.streak = self.late_since = None
        if lead > max(self.lead, 0) + slack and (self.leap is None or abs(lead - self.leap) > slack):
            self.leap = lead
        elif self.newest is None or time >= self.newest:
            self.newest, self.lead, self.leap = time, lead, None
        return False
