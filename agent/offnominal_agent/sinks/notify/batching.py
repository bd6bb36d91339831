"""Chooses which of a receiver's waiting events make its next message, so that a flood becomes a summary.

Events of one sort about one machine form a thread, and go together. The more messages a thread has had in the
last hour, the longer its next one waits, so a noisy machine holds up no other. The receiver as a whole is
paced in the same way, against a flood from many machines. What has to wait goes with the next message.
"""

from collections import defaultdict
from collections.abc import Mapping

from offnominal_agent.core.samples import HOUR, SECOND
from offnominal_agent.store.notifications import QueuedEvent

GATHERING = 2 * SECOND
"""Events with one cause come within this of each other."""
_MOST_THREADS = 5
"""More at once go as one message."""
_THREAD_PAUSES = (0, 0, 0, 60, 240, 900)
_RECEIVER_PAUSES = (*[0] * 20, *[60] * 10, 300)
"""Seconds after the last message, by the number of messages in the last hour."""
_SORTS = {"reminder": "alarm", "alarm_end": "alarm", "abandoned": "alarm", "watching": "stopped"}
_Thread = tuple[str, str]
_ALL: _Thread = ("", "")


class Batcher:
    def __init__(self) -> None:
        self._sent: dict[_Thread, list[int]] = {}

    def choose(self, waiting: Mapping[int, QueuedEvent], time: int) -> dict[int, QueuedEvent]:
        """By row, oldest first. Empty while nothing may go."""
        threads: defaultdict[_Thread, list[int]] = defaultdict(list)
        for row, event in waiting.items():
            threads[_thread_of(event)].append(row)
        ready = [rows for thread, rows in threads.items() if not self._pause(thread, time)]
        # A time that lies ahead shows that the clock was set back, and is no reason to wait.
        if not ready or self._pause(_ALL, time) or abs(time - waiting[ready[0][0]].at) < GATHERING:
            return {}
        is_flood = len(ready) > _MOST_THREADS or _RECEIVER_PAUSES[self._load(_ALL, time)]
        chosen = sorted(row for rows in ready for row in rows) if is_flood else ready[0]
        return {row: waiting[row] for row in chosen}

    def note(self, sent: Mapping[int, QueuedEvent], time: int) -> None:
        self._sent = {thread: recent for thread in self._sent if (recent := self._recent(thread, time))}
        # Reminders have the pace that the config gives them.
        for thread in {_ALL, *(_thread_of(event) for event in sent.values() if event.kind != "reminder")}:
            self._sent.setdefault(thread, []).append(time)

    def _recent(self, thread: _Thread, time: int) -> list[int]:
        return [each for each in self._sent.get(thread, ()) if 0 <= time - each < HOUR]

    def _load(self, thread: _Thread, time: int) -> int:
        return min(len(self._recent(thread, time)), len(_pauses(thread)) - 1)

    def _pause(self, thread: _Thread, time: int) -> bool:
        seconds = _pauses(thread)[self._load(thread, time)]
        return seconds > 0 and time - self._recent(thread, time)[-1] < seconds * SECOND


def _pauses(thread: _Thread) -> tuple[int, ...]:
    return _RECEIVER_PAUSES if thread == _ALL else _THREAD_PAUSES


def _thread_of(event: QueuedEvent) -> _Thread:
    """Monitors mostly stop for a cause that they share, such as the broker, so they share a thread."""
    sort = _SORTS.get(event.kind, event.kind)
    return sort, "" if sort == "stopped" else event.monitor
