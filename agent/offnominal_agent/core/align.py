"""Turns rows that come at any rate, whole or a channel at a time, into steps with every channel.

A row that carries every channel is a step. Other rows meet on a grid: at each multiple of the
period there is a step with each channel's latest value, for as long as that value may be held, or with
its mean if it came several times in that period. Complete rows that come too fast go on the grid as well.
A grid step is made when a later row, or a tick, shows that its time has passed.
"""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct, field

from offnominal_agent.core.dedup import MAX_CLOCK_JUMP
from offnominal_agent.core.model import FOREVER, Layout
from offnominal_agent.core.pace import Means, Pace
from offnominal_agent.core.run_lengths import any_true, ffill_index, run_length
from offnominal_agent.core.samples import ABSENT, MISSING, Flag, Times
from offnominal_detectors.contract import Array, Floats

LATE_ROWS_TO_FOLLOW = 10
"""So many late rows in a row mean that a clock was set back, or that the one before them was wrong."""
MAX_STEPS_IN_A_GAP = 100_000
_NEVER = -FOREVER


@dataclass(frozen=True, slots=True)
class Aligned:
    times: Times
    values: Floats
    """Finite or MISSING."""
    restarts: Array
    """True at the first step after an outage."""
    late: int = 0


class Aligner(Struct):
    values: Array
    stamps: Array
    """The source time of each channel's value."""
    seen: Array
    """The stream's time when each value came, from which its hold runs."""
    late_values: Array
    """How many of each channel's values in a row have been late."""
    clock: int = _NEVER
    on_grid: bool = False
    alive: bool = False
    broken: bool = True
    late_streak: int = 0
    pace: Pace = field(default_factory=Pace)
    means: Means = field(default_factory=Means)

    @classmethod
    def start(cls, columns: int) -> "Aligner":
        return cls(
            np.full(columns, MISSING),
            np.full(columns, _NEVER),
            np.full(columns, _NEVER),
            np.zeros(columns, int),
        )

    def feed(self, layout: Layout, times: Times, values: Floats, flags: Array) -> Aligned:
        """`values` holds the layout's channels, then any context fields, which are held for ever."""
        if layout.rule == "rows":
            return self._each_row(layout, times, values, flags)
        if len(times) and layout.rule == "series" and not self.on_grid and not any_true(flags):
            gaps = times - np.concatenate([[self.clock], times[:-1]])
            if values.max() < ABSENT and self.pace.goes_on(layout, gaps):
                return self._complete_rows(times, values, gaps > layout.silence)
        said = (values != ABSENT).any(axis=1) | (flags & int(Flag.TICK | Flag.BREAK) != 0)
        rows = np.flatnonzero(said & (flags & int(Flag.HISTORICAL) == 0))
        parts = [Aligned(times[:0], values[:0], np.zeros(0, bool))]
        while len(rows):
            # Pieces bound the work that is thrown away each time the clock is set back.
            piece = rows[:2048]
            used, part = self._until_clock_goes_back(layout, times[piece], values[piece], flags[piece])
            parts.append(part)
            rows = rows[used:]
        return Aligned(
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.restarts for part in parts]),
            sum(part.late for part in parts),
        )

    def _each_row(self, layout: Layout, times: Times, values: Floats, flags: Array) -> Aligned:
        width = len(layout.channels)
        known = np.vstack([self.values, values])
        filled = np.where(known == ABSENT, MISSING, known)
        filled[:, width:] = np.take_along_axis(
            known[:, width:], ffill_index(known[:, width:] != ABSENT), axis=0
        )
        self.values = filled[-1].copy()
        steps = (values[:, :width] != ABSENT).any(axis=1) & (
            flags & int(Flag.HISTORICAL | Flag.RETAINED) == 0
        )
        return Aligned(times[steps], filled[1:][steps], np.zeros(steps.sum(), bool))

    def _complete_rows(self, times: Times, values: Floats, restarts: Array) -> Aligned:
        restarts[0] |= self.broken
        self.clock = self.pace.time = int(times[-1])
        self.means.totals = None
        self.values = values[-1].copy()
        self.stamps = self.seen = times[-1:].repeat(values.shape[1])
        self.broken = self.alive = False
        self.late_streak = 0
        self.late_values.fill(0)
        return Aligned(times, values, restarts)

    def _until_clock_goes_back(
        self, layout: Layout, times: Times, values: Floats, flags: Array
    ) -> tuple[int, Aligned]:
        present = values != ABSENT
        stamps = np.maximum.accumulate(np.vstack([self.stamps, np.where(present, times[:, None], _NEVER)]))
        fresh = present & (times[:, None] >= stamps[:-1])
        late = present.any(axis=1) & ~fresh.any(axis=1)
        clock = np.maximum.accumulate(np.concatenate([[self.clock], np.where(late, _NEVER, times)]))
        late_streak = run_length(late | (times < clock[:-1] - MAX_CLOCK_JUMP), self.late_streak)
        total = np.cumsum(np.vstack([self.late_values, present & ~fresh]), axis=0)
        at_last_fresh = np.maximum.accumulate(np.vstack([np.zeros_like(fresh[0]), fresh]) * total, axis=0)
        late_values = total - at_last_fresh
        all_back, some_back = late_streak >= LATE_ROWS_TO_FOLLOW, late_values[1:] >= LATE_ROWS_TO_FOLLOW
        turning = np.flatnonzero(all_back | some_back.any(axis=1))
        used = int(turning[0]) if len(turning) else len(times)
        rows = np.flatnonzero(~late[:used])
        part = self._merge(layout, times[rows], values[rows], flags[rows], fresh[rows])
        self.stamps, self.late_values = stamps[used].copy(), late_values[used].copy()
        self.late_streak = int(late_streak[used - 1]) if used else self.late_streak
        if len(turning):
            followed = some_back[used] | all_back[used]
            self.stamps[followed], self.late_values[followed] = _NEVER, 0
        if len(turning) and all_back[used]:
            self.clock, self.seen = _NEVER, np.minimum(self.seen, times[used])
            self.on_grid, self.broken, self.late_streak = False, True, 0
        return used, Aligned(part.times, part.values, part.restarts, used - len(rows))

    def _merge(self, layout: Layout, times: Times, values: Floats, flags: Array, fresh: Array) -> Aligned:
        """In the arrays below, entry 0 is the state before this batch and entry i the state after row i."""
        width = len(layout.channels)
        clock = np.maximum.accumulate(np.concatenate([[self.clock], times]))
        source = ffill_index(np.vstack([np.ones_like(self.values, bool), fresh]))
        held = np.take_along_axis(np.vstack([self.values, values]), source, axis=0)
        seen = np.where(source == 0, self.seen, clock[source])

        reports = fresh[:, :width].any(axis=1) & (flags & int(Flag.RETAINED) == 0)
        complete = reports & fresh[:, :width].all(axis=1) & (layout.rule == "series")
        was_fast, quickens = self.pace.is_fast, np.zeros(len(times), bool)
        fast = self.pace.feed(layout, times[complete], flags[complete] & int(Flag.UNTIMED) != 0)
        # Single rows are rougher than means, so no window may hold both.
        quickens[complete] = fast & ~np.concatenate([[was_fast], fast[:-1]])
        complete[complete] = ~fast
        last_report = ffill_index(np.concatenate([[True], reports]))
        on_grid = np.concatenate([[self.on_grid], ~complete])[last_report]
        alive = np.concatenate([[self.alive], flags & int(Flag.REPORT_BY_EXCEPTION) != 0])[last_report]

        due = np.diff(-(-clock // layout.period))
        outage = (np.diff(clock) > layout.silence) & ~alive[:-1]
        outage |= (flags & int(Flag.BREAK) != 0) | (due > MAX_STEPS_IN_A_GAP) | quickens
        # Each row is led by the grid steps that it closes, and then may be a step itself.
        counts = np.column_stack([np.where(outage, np.minimum(due, 1), due) * on_grid[:-1], complete]).ravel()
        slot = np.repeat(np.arange(len(counts)), counts)
        state = (slot + 1) // 2
        nth = np.arange(len(slot)) - (np.cumsum(counts) - counts)[slot]
        grid_times = (-(-clock[state] // layout.period) + nth) * layout.period
        step_times = np.where(slot % 2 == 1, clock[state], grid_times)

        steps = held[state]
        if layout.shortest_gap:
            means = self.means.feed(values[:, :width], fresh[:, :width], state)
            # The mean of equal readings may differ from them in its last digit, and hide a stuck sensor.
            differs = np.abs(means - steps[:, :width]) > 1e-12 * np.abs(means)
            differs[:, [layout.channels.index(name) for name in (*layout.counters, *layout.turning)]] = False
            steps[:, :width] = np.where(differs & (slot % 2 == 0)[:, None], means, steps[:, :width])
        expired = (step_times[:, None] - seen[state, :width] > layout.hold) & ~alive[state, None]
        steps[:, :width][expired] = MISSING
        outages = np.cumsum(np.concatenate([[self.broken], outage]))
        passed = np.concatenate([[0], outages[state]])

        self.values, self.seen, self.clock = held[-1].copy(), seen[-1].copy(), int(clock[-1])
        self.on_grid, self.alive = bool(on_grid[-1]), bool(alive[-1])
        self.broken = bool(outages[-1] > passed[-1])
        return Aligned(step_times, steps, np.diff(passed) > 0)
