"""Turns rows that come at any rate, whole or a channel at a time, into steps with every channel.

A row that carries every channel is a step. Other rows meet on a grid: at each multiple of the
period there is a step with each channel's latest value, for as long as that value may be held, or with
its mean if it came several times in that period. Complete rows that come too fast go on the grid as well.
A grid step is made when a later row, or a tick, shows that its time has passed.

Rows come in the order that `timeline` has given them. One that trails the clock a little counts as of now.
After an absence a value is unheard: it still serves the step in which it came, and no later one.
"""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct, field

from offnominal_agent.core.model import Layout
from offnominal_agent.core.pace import Means, Pace
from offnominal_agent.core.run_lengths import any_true, ffill_index
from offnominal_agent.core.samples import ABSENT, MISSING, NO_SAMPLE, Flag, Times
from offnominal_agent.core.timeline import NEVER, slack_for
from offnominal_detectors.contract import Array, Floats

_MOST_STEPS_IN_A_GAP = 100_000
_MOST_VALUES_IN_A_GAP = 2**22
_MARKER = int(Flag.TICK | Flag.BREAK)


@dataclass(frozen=True, slots=True)
class Aligned:
    times: Times
    values: Floats
    """Finite or MISSING."""
    restarts: Array
    """True at the first step after an outage."""
    heard: Times
    """When the first context field, which is the run condition if there is one, last came."""
    awaited: Array | None = None
    """Where a value is MISSING because it is unheard."""


def most_steps_in_a_gap(layout: Layout) -> int:
    """A longer gap is an outage, even for a source that is alive."""
    return min(_MOST_STEPS_IN_A_GAP, _MOST_VALUES_IN_A_GAP // layout.width)


class Aligner(Struct):
    values: Array
    seen: Array
    """The stream's time when each value came, from which its hold runs."""
    clock: int = NEVER
    on_grid: bool = False
    alive: bool = False
    broken: bool = True
    pace: Pace = field(default_factory=Pace)
    means: Means = field(default_factory=Means)
    unheard: Array | None = None
    """The columns that may have changed since they came. None while there are none."""
    resumed: int = NEVER
    """When the last absence ended. An unheard channel is awaited for its hold time from then."""

    @classmethod
    def start(cls, columns: int) -> "Aligner":
        return cls(np.full(columns, MISSING), np.full(columns, NEVER))

    def expire(self, time: int) -> None:
        """Until this time, changes may have gone unheard. A sensor that was dead stays dead."""
        self._keep_unheard(self._unheard() | ~np.isnan(self.values))
        self.alive, self.resumed = False, time

    def feed(self, layout: Layout, times: Times, values: Floats, flags: Array) -> Aligned:
        """`values` holds the layout's channels, then any context fields, which have no hold time."""
        if layout.rule == "rows":
            return self._each_row(layout, times, values, flags)
        if len(times) and layout.rule == "series" and not (self.on_grid or self.alive or any_true(flags)):
            gaps = times - np.concatenate([[self.clock], times[:-1]])
            if values.max() < ABSENT and self.pace.goes_on(layout, gaps):
                return self._complete_rows(times, values, gaps > layout.silence)
        said = (values != ABSENT).any(axis=1) | (flags & (_MARKER | int(Flag.SET_BACK)) != 0)
        rows = np.flatnonzero(said & (flags & int(Flag.HISTORICAL) == 0))
        parts = [Aligned(times[:0], values[:0], np.zeros(0, bool), times[:0])]
        while len(rows):
            # Pieces bound the work that is thrown away each time the clock is set back.
            piece = rows[:2048]
            used = self._until_clock_goes_back(layout, times[piece], flags[piece])
            if not used:
                parts.append(self._set_back(layout, int(times[piece[0]]), int(flags[piece[0]])))
                continue
            piece, rows = piece[:used], rows[used:]
            parts.append(self._merge(layout, times[piece], values[piece], flags[piece]))
        return _joined(parts)

    def _unheard(self) -> Array:
        return np.zeros(len(self.values), bool) if self.unheard is None else self.unheard

    def _keep_unheard(self, unheard: Array) -> None:
        self.unheard = unheard.copy() if any_true(unheard) else None

    def _unheard_after(self, flags: Array, source: Array) -> Array | None:
        """For the state before the rows and after each, given the row that each value comes from."""
        doubted = flags & int(Flag.DOUBTED) != 0
        if self.unheard is None and not any_true(doubted):
            return None
        unheard = np.where(source == 0, self._unheard(), np.concatenate([[False], doubted])[source])
        self._keep_unheard(unheard[-1])
        return unheard

    def _blank(self, steps: Floats, times: Times, awaited: Array, width: int) -> None:
        """Rows from within the absence have queued, as any change of run condition or mode would have."""
        is_blank = awaited.copy()
        is_blank[times < self.resumed, width:] = False
        steps[is_blank] = MISSING

    def _each_row(self, layout: Layout, times: Times, values: Floats, flags: Array) -> Aligned:
        width, known = len(layout.channels), np.vstack([self.values, values])
        filled = np.where(known == ABSENT, MISSING, known)
        steps = (values[:, :width] != ABSENT).any(axis=1) & (flags & (NO_SAMPLE | int(Flag.HISTORICAL)) == 0)
        heard, awaited = times, None
        if values.shape[1] > width:
            source = ffill_index(known != ABSENT)
            filled[:, width:] = np.take_along_axis(known[:, width:], source[:, width:], axis=0)
            heard = np.concatenate([self.seen[width : width + 1], times])[source[:, width]]
            self.seen[width], heard = heard[-1], heard[1:]
            source[:, :width] = 0
            if (unheard := self._unheard_after(flags, source)) is not None:
                awaited = unheard[1:][steps]
        # A row's own channels are never held, and so never awaited.
        self.values = np.concatenate([np.full(width, MISSING), filled[-1, width:]])
        made = filled[1:][steps]
        if awaited is not None:
            awaited[:, :width] = False
            self._blank(made, times[steps], awaited, width)
        return Aligned(times[steps], made, np.zeros(len(made), bool), heard[steps], awaited)

    def _complete_rows(self, times: Times, values: Floats, restarts: Array) -> Aligned:
        restarts[0] |= self.broken
        self.clock = self.pace.time = int(times[-1])
        self.means.totals = self.unheard = None
        self.values = values[-1].copy()
        self.seen = times[-1:].repeat(values.shape[1])
        self.broken = self.alive = False
        return Aligned(times, values, restarts, times)

    def _until_clock_goes_back(self, layout: Layout, times: Times, flags: Array) -> int:
        """How many of the rows come before one that sets it back."""
        slack = np.where(flags & int(Flag.SET_BACK), 0, slack_for(layout.period))
        clock = self._clock(times, flags)
        goes_back = np.flatnonzero((times < clock[:-1] - slack) & (flags & NO_SAMPLE == 0))
        return int(goes_back[0]) if len(goes_back) else len(times)

    def _clock(self, times: Times, flags: Array) -> Times:
        """Before the rows and after each. What is no sample does not move it, unless it is a break."""
        moves = (flags & NO_SAMPLE == 0) | (flags & int(Flag.BREAK) != 0)
        clock: Times = np.maximum.accumulate(np.concatenate([[self.clock], np.where(moves, times, NEVER)]))
        return clock

    def _set_back(self, layout: Layout, time: int, flag: int) -> Aligned:
        """Returns the grid step that was under way."""
        end = np.array([-(-self.clock // layout.period) * layout.period + 1])
        last = self._merge(layout, end, np.full((1, len(self.values)), ABSENT), np.array([Flag.TICK]))
        self.clock, self.seen, self.resumed = time, np.minimum(self.seen, time), min(self.resumed, time)
        self.on_grid = False
        self.broken |= not flag & Flag.SET_BACK
        return last

    def _merge(self, layout: Layout, times: Times, values: Floats, flags: Array) -> Aligned:
        """In the arrays below, entry 0 is the state before this batch and entry i the state after row i."""
        width, fresh, clock = len(layout.channels), values != ABSENT, self._clock(times, flags)
        source = ffill_index(np.vstack([np.ones_like(self.values, bool), fresh]))
        held = np.take_along_axis(np.vstack([self.values, values]), source, axis=0)
        seen = np.where(source == 0, self.seen, np.maximum(clock, np.concatenate([[NEVER], times]))[source])
        unheard = self._unheard_after(flags, source)

        reports = fresh[:, :width].any(axis=1) & (flags & NO_SAMPLE == 0)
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
        outage |= (flags & int(Flag.BREAK) != 0) | (due > most_steps_in_a_gap(layout)) | quickens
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
        ages = step_times[:, None] - seen[state]
        steps[:, :width][(ages[:, :width] > layout.hold) & ~alive[state, None]] = MISSING
        awaited = None
        if unheard is not None:
            awaited = unheard[state] & ((ages >= layout.period) | np.isnan(steps))
            self._blank(steps, step_times, awaited, width)
            waited = np.minimum(ages[:, :width], step_times[:, None] - self.resumed)
            awaited[:, :width] &= (waited <= layout.hold) | alive[state, None]
        outages = np.cumsum(np.concatenate([[self.broken], outage]))
        passed = np.concatenate([[0], outages[state]])

        self.values, self.seen, self.clock = held[-1].copy(), seen[-1].copy(), int(clock[-1])
        self.on_grid, self.alive = bool(on_grid[-1]), bool(alive[-1])
        self.broken = bool(outages[-1] > passed[-1])
        heard = seen[state, width] if len(self.values) > width else step_times
        return Aligned(step_times, steps, np.diff(passed) > 0, heard, awaited)


def _joined(parts: list[Aligned]) -> Aligned:
    awaited = None
    if any(part.awaited is not None for part in parts):
        awaited = np.concatenate(
            [np.zeros(part.values.shape, bool) if part.awaited is None else part.awaited for part in parts]
        )
    return Aligned(
        np.concatenate([part.times for part in parts]),
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.restarts for part in parts]),
        np.concatenate([part.heard for part in parts]),
        awaited,
    )
