"""Troubles that are over in a moment, kept in view for long enough that an alert can fire."""

import logging
import time

_SHOWN_SECONDS = 600
_STEP_SECONDS = 5
log = logging.getLogger(__name__)


class Incidents:
    def __init__(self) -> None:
        self.counts = dict.fromkeys(("clock", "damage", "detector", "disk", "upkeep", "notify"), 0)
        self._posted: dict[tuple[str, str], tuple[float, str]] = {}
        self._offset = time.time() - time.monotonic()

    def post(self, kind: str, text: str, seconds: float = _SHOWN_SECONDS, about: str = "") -> None:
        self.counts[kind] += 1
        self._posted[kind, about] = time.monotonic() + seconds, f"{kind}: {text}"
        log.error("%s", text)

    def withdraw(self, kind: str | None = None) -> None:
        self._posted = {key: each for key, each in self._posted.copy().items() if kind not in (None, key[0])}

    def current(self) -> list[str]:
        return [text for until, text in self._posted.copy().values() if until > time.monotonic()]

    def watch_clock(self) -> None:
        before = time.monotonic()
        offset = time.time() - before
        # A process that was paused between the two readings would see a step that never was.
        if time.monotonic() - before > 1:
            return
        step, self._offset = offset - self._offset, offset
        if abs(step) > _STEP_SECONDS:
            self.post(
                "clock", f"this box's clock jumped {'ahead' if step > 0 else 'back'} by {abs(step):.0f} s"
            )
