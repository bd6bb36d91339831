"""Tells a fault of a sensor from a fault of the machine, and keeps a dead sensor from the detector."""

from enum import IntEnum

import numpy as np
from msgspec import Struct

from offnominal_agent.core.model import Layout
from offnominal_agent.core.run_lengths import any_true, ffill_index, run_length
from offnominal_agent.core.samples import MISSING
from offnominal_detectors.contract import Array, Floats

BRIDGED_STEPS = 2
"""A series keeps its last value over so short a dropout, which would otherwise cost it a whole window."""
STEPS_TO_FAULT = 10
FLICKER_STEPS = 30
"""A channel that lacks a value in half of so many steps is at fault too."""


class SensorFault(IntEnum):
    NONE = 0
    MISSING = 1
    OUT_OF_RANGE = 2
    STUCK = 3


class SensorHealth(Struct):
    last: Array
    unchanged: Array
    lost: Array
    lately: Array
    """(FLICKER_STEPS, channels): where values were lost."""

    @classmethod
    def start(cls, channels: int) -> "SensorHealth":
        return cls(
            np.full(channels, MISSING),
            np.zeros(channels, int),
            np.zeros(channels, int),
            np.zeros((FLICKER_STEPS, channels), bool),
        )

    def check(
        self, layout: Layout, values: Floats, out_of_range: Array | None, running: Array
    ) -> tuple[Floats, Array | None]:
        """The values with NaN for dead sensors, and each value's Fault, or None where all is well."""
        faults = None
        if out_of_range is not None:
            values = np.where(out_of_range, MISSING, values)
        lost = np.isnan(values)
        known = np.concatenate([self.last[None], values])
        if any_true(lost) or any_true(self.lately):
            known = np.take_along_axis(known, ffill_index(~np.isnan(known)), axis=0)
            lost_for = run_length(lost, self.lost)
            self.lost = lost_for[-1].copy()
            faults = np.where(self._dead(lost), np.uint8(SensorFault.MISSING), np.uint8(SensorFault.NONE))
            if out_of_range is not None:
                faults[out_of_range & (faults > 0)] = SensorFault.OUT_OF_RANGE
            if layout.rule != "rows":
                values = np.where(lost_for <= BRIDGED_STEPS, known[1:], values)
        else:
            self.lost.fill(0)
        self.last = known[-1].copy()

        stuck = self._stuck(layout, known[1:] == known[:-1], lost, running)
        if stuck is not None:
            faults = np.where(
                stuck, np.uint8(SensorFault.STUCK), np.uint8(SensorFault.NONE) if faults is None else faults
            )
            # A flow that sits at zero may be the truth, so a value that history never saw still counts.
            usual = (values >= layout.usual[0]) & (values <= layout.usual[1])
            values = np.where(stuck & usual, MISSING, values)
        return values, faults

    def _dead(self, lost: Array) -> Array:
        # When every channel goes at once the source has stopped, and no one sensor is to blame.
        singled_out = lost & ~(lost.all(axis=1, keepdims=True) & (lost.shape[1] > 1))
        lately = np.concatenate([self.lately, singled_out])
        self.lately = lately[-FLICKER_STEPS:].copy()
        totals = np.cumsum(lately, axis=0)
        flickers = 2 * (totals[FLICKER_STEPS:] - totals[:-FLICKER_STEPS]) >= FLICKER_STEPS
        dead: Array = (run_length(lately)[FLICKER_STEPS:] >= STEPS_TO_FAULT) | (flickers & singled_out)
        return dead

    def _stuck(self, layout: Layout, same: Array, lost: Array, running: Array) -> Array | None:
        if not any_true(same):
            self.unchanged.fill(0)
            return None
        unchanged = run_length(same & ~lost & running[:, None], self.unchanged)
        self.unchanged = unchanged[-1].copy()
        stuck: Array = unchanged >= layout.stuck_after
        return stuck if any_true(stuck) else None
