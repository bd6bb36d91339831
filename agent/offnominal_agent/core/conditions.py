"""What load, speed and ambient explain of the other channels, with lags and curves.

A machine warms up long after its load rises. So each step carries, after its conditions, their running means
and the running means of their squares over several spans, and then the count of steps behind those means.
A regression on these columns says how far the conditions move each channel from its mean.
"""

from typing import Self

import numpy as np
from msgspec import Struct

from offnominal_agent.core.run_lengths import ffill_index
from offnominal_agent.core.samples import MISSING, Times
from offnominal_detectors.contract import Array, Floats

MOST_CONDITIONS = 16
FORGOTTEN = 6
"""After so many of its spans, a running mean has forgotten how it began."""


def lag_columns(conditions: int, spans: tuple[int, ...]) -> int:
    return 2 * conditions * len(spans) + bool(spans)


class RunningMeans(Struct):
    means: Array
    """(spans, 2 · conditions)."""
    steps: int = 0
    time: int = 0

    @classmethod
    def start(cls, conditions: int, spans: tuple[int, ...]) -> Self:
        return cls(np.full((len(spans), 2 * conditions), MISSING))

    def feed(
        self,
        spans: tuple[int, ...],
        outage: int,
        trusted: Array | None,
        times: Times,
        values: Floats,
        used: Array,
    ) -> Floats:
        """The lag columns. They move only at the steps `used`.

        Their count begins again after an `outage`, and after conditions beyond those `trusted`, of which
        they take in no more than the curves can carry.
        """
        from scipy.signal import lfilter

        used = used & ~np.isnan(values).any(axis=1)
        sent, times = values[used], times[used]
        within = sent if trusted is None else sent.clip(*trusted)
        rows = np.hstack([within, within**2])
        known = np.empty((len(rows) + 1, self.means.size + 1))
        known[0] = *self.means.ravel(), self.steps
        if len(rows):
            before = np.where(np.isnan(self.means), rows[0], self.means)
            for number, (span, mean) in enumerate(zip(spans, before, strict=True)):
                kept, columns = np.exp(-1 / span), slice(number * len(mean), (number + 1) * len(mean))
                known[1:, columns] = lfilter([1 - kept], [1, -kept], rows, axis=0, zi=kept * mean[None])[0]
            begins = (np.diff(times, prepend=self.time) > outage) | (within != sent).any(axis=1)
            since = ffill_index(np.concatenate([[True], begins]))[1:]
            known[1:, -1] = np.arange(1, len(rows) + 1) - np.where(since, since - 1, -self.steps)
            self.means = known[-1, :-1].reshape(self.means.shape).copy()
            self.steps, self.time = int(known[-1, -1]), int(times[-1])
        return known[np.cumsum(used)]


class Curves(Struct, frozen=True):
    """Turns the columns of the conditions and their lags into the terms of the regression."""

    centre: Array
    scale: Array
    knots: Array
    """(knots, conditions), in standard units. A channel's curve may bend at each."""
    spans: tuple[int, ...]

    def terms(self, columns: Floats) -> Floats:
        """The conditions, their bends, their products, and last the lags."""
        count, width = len(columns), len(self.centre)
        now = (columns[:, :width] - self.centre) / self.scale
        bends = np.maximum(now[:, None] - self.knots, 0).reshape(count, -1)
        left, right = np.triu_indices(width)
        lagged = columns[:, width : width * (1 + 2 * len(self.spans))].reshape(count, -1, 2, width)
        means = (lagged[:, :, 0] - self.centre) / self.scale
        squares = (lagged[:, :, 1] - lagged[:, :, 0] ** 2) / self.scale**2 + means**2
        lags = np.stack([means, squares], axis=2).reshape(count, -1)
        return np.hstack([now, bends, now[:, left] * now[:, right], lags])


class ConditionModel(Struct, frozen=True, kw_only=True):
    curves: Curves
    weights: Array
    """(terms, channels)."""
    usual: Array
    """What the weights give on average, for each channel."""
    seen: Array
    """(2, conditions): the lowest and the highest that history held."""
    trusted: Array
    """The same, with the margin over which the curves are carried on."""
    slopes: Array
    """(conditions, channels): how far one unit of a condition moves a channel at once, typically."""

    def effect(self, columns: Floats) -> Floats:
        effect: Floats = self.curves.terms(columns) @ self.weights - self.usual
        return effect

    def are_new(self, columns: Floats) -> Array:
        """(steps, conditions): where a condition lies beyond what history held."""
        values = columns[:, : self.trusted.shape[1]]
        beyond: Array = (values < self.trusted[0]) | (values > self.trusted[1])
        return beyond

    def doubt(self, steps: Floats) -> Floats | None:
        """(steps, channels): how wrong the effect may be so many steps after the lags began, if at all."""
        spans, (low, high) = self.curves.spans, (self.seen - self.curves.centre) / self.curves.scale
        if not spans or steps.min() > FORGOTTEN * spans[-1]:
            return None
        extent = np.concatenate([high - low, np.maximum(low**2, high**2)])
        weights = self.weights[-len(spans) * len(extent) :].reshape(len(spans), len(extent), -1)
        left = np.exp(-steps[:, None] / np.array(spans)) * (steps <= FORGOTTEN * spans[-1])[:, None]
        doubt = np.zeros((len(steps), weights.shape[2]))
        for term, size in enumerate(extent):
            doubt += size * np.abs(left @ weights[:, term])
        return doubt
