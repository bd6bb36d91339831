"""Places rows on the monitor's one clock, and tells the live ones from the late and the wrongly dated.

The clock is that of the first source heard, however far it is from the box's. Each channel remembers its
newest time, and what must be added to its times if its source keeps another clock.

A row that is older than its channel's newest is late. So is one that falls well behind the clock, where its
source used to keep up. No number of late rows moves the clock, since a gateway may send thousands. It is set
back only when they keep coming at the pace of real time, with no live row between them.

A row that leaps ahead of both the source's usual lead and the box waits for the next to bear it out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from offnominal_agent.core.samples import ABSENT, MISSING, SECOND, Flag, Samples, join
from offnominal_agent.core.set_back import SET_BACK_AFTER, streak_after
from offnominal_agent.core.timeline import (
    MAX_CLOCK_JUMP,
    NEVER,
    UNDATED,
    ChannelClock,
    Leap,
    Timeline,
    slack_for,
)

_CATCHING_UP = 5 * SECOND
"""For so long after an absence, a row with no time may have queued among older rows that have one."""
_LEAPS = 10
"""So many are believed even ahead of the box, if the rows between them are not on its time either."""
_TICK, _UNTIMED, _RETAINED, _HISTORICAL = map(int, (Flag.TICK, Flag.UNTIMED, Flag.RETAINED, Flag.HISTORICAL))
_UNKNOWN = ChannelClock(NEVER, 0)


@dataclass(frozen=True, slots=True)
class Placed:
    """All times are by the monitor's clock."""

    recorded: Samples
    """Every row. Those that are not live are HISTORICAL."""
    live: Samples
    late: Samples | None = None
    future: int = 0


def place(timeline: Timeline, samples: Samples, period: int, *, is_continuous: bool) -> Placed:
    """Steps that are not continuous, such as parts, may come a little out of order."""
    if not len(samples) or timeline.takes_as_they_are(samples):
        return Placed(samples, samples)
    timeline.spread_whole()
    return _Placing(timeline, samples, slack_for(period), is_continuous).run()


class _Row(NamedTuple):
    at: int
    names: list[str]
    time: int
    received: int
    flag: int


class _Placing:
    """One batch, row by row."""

    def __init__(self, timeline: Timeline, samples: Samples, slack: int, is_continuous: bool) -> None:
        self._line, self._slack, self._is_continuous = timeline, slack, is_continuous
        self._carried = int(timeline.suspect is not None)
        """A suspect from the last batch comes first. It has been recorded."""
        self._samples = samples if timeline.suspect is None else join([timeline.suspect, samples])
        self._times, self._flags = self._samples.times.copy(), self._samples.flags.copy()
        self._live: list[tuple[int, int, int]] = []
        """Index, time and flag."""
        self._outdated: list[tuple[int, list[str]]] = []
        """The channels to leave out of a live row, by its place among them."""
        self._late: list[int] = []
        self._suspect: _Row | None = None
        self._future = 0

    def _rows(self) -> Iterator[_Row]:
        samples = self._samples
        rows, columns = np.nonzero(samples.values != ABSENT)
        names = np.array(samples.channels, object)[columns].tolist()
        edges = pairwise(rows.searchsorted(np.arange(len(samples) + 1)).tolist())
        heads = zip(samples.times.tolist(), samples.received.tolist(), samples.flags.tolist(), strict=True)
        for at, ((start, stop), head) in enumerate(zip(edges, heads, strict=True)):
            yield _Row(at, names[start:stop], *head)

    def run(self) -> Placed:
        samples = self._samples
        for row in self._rows():
            if row.at < self._carried:
                self._suspect = row
            elif row.flag & UNDATED or not row.names:
                self._undated(row)
            else:
                self._timed(row)
        self._line.suspect = samples.take(np.array([self._suspect.at])) if self._suspect else None
        placed = replace(samples, times=self._times, flags=self._flags)
        late = placed.take(np.array(self._late)) if self._late else None
        return Placed(placed.take(slice(self._carried, None)), self._live_rows(), late, self._future)

    def _live_rows(self) -> Samples:
        at, times, flags = np.array(self._live, np.int64).reshape(-1, 3).T
        live = replace(self._samples.take(at), times=times.copy(), flags=flags.astype(np.uint8))
        doubted = live.flags & int(Flag.DOUBTED) != 0
        live.values[doubted[:, None] & (live.values != ABSENT)] = MISSING
        columns = {name: column for column, name in enumerate(live.channels)} if self._outdated else {}
        for place, names in self._outdated:
            live.values[place, [columns[name] for name in names]] = ABSENT
        return live

    def _pass_on(self, row: _Row, time: int, flag: int, outdated: list[str] | None = None) -> None:
        if outdated:
            self._outdated.append((len(self._live), outdated))
        self._live.append((row.at, time, flag))

    def _set_aside(self, row: _Row, time: int) -> None:
        self._times[row.at], self._flags[row.at] = time, row.flag | _HISTORICAL

    def _newest(self, row: _Row) -> ChannelClock:
        known = self._line.channels
        return max([known.get(name, _UNKNOWN) for name in row.names], default=_UNKNOWN)

    def _now(self, row: _Row) -> int:
        """The monitor's time when the row came."""
        return max(row.received + self._line.lead, self._line.clock)

    def _undated(self, row: _Row) -> None:
        if row.flag & _HISTORICAL:
            self._set_aside(row, row.time + self._newest(row).offset)
            self._late.append(row.at)
        elif row.flag & _RETAINED and (row.flag & _UNTIMED or row.time >= self._newest(row).time):
            self._pass_on(row, self._now(row), row.flag)
        elif row.flag & _RETAINED:
            self._set_aside(row, row.time)
        elif row.flag & _UNTIMED:
            self._untimed(row)
        else:
            self._move_to(row, row.time if row.flag & _TICK else max(row.time, self._line.clock), row.flag)

    def _untimed(self, row: _Row) -> None:
        line, flag = self._line, row.flag
        is_catching_up = line.has_times and row.received - line.resumed < _CATCHING_UP
        time, line.heard = line.clock if is_catching_up else row.time + line.lead, row.received
        if time < line.clock - self._slack and not flag & Flag.SET_BACK:
            # The box's own clock has gone back.
            flag |= Flag.SET_BACK | Flag.BREAK
        if line.channels and not np.isfinite(self._samples.values[row.at]).any():
            # A source that has died may come back with any clock.
            for name in row.names:
                line.channels.pop(name, None)
        self._move_to(row, time, flag)

    def _move_to(self, row: _Row, time: int, flag: int) -> None:
        self._line.clock = time if flag & Flag.SET_BACK else max(self._line.clock, time)
        self._times[row.at], self._flags[row.at] = time, flag
        self._pass_on(row, time, flag)

    def _timed(self, row: _Row) -> None:
        line, newest = self._line, self._newest(row)
        if self._suspect:
            self._settle_suspect(self._suspect, row.time + newest.offset)
            newest = self._newest(row)
        time = row.time + newest.offset
        is_behind = time < line.clock - self._slack
        is_ahead = time - row.received > (line.best_lead or 0) + MAX_CLOCK_JUMP
        if (is_behind or is_ahead) and newest.offset and self._is_on_the_clock(row):
            self._accept(row, 0)
        elif is_ahead:
            self._ahead(row, newest)
        elif is_behind:
            self._behind(row, newest)
        elif row.time >= newest.time or not self._is_continuous:
            self._accept(row, newest.offset)
        elif len(outdated := self._outdated_in(row)) < len(row.names):
            self._accept(row, newest.offset, outdated)
        else:
            self._old(row, newest)

    def _outdated_in(self, row: _Row) -> list[str]:
        return [name for name in row.names if row.time < self._line.channels.get(name, _UNKNOWN).time]

    def _is_on_the_clock(self, row: _Row) -> bool:
        line = self._line
        return line.clock - self._slack <= row.time <= row.received + (line.best_lead or 0) + MAX_CLOCK_JUMP

    def _accept(self, row: _Row, offset: int, outdated: list[str] | None = None) -> None:
        line, time = self._line, row.time + offset
        clock = ChannelClock(row.time, row.received, offset)
        heard = [name for name in row.names if name not in outdated] if outdated else row.names
        line.channels.update(dict.fromkeys(heard, clock))
        line.has_offsets |= offset != 0
        for name in heard if line.streaks else ():
            line.streaks.pop(name, None)
        if time - self._now(row) > self._slack and time - line.clock > 10 * line.stride:
            line.jumped = row.received
        line.advance(time, row.received)
        self._times[row.at], self._flags[row.at] = time, row.flag
        self._pass_on(row, time, row.flag, outdated)

    def _accept_as_of_now(self, row: _Row) -> None:
        """Its source keeps a clock of its own."""
        self._accept(row, self._now(row) - row.time)

    def _behind(self, row: _Row, newest: ChannelClock) -> None:
        keeps_its_lead = abs(row.time - row.received - (newest.time - newest.received)) <= self._slack
        # Otherwise it is one tag's buffer, which another's has gone ahead of.
        was_left_behind = keeps_its_lead and newest.received <= self._line.jumped
        # Sparkplug marks what it has buffered, and dates a birth by the node but a change by the device.
        is_from_a_device = row.flag & Flag.REPORT_BY_EXCEPTION and row.received - row.time > MAX_CLOCK_JUMP
        if row.time == newest.time:
            # A value that has not changed may be sent again with the time of its last change.
            self._times[row.at] = self._line.clock
            self._pass_on(row, self._line.clock, row.flag)
        elif newest is _UNKNOWN or (row.time > newest.time and (was_left_behind or is_from_a_device)):
            self._accept_as_of_now(row)
        else:
            self._old(row, newest)

    def _old(self, row: _Row, newest: ChannelClock) -> None:
        line, key = self._line, row.names[0]
        streak = line.streaks[key] = streak_after(line.streaks.get(key), row.time, row.received)
        if streak.shows_set_back:
            self._follow(row, others_go_on=line.heard > streak.since)
            return
        self._set_aside(row, row.time + newest.offset)
        self._late.append(row.at)
        # The value that is held may not be the latest. Sparkplug marks what it has buffered, so a row that it
        # has not marked may be a change from a clock that was set back, and the only one for days.
        outdated = self._outdated_in(row)
        if row.flag & Flag.REPORT_BY_EXCEPTION and row.received - newest.received >= SET_BACK_AFTER:
            outdated = []
        if len(outdated) < len(row.names):
            self._pass_on(row, self._now(row), Flag.DOUBTED, outdated)

    def _follow(self, row: _Row, *, others_go_on: bool) -> None:
        line = self._line
        if others_go_on:
            self._accept_as_of_now(row)
            return
        line.clock, line.best_lead, line.has_offsets = NEVER, None, False
        line.channels, line.streaks, line.leaps = {}, {}, {}
        self._accept(row._replace(flag=row.flag | Flag.SET_BACK | Flag.BREAK), 0)

    def _ahead(self, row: _Row, newest: ChannelClock) -> None:
        line, time = self._line, row.time + newest.offset
        # A slow series that is replayed fast gains on the box at every row.
        if time - line.clock <= 10 * line.stride or self._lands_at_the_boxs_time(time, row.received):
            self._accept(row, newest.offset)
            return
        if newest is _UNKNOWN and line.clock > NEVER and abs(time - row.received) < abs(line.lead):
            # Of two clocks, the monitor keeps the one that is nearer to the box's.
            self._accept(row, 0)
            return
        leap = self._leap_before(row, time)
        is_credible = leap and (time <= row.received or leap.count_so_far >= _LEAPS)
        if line.clock > NEVER and (newest is _UNKNOWN or (leap and leap.before == newest.time)):
            self._accept_as_of_now(row)
        elif is_credible and abs(line.lead) > MAX_CLOCK_JUMP:
            # The rows between the leaps were a backlog.
            self._accept(row, newest.offset)
        else:
            self._suspect = row
            self._set_aside(row, time)

    def _lands_at_the_boxs_time(self, time: int, received: int) -> bool:
        """A wrong date would hardly do so."""
        leap = time - self._line.clock if self._line.clock > NEVER else 0
        return -max(MAX_CLOCK_JUMP, leap // 10) <= time - received <= MAX_CLOCK_JUMP

    def _leap_before(self, row: _Row, time: int) -> Leap | None:
        """One that was not borne out, if this row follows on from it."""
        leap, reach = self._line.leaps.get(row.names[0]), max(self._slack, 10 * self._line.stride)
        return leap if leap and 0 < time - leap.time <= row.received - leap.received + reach else None

    def _settle_suspect(self, suspect: _Row, next_time: int) -> None:
        newest, self._suspect = self._newest(suspect), None
        time = suspect.time + newest.offset
        if next_time >= time - MAX_CLOCK_JUMP:
            self._accept(suspect, newest.offset)
            return
        count = before.count_so_far + 1 if (before := self._leap_before(suspect, time)) else 1
        self._line.leaps[suspect.names[0]] = Leap(time, suspect.received, newest.time, count)
        self._future += 1
        if not self._is_continuous:
            # Every part needs its verdict.
            self._late.append(suspect.at)
