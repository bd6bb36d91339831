"""From samples to the steps that a detector may see. Fitting and scoring both go through here."""

import operator
from dataclasses import dataclass

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from offnominal_agent.config import Monitor
from offnominal_agent.core.align import Aligned, Aligner
from offnominal_agent.core.limits import Codes, Reason
from offnominal_agent.core.model import FOREVER, Layout
from offnominal_agent.core.readings import reading
from offnominal_agent.core.run_lengths import any_true, ffill_index, run_length
from offnominal_agent.core.samples import MISSING, SAMPLE_RATE, SECOND, Samples, Times
from offnominal_agent.core.sensor_health import SensorHealth
from offnominal_detectors.contract import Array, Floats

SETTLING_STEPS = 30
_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


@dataclass(frozen=True, slots=True)
class Steps:
    times: Times
    values: Floats
    """(steps, channels), with counters as rates and NaN for a dead sensor."""
    modes: Floats
    reasons: Codes
    """Reason.NONE where the machine is running and settled."""
    ages: Array
    """How many such steps have come in a row, with no outage: the longest window that ends here."""
    faults: Array | None
    late: int


class StepperState(Struct, kw_only=True):
    aligner: Aligner
    health: SensorHealth = field(name="instruments")
    totals: Array
    rates: Array
    totals_at: int = 0
    mode: float | None = None
    disturbed_at: int = -FOREVER
    age: int = 0


class Stepper:
    def __init__(
        self, monitor: Monitor, layout: Layout, state: StepperState | None, *, is_continuous: bool
    ) -> None:
        self._monitor, self._is_continuous = monitor, is_continuous
        if monitor.hold:
            layout = replace(layout, hold=np.full(len(layout.channels), monitor.hold.micros))
        self._layout = replace(layout, silence=monitor.stale_after.micros) if monitor.stale_after else layout
        self._context = (*monitor.context, *([SAMPLE_RATE] if layout.sample_rate else []))
        self._columns = (*layout.channels, *self._context)
        self._counters = [layout.channels.index(name) for name in layout.counters]
        ranges = {name.casefold(): limits for name, limits in monitor.ranges.items()}
        self._ranges = np.array(
            [ranges.get(name.casefold(), (-np.inf, np.inf)) for name in layout.channels]
        ).T
        self.state = state or StepperState(
            aligner=Aligner.start(len(self._columns)),
            health=SensorHealth.start(len(layout.channels)),
            totals=np.full(len(self._counters), MISSING),
            rates=np.full(len(self._counters), MISSING),
        )

    def feed(self, samples: Samples) -> Steps:
        state, width = self.state, len(self._layout.channels)
        aligned = state.aligner.feed(
            self._layout, samples.times, samples.columns(self._columns), samples.flags
        )
        values = aligned.values[:, :width]
        modes, reasons = np.zeros(len(values)), np.zeros(len(values), np.uint8)
        if not len(values):
            return Steps(aligned.times, values, modes, reasons, np.zeros(0, int), None, aligned.late)
        if self._context:
            modes, reasons = self._operation(aligned)
        if self._counters:
            values = self._with_rates(aligned, values)
        out_of_range = (
            (values < self._ranges[0]) | (values > self._ranges[1]) if self._monitor.ranges else None
        )
        usable = reasons == 0
        values, faults = state.health.check(self._layout, values, out_of_range, usable)
        if not any_true(reasons) and not any_true(aligned.restarts):
            ages = np.arange(state.age + 1, state.age + 1 + len(values))
        else:
            ages = np.minimum(run_length(usable, state.age), run_length(~aligned.restarts, state.age) + 1)
        state.age = int(ages[-1])
        return Steps(aligned.times, values, modes, reasons, ages, faults, aligned.late)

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
            off = ~np.isnan(running) & ~_OPERATORS[condition.operator](
                running, reading(condition.value, words=True)
            )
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
        # At least the step of the change itself, so that no window holds two modes.
        return SETTLING_STEPS * self._layout.period if settle is None else max(settle.micros, 1)

    def _with_rates(self, aligned: Aligned, values: Floats) -> Floats:
        """Counters as their rise in a second. A reset, or the first step after an outage, has no rate."""
        state = self.state
        # Steps that share a time keep the rate of the first of them.
        moved = np.diff(aligned.times, prepend=state.totals_at) != 0
        totals = np.vstack([state.totals, values[moved][:, self._counters]])
        times = np.concatenate([[state.totals_at], aligned.times[moved]])
        rise, seconds = np.diff(totals, axis=0), np.diff(times)[:, None] / SECOND
        sound = (rise >= 0) & (seconds > 0) & ~aligned.restarts[moved, None]
        rates = np.vstack([state.rates, np.where(sound, rise / seconds, MISSING)])
        state.totals, state.rates, state.totals_at = totals[-1].copy(), rates[-1].copy(), int(times[-1])
        values = values.copy()
        values[:, self._counters] = rates[np.cumsum(moved)]
        return values
