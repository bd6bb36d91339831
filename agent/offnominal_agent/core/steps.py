"""From samples to the steps that a detector may see. Fitting and scoring both go through here."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import compress, pairwise
from typing import Any

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from offnominal_agent.config import Monitor
from offnominal_agent.core.align import Aligned, Aligner, most_steps_in_a_gap
from offnominal_agent.core.angles import about
from offnominal_agent.core.conditions import RunningMeans
from offnominal_agent.core.counters import CounterFalls
from offnominal_agent.core.limits import Codes, Reason
from offnominal_agent.core.model import FOREVER, Layout
from offnominal_agent.core.readings import holds
from offnominal_agent.core.run_condition import RunConditionWatch
from offnominal_agent.core.run_lengths import any_true, ffill_index, run_length
from offnominal_agent.core.samples import MINUTE, MISSING, SAMPLE_RATE, SECOND, Flag, Samples, Times
from offnominal_agent.core.sensor_health import SensorFault, SensorHealth
from offnominal_detectors.contract import Array, Floats

SETTLING_STEPS = 30
_LONGEST_SETTLING = 5 * MINUTE
_VALUES_IN_A_PIECE = 2**17


def settling_time(period: int) -> int:
    """The default for `settle`."""
    return min(SETTLING_STEPS * period, _LONGEST_SETTLING)


@dataclass(frozen=True, slots=True)
class Steps:
    times: Times
    values: Floats
    """(steps, the layout's width), with counters as rates and NaN for a dead sensor."""
    modes: Floats
    reasons: Codes
    """Reason.NONE where the machine is running and settled."""
    ages: Array
    """How many such steps have come in a row, with no outage: the longest window that ends here."""
    faults: Array | None = None
    awaited: Array | None = None
    """(steps, the stepper's columns): the values that have not been heard since an absence."""
    lapsed: Array | None = None
    """Where the run condition says "off", but has been silent for too long to be believed."""

    def batches(self, length: int) -> Iterator["Steps"]:
        """None is empty."""
        if 0 < len(self.times) <= length:
            yield self
            return
        columns = [getattr(self, each.name) for each in fields(self)]
        for start in range(0, len(self.times), length):
            cut: list[Any] = [None if each is None else each[start : start + length] for each in columns]
            yield Steps(*cut)


class StepperState(Struct, kw_only=True):
    aligner: Aligner
    health: SensorHealth = field(name="instruments")
    totals: Array
    rates: Array
    totals_at: int = 0
    mode: float | None = None
    disturbed_at: int = -FOREVER
    age: int = 0
    falls: CounterFalls | None = None
    headings: Array | None = None
    lags: RunningMeans | None = None
    run_condition: RunConditionWatch = field(default_factory=RunConditionWatch)


class Stepper:
    def __init__(
        self, monitor: Monitor, layout: Layout, state: StepperState | None, *, is_continuous: bool
    ) -> None:
        self._monitor, self._is_continuous = monitor, is_continuous
        if monitor.hold:
            layout = replace(layout, hold=np.full(len(layout.channels), monitor.hold.micros))
        self._layout = replace(layout, silence=monitor.stale_after.micros) if monitor.stale_after else layout
        self._context = (*monitor.operation, *([SAMPLE_RATE] if layout.sample_rate else []))
        self.columns = (*layout.channels, *self._context)
        self._counters = [layout.channels.index(name) for name in layout.counters]
        self._angles = [layout.channels.index(name) for name in layout.angles]
        self._turning = [layout.channels.index(name) for name in layout.turning]
        ranges = {name.casefold(): limits for name, limits in monitor.ranges.items()}
        self._ranges = np.array(
            [ranges.get(name.casefold(), (-np.inf, np.inf)) for name in layout.channels]
        ).T
        self.state = state or StepperState(
            aligner=Aligner.start(len(self.columns)),
            health=SensorHealth.start(len(layout.channels)),
            totals=np.full(len(self._counters), MISSING),
            rates=np.full(len(self._counters), MISSING),
        )

    def pieces(self, samples: Samples) -> Iterator[Samples]:
        """Cut so that each makes a bounded number of steps. On a grid, one row may close thousands."""
        layout, aligner = self._layout, self.state.aligner
        most = max(_VALUES_IN_A_PIECE // layout.width, 256)
        if layout.rule == "rows" or not len(samples):
            yield samples
            return
        times = samples.times
        if (
            int(times[times.argmax()]) - min(int(times[times.argmin()]), aligner.clock)
            <= most * layout.period
        ):
            yield samples
            return
        is_alive = aligner.alive or any_true(samples.flags & int(Flag.REPORT_BY_EXCEPTION))
        gaps = np.diff(samples.times, prepend=aligner.clock) / layout.period
        longest = min(most_steps_in_a_gap(layout), FOREVER if is_alive else layout.silence / layout.period)
        numbers = np.cumsum(gaps.clip(0, longest)) // most
        cuts = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(samples)]
        for start, stop in pairwise(cuts):
            yield samples.take(slice(start, stop))

    @property
    def unheard(self) -> list[str]:
        """The fields that have not come since an absence."""
        unheard = self.state.aligner.unheard
        return [] if unheard is None else list(dict.fromkeys(compress(self.columns, unheard)))

    @property
    def fading(self) -> list[str]:
        """The channels that have been held for over half of their hold time."""
        aligner, hold = self.state.aligner, self._layout.hold
        return list(compress(self.columns, aligner.clock - aligner.seen[: len(hold)] > hold // 2))

    def feed(self, samples: Samples) -> Steps:
        state, width = self.state, len(self._layout.channels)
        columns = samples.columns(self.columns)
        if self._angles:
            columns = columns.copy()
            middles = np.array(list(self._layout.angles.values()))
            columns[:, self._angles] = about(columns[:, self._angles], middles)
        aligned = state.aligner.feed(self._layout, samples.times, columns, samples.flags)
        values = aligned.values[:, :width]
        modes, reasons = np.zeros(len(values)), np.zeros(len(values), np.uint8)
        if not len(values):
            values = np.zeros((0, self._layout.width))
            return Steps(aligned.times, values, modes, reasons, np.zeros(0, int))
        if self._context:
            modes, reasons = self._operation(aligned)
        lapsed = self._lapsed(aligned, reasons) if self._monitor.run_when else None
        if self._counters:
            values = self._with_rates(aligned, values)
        out_of_range = self._out_of_range(values) if self._monitor.ranges else None
        usable = reasons == 0
        values, faults = state.health.check(self._layout, values, out_of_range, usable)
        if faults is not None and aligned.awaited is not None:
            faults[aligned.awaited[:, :width]] = SensorFault.NONE
        if self._turning:
            values = self._with_turns(values, aligned.restarts)
        if self._layout.lags:
            values = self._with_lags(aligned.times, values, reasons)
        if not any_true(reasons) and not any_true(aligned.restarts):
            ages = np.arange(state.age + 1, state.age + 1 + len(values))
        else:
            ages = np.minimum(run_length(usable, state.age), run_length(~aligned.restarts, state.age) + 1)
        state.age = int(ages[-1])
        return Steps(aligned.times, values, modes, reasons, ages, faults, aligned.awaited, lapsed)

    def _lapsed(self, aligned: Aligned, reasons: Codes) -> Array | None:
        """Also takes those steps out of MACHINE_OFF."""
        lapsed = self.state.run_condition.feed(self._layout, aligned, reasons == Reason.MACHINE_OFF)
        reasons[lapsed] = Reason.BAD_INPUT
        return lapsed if any_true(lapsed) else None

    def _out_of_range(self, values: Floats) -> Array:
        low, high = self._ranges
        if self._angles:
            bounded = [column for column in self._angles if np.isfinite(low[column] + high[column])]
            values = values.copy()
            values[:, bounded] = about(values[:, bounded], (low[bounded] + high[bounded]) / 2)
        outside: Array = (values < low) | (values > high)
        return outside

    def _with_turns(self, values: Floats, restarts: Array) -> Floats:
        headings, before = values[:, self._turning], self.state.headings
        turns = about(np.diff(headings, axis=0, prepend=headings[:1] if before is None else before), 0)
        self.state.headings = headings[-1:]
        values = values.copy()
        values[:, self._turning] = np.where(restarts[:, None], 0 * headings, turns)
        return values

    def _with_lags(self, times: Times, values: Floats, reasons: Codes) -> Floats:
        layout, state = self._layout, self.state
        state.lags = state.lags or RunningMeans.start(len(layout.conditions), layout.lags)
        used, outage = reasons != Reason.MACHINE_OFF, FOREVER
        if layout.lags_run_idle:
            used, outage = np.ones_like(used), max(layout.silence, layout.lags[-1] * layout.period // 8)
        conditions = values[:, len(layout.watched) :]
        return np.hstack(
            [values, state.lags.feed(layout.lags, outage, layout.trusted, times, conditions, used)]
        )

    def _operation(self, aligned: Aligned) -> tuple[Floats, Codes]:
        """Each step's mode, and whether the machine was off or still settling."""
        monitor, state, times = self._monitor, self.state, aligned.times
        context = dict(zip(self._context, aligned.values[:, len(self._layout.channels) :].T, strict=True))
        modes = context[monitor.mode] if monitor.mode else np.zeros(len(times))
        unreadable = np.isnan(modes)
        off = np.zeros(len(times), bool)
        if condition := monitor.run_when:
            running = context[condition.channel]
            unreadable |= np.isnan(running)
            off = ~np.isnan(running) & ~holds(condition, running)
        if self._layout.sample_rate:
            unreadable |= np.abs(context[SAMPLE_RATE] / self._layout.sample_rate - 1) > 0.01

        known = np.concatenate([[MISSING if state.mode is None else state.mode], modes])
        known = known[ffill_index(~np.isnan(known))]
        changed = (known[1:] != known[:-1]) & ~np.isnan(known[:-1])
        since = np.concatenate([[state.disturbed_at], times])[
            ffill_index(np.concatenate([[True], off | changed]))
        ]
        state.mode, state.disturbed_at = float(known[-1]), int(since[-1])
        elapsed = times - since[1:]
        settling = (elapsed >= 0) & (elapsed < self._settling_time())
        reasons = np.select(
            [off, unreadable, settling], [Reason.MACHINE_OFF, Reason.BAD_INPUT, Reason.SETTLING]
        )
        return modes, reasons.astype(np.uint8)

    def _settling_time(self) -> int:
        settle = self._monitor.settle
        if not self._is_continuous:
            return settle.micros if settle else 0
        if settle is None:
            return self._layout.settle or SETTLING_STEPS * self._layout.period
        # At least the step of the change itself, so that no window holds two modes.
        return max(settle.micros, 1)

    def _with_rates(self, aligned: Aligned, values: Floats) -> Floats:
        """Counters as their rise in a second. A fall, or the first step after an outage, has no rate."""
        state = self.state
        # Steps that share a time keep the rate of the first of them.
        moved = np.diff(aligned.times, prepend=state.totals_at) != 0
        totals = np.vstack([state.totals, values[moved][:, self._counters]])
        times = np.concatenate([[state.totals_at], aligned.times[moved]])
        rise, seconds = np.diff(totals, axis=0), np.diff(times)[:, None] / SECOND
        state.falls = state.falls or CounterFalls.start(state.totals)
        sound = (seconds > 0) & ~aligned.restarts[moved, None] & ~state.falls.doubted(totals[1:])
        rates = np.vstack([state.rates, np.where(sound, rise / seconds, MISSING)])
        state.totals, state.rates, state.totals_at = totals[-1].copy(), rates[-1].copy(), int(times[-1])
        values = values.copy()
        values[:, self._counters] = rates[np.cumsum(moved)]
        return values
