"""Dates rows that have no time and have queued somewhere, so that they are scored as if they had come live.

A queue shows as a silence, and then rows far faster than usual. They are put at their usual pace, from where
the silence began. The first few wait until it is known whether they are such a queue.

Tags that are sent apart are gathered into rounds, each of which gets one time. A round ends where a tag comes
again, or comes before one that it usually follows.
"""

from dataclasses import replace
from itertools import compress

import numpy as np
from msgspec import Struct, field

from offnominal_agent.core.model import Layout
from offnominal_agent.core.run_lengths import any_true, run_length
from offnominal_agent.core.samples import ABSENT, SECOND, Flag, Samples, join
from offnominal_agent.core.timeline import NEVER

_LONGEST_HICCUP = 3 * SECOND // 10
"""A queue that pauses for longer has ended."""
_LONGEST_STALL = 5 * SECOND
"""But if it has yet to catch up, no tick comes for so long, and the rest of it can follow on."""
_QUEUED_GAP = SECOND // 200
"""The rounds of a queue come closer than this on average, or than a quarter of a known pace."""
_ROUNDS_IN_A_QUEUE = 3
_MOST_ROUNDS_AHEAD = 1000
_ROUNDS_TO_KNOW_PACE = 16
_NO_REPORT = int(Flag.TICK | Flag.RETAINED)


class Rhythm(Struct):
    """How the rows come while they are live."""

    pace: int | None = None
    """The time between reports of the busiest channel."""
    places: dict[str, int] = {}
    """The most rows that have come just ahead of each channel, in one burst."""
    counts: dict[str, int] = {}
    since: int = 0
    """`counts` are of the reports from this time on."""
    burst: int = -1

    def start_over(self) -> None:
        self.counts, self.burst = {}, -1

    def observe(self, samples: Samples, before: int) -> None:
        """`before` is when the row before them came."""
        present, received = samples.values != ABSENT, samples.received
        self.since = self.since if self.counts else int(received[0])
        for name, count in zip(samples.channels, present.sum(axis=0).tolist(), strict=True):
            self.counts[name] = self.counts.get(name, 0) + count
        if (reports := max(self.counts.values(), default=0)) > _ROUNDS_TO_KNOW_PACE:
            pace = (int(received[-1]) - self.since) // (reports - 1)
            self.pace = pace if pace >= _QUEUED_GAP else self.pace
        if present.all() and len(samples.channels) == len(self.counts):
            return
        places = run_length(np.diff(received, prepend=before) < 4 * _QUEUED_GAP, self.burst)
        self.burst = int(places[-1])
        # More than one round may be read at once.
        latest = (present * np.where(places < len(self.counts), places, 0)[:, None]).max(axis=0)
        for name, place in zip(samples.channels, latest.tolist(), strict=True):
            self.places[name] = max(self.places.get(name, 0), place)


class QueuedRounds(Struct):
    start: int
    pace: int
    received: int
    is_pace_known: bool
    rounds: int = 0
    credit: int = _LONGEST_HICCUP
    """For how long it may yet pause."""
    round: list[str] = []
    """The channels of the round under way."""

    def takes(self, names: list[str], received: int, places: dict[str, int]) -> bool:
        self.credit -= received - self.received
        self.received = received
        comes_too_soon = names and self.round and places.get(names[0], 0) < places.get(self.round[-1], 0)
        if comes_too_soon or not set(names).isdisjoint(self.round):
            self.rounds, self.round = self.rounds + 1, []
            may_be_slow = self.is_pace_known and self.time < received
            allowed = self.pace // 4 if may_be_slow else min(self.pace // 4, _QUEUED_GAP)
            self.credit = min(self.credit + allowed, _LONGEST_HICCUP)
        self.round += names
        return self.credit >= 0

    @property
    def time(self) -> int:
        return self.start + self.rounds * self.pace


class Backlog(Struct):
    time: int = NEVER
    """Given to the last row or tick."""
    received: int = NEVER
    rhythm: Rhythm = field(default_factory=Rhythm)
    queue: QueuedRounds | None = None
    undecided: Samples | None = None
    """Rows that may be the start of a queue. The next row or tick shows."""

    def feed(self, layout: Layout, samples: Samples) -> Samples:
        """Takes rows with no time, and ticks. Returns those that it has dated."""
        if self.undecided is not None:
            samples, self.undecided = join([self.undecided, samples]), None
        gaps, parts, start = np.diff(samples.received), [], 0
        while start < len(samples):
            self._begin_queue(layout, samples, start)
            is_long = gaps[start:] > (_LONGEST_HICCUP if self.queue else self._silence(layout))
            stop = start + 1 + int(is_long.argmax()) if any_true(is_long) else len(samples)
            parts.append(self._date(layout, samples.take(slice(start, stop)), may_wait=stop == len(samples)))
            start = stop
        return join(parts)

    def interrupt(self) -> None:
        """A queue may follow, however short the absence was."""
        self.queue, self.received = None, NEVER

    def is_draining(self, now: int) -> bool:
        """Whether more of a queue may be about to come."""
        if self.undecided is not None:
            return 0 <= now - int(self.undecided.received[-1]) <= _LONGEST_HICCUP
        if self.queue is None:
            return False
        has_caught_up = self.queue.time + self.queue.pace > self.received
        return 0 <= now - self.received <= (_LONGEST_HICCUP if has_caught_up else _LONGEST_STALL)

    def release(self) -> Samples | None:
        """The rows that were undecided, as live ones."""
        rows, self.undecided = self.undecided, None
        return None if rows is None else self._with_live_rows(rows, 0)

    def _pace(self, layout: Layout) -> int:
        return min(self.rhythm.pace or layout.period, max(layout.period, layout.silence // 3))

    def _silence(self, layout: Layout) -> int:
        return max(3 * self._pace(layout), SECOND)

    def _begin_queue(self, layout: Layout, samples: Samples, row: int) -> None:
        """If the row may be the first of one: after a silence, or after another with no live row between."""
        received = int(samples.received[row])
        pause = self._silence(layout) if self.rhythm.counts else _LONGEST_HICCUP
        if received - self.received > pause and not samples.flags[row] & Flag.TICK:
            pace = self._pace(layout)
            start = self.time + pace if self.time > NEVER else received
            self.queue = QueuedRounds(start, pace, received, self.rhythm.pace is not None)
            self.rhythm.start_over()

    def _date(self, layout: Layout, samples: Samples, *, may_wait: bool) -> Samples:
        queue = self.queue
        times = self._queued_times(layout, queue, samples) if queue else []
        if len(times) < len(samples):
            self.queue = None
        if queue and queue.rounds < _ROUNDS_IN_A_QUEUE:
            is_undecided, self.queue, times = may_wait and len(times) == len(samples), None, []
            if is_undecided:
                self.undecided = samples
                return samples.take(slice(0))
        if times:
            samples = replace(samples, times=np.concatenate([times, samples.times[len(times) :]]))
            self.time, self.received = times[-1], int(samples.received[len(times) - 1])
        return self._with_live_rows(samples, len(times)) if len(times) < len(samples) else samples

    def _queued_times(self, layout: Layout, queue: QueuedRounds, samples: Samples) -> list[int]:
        """Of the first rows, for as long as they belong to the queue."""
        times, present = [], samples.values != ABSENT
        # A grid needs a period for each round, and a counter its rise in one. So if more has queued than the
        # silence has room for, these go ahead of the box's clock, and are set back when the queue has ended.
        needs_room = bool(layout.counters) or layout.rule == "grid"
        for row, (received, flag) in enumerate(
            zip(samples.received.tolist(), samples.flags.tolist(), strict=True)
        ):
            names = [] if flag & _NO_REPORT else list(compress(samples.channels, present[row].tolist()))
            if flag & Flag.TICK or not queue.takes(names, received, self.rhythm.places):
                break
            if queue.time > received and not needs_room and len(names) >= len(layout.channels):
                times.append(max(received, self.time))
                continue
            if queue.time - received > _MOST_ROUNDS_AHEAD * queue.pace:
                break
            times.append(queue.time)
        return times

    def _with_live_rows(self, samples: Samples, first: int) -> Samples:
        if self.time > max(self.received, samples.times[first]):
            samples = replace(samples, flags=samples.flags.copy())
            samples.flags[first] |= int(Flag.SET_BACK)
        live = samples.take(slice(first, None)) if first else samples
        reports = live.without(_NO_REPORT) if any_true(live.flags & _NO_REPORT) else live
        if len(reports):
            self.rhythm.observe(reports, self.received)
            self.received = int(reports.received[-1])
        self.time = int(live.times[-1])
        return samples
