"""Which channels the fitted reference goes on flagging, hour after hour, whatever has adapted to them."""

from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from offnominal_agent.core.adaptation.drift import OFFSET_HOURS
from offnominal_agent.core.adaptation.hours import Hours, trailing
from offnominal_agent.core.adaptation.recent import USUAL_HOURLY_PEAK, Peaks
from offnominal_agent.core.model import FOREVER
from offnominal_agent.core.run_lengths import any_in_row
from offnominal_agent.core.samples import Times
from offnominal_detectors.contract import Array, Floats

_SUDDEN_HOURS = 4


class Standing(NamedTuple):
    """As of the end of one hour. Each array has a value for each channel."""

    begins: Array
    """It has been flagged for as long as an offset or a gain takes to absorb it."""
    goes_on: Array
    just_now: Array
    since: Array
    """The first flagged step of those hours."""


class Flags(Struct):
    """What the reference made of each of the latest hours."""

    peaks: Peaks
    steps: Array
    """How many were flagged."""
    lead: Array
    """How long before the end of time the first of them came, so that the highest is the earliest."""

    @classmethod
    def start(cls, channels: int) -> Self:
        return cls(Peaks.start(channels), np.zeros(1, np.int64), np.zeros(1, np.int64))

    def add(self, hours: Hours, at: Array, times: Times) -> None:
        self.steps = hours.gather(np.add, self.steps, np.ones(len(at), np.int64), at)
        self.lead = hours.gather(np.maximum, self.lead, FOREVER - times, at)

    def blamed(self, peaks: Peaks, tolerance: Floats, review: float, most_steps: float) -> Array:
        """(ended hours, channels): the channels behind an hour that held an anomaly, or was mostly flagged.

        Each channel's part is first divided by its `tolerance`. `review` is that limit's severity.
        """
        parts = peaks.parts[-len(self.steps) : -1] / tolerance
        steps = self.steps[len(self.steps) - len(parts) - 1 : -1]
        is_bad = np.linalg.norm(parts, axis=1) > np.where(steps > most_steps, review, 1)
        blamed: Array = is_bad[:, None] & (2 * parts >= parts.max(axis=1, keepdims=True))
        return blamed

    def standing(self, blamed: Array, sudden: Array, hours_ago: int, has_gain: Array) -> Standing:
        """`sudden` is like `blamed`, for what recent behaviour flagged too."""
        lately = _latest(blamed, hours_ago)
        leads = _latest(self.lead[:-1], hours_ago)
        counts, just_now = lately.sum(axis=0), any_in_row(lately[-2:].T)
        is_absorbed = 2 * lately.any(axis=1).sum() >= OFFSET_HOURS
        suddenly = _latest(sudden, hours_ago).sum(axis=0)
        begins = just_now & ((is_absorbed & (suddenly >= _SUDDEN_HOURS)) | has_gain)
        goes_on = (counts >= 3) | (has_gain & (counts > 0))
        return Standing(begins, goes_on, just_now, FOREVER - (lately * leads[:, None]).max(axis=0, initial=0))

    def tolerance(self) -> Floats:
        """The gains under which the latest hours would have been well within the limits."""
        tolerance: Floats = np.maximum(
            trailing(self.peaks.parts[:-1], OFFSET_HOURS, 1, 0.75)[0] / USUAL_HOURLY_PEAK, 1
        )
        return tolerance

    def trim(self) -> None:
        self.peaks.trim(OFFSET_HOURS)
        kept = len(self.peaks.whole)
        self.steps, self.lead = self.steps[-kept:].copy(), self.lead[-kept:].copy()


def _latest(table: Array, hours_ago: int) -> Array:
    stop = max(len(table) - hours_ago, 0)
    return table[max(stop - OFFSET_HOURS, 0) : stop]
