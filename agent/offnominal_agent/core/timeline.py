"""What a monitor remembers of its sources' clocks. `placing` has the rules that use it."""

from itertools import compress
from typing import NamedTuple

from msgspec import Struct

from offnominal_agent.core.model import FOREVER
from offnominal_agent.core.run_lengths import any_true
from offnominal_agent.core.samples import ABSENT, SECOND, Flag, Samples
from offnominal_agent.core.set_back import LateStreak

MAX_CLOCK_JUMP = 60 * SECOND
NEVER = -FOREVER
UNDATED = int(Flag.TICK | Flag.UNTIMED | Flag.RETAINED | Flag.HISTORICAL)
"""Rows whose time, if they have one, does not say what time it is."""


def slack_for(period: int) -> int:
    """How far a row may trail the clock, and still be taken as it is."""
    return max(MAX_CLOCK_JUMP, 3 * period)


class ChannelClock(NamedTuple):
    """Of a channel's newest live row."""

    time: int
    received: int
    offset: int = 0


class Leap(NamedTuple):
    time: int
    received: int
    before: int
    """The newest time of its channel, which shows whether any row has come since."""
    count_so_far: int
    """Of the leaps that have followed on from each other."""


class Timeline(Struct):
    clock: int = NEVER
    """The time of the newest live row or tick."""
    lead: int = 0
    """How far it was ahead of the box's at the newest row."""
    best_lead: int | None = None
    """The most that this has been. A backlog's lead is less, and a row that makes up for that is no leap."""
    stride: int = 0
    heard: int = 0
    """When the last live row came."""
    resumed: int = NEVER
    jumped: int = NEVER
    """When a row last took the clock far ahead of where it was going."""
    channels: dict[str, ChannelClock] = {}
    whole: tuple[tuple[str, ...], ChannelClock] | None = None
    """Stands in for as many entries of `channels`, while the same channels keep coming together."""
    has_offsets: bool = False
    streaks: dict[str, LateStreak] = {}
    leaps: dict[str, Leap] = {}
    """These two go by a row's first channel."""
    suspect: Samples | None = None

    @property
    def has_times(self) -> bool:
        return self.best_lead is not None or self.suspect is not None

    def takes_as_they_are(self, samples: Samples) -> bool:
        """The short way, for rows that are in order on one clock. It must agree with `placing`."""
        times, flags = samples.times, samples.flags
        if not samples.channels:
            self.clock = max(self.clock, int(times.max()))
            return True
        if self.suspect is not None or self.has_offsets or times[0] < self.clock:
            return False
        if any_true(times[1:] < times[:-1]):
            return False
        if any_true(flags & UNDATED):
            if self.has_times or any_true(flags & UNDATED != int(Flag.UNTIMED)):
                return False
            self.clock, self.heard = int(times[-1]), int(samples.received[-1])
            return True
        leads = times - samples.received
        highest = int(leads[leads.argmax()])
        if self.best_lead is None or highest > self.best_lead + MAX_CLOCK_JUMP:
            gains = leads[1:] - leads[:-1]
            if leads[0] > (self.best_lead or 0) + MAX_CLOCK_JUMP or any_true(gains > MAX_CLOCK_JUMP):
                return False
        if earlier := times.searchsorted(times[-1]):
            self.clock = int(times[earlier - 1])
        self.advance(int(times[-1]), int(samples.received[-1]))
        self._note_lead(highest)
        self._note_channels(samples)
        return True

    def newest_time(self, channel: str) -> int:
        self.spread_whole()
        known = (clock for name, clock in self.channels.items() if name.casefold() == channel.casefold())
        clock = self.channels.get(channel) or next(known, None)
        return clock.time + clock.offset if clock else NEVER

    def _note_channels(self, samples: Samples) -> None:
        if self.whole and self.whole[0] != samples.channels:
            self.spread_whole()
        heard = samples.channels
        if ABSENT not in samples.values[-1].tolist():
            self.whole = heard, ChannelClock(int(samples.times[-1]), int(samples.received[-1]))
        else:
            self.spread_whole()
            present = samples.values[::-1] != ABSENT
            last, said = len(samples) - 1 - present.argmax(axis=0), present.any(axis=0)
            heard, last = tuple(compress(heard, said)), last[said]
            newest = map(ChannelClock, samples.times[last].tolist(), samples.received[last].tolist())
            self.channels.update(zip(heard, newest, strict=True))
        for name in self.streaks.keys() & heard if self.streaks else ():
            del self.streaks[name]

    def spread_whole(self) -> None:
        if self.whole:
            self.channels.update(dict.fromkeys(*self.whole))
            self.whole = None

    def advance(self, time: int, received: int) -> None:
        """Takes a live row that has a time."""
        self.heard, self.resumed = received, NEVER
        if time < self.clock:
            return
        if time > self.clock > NEVER:
            self.stride = time - self.clock
        self.clock, self.lead = time, time - received
        self._note_lead(self.lead)

    def _note_lead(self, lead: int) -> None:
        self.best_lead = lead if self.best_lead is None else max(self.best_lead, lead)
