"""Keeps the alarms that rest on a single row within the budget.

One wild row may be a fault, and alarms. On a machine that keeps giving them they are a habit or a glitch.
Past the budget such a step goes to review instead, and it takes a second row to raise an alarm.
"""

import numpy as np
from msgspec import Struct

from offnominal_agent.core.adaptation.drift import DriftModel
from offnominal_agent.core.adaptation.recent import WIDENING_DAYS
from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.run_lengths import run_length
from offnominal_agent.core.step_scorer import StepScorer
from offnominal_detectors.contract import Array, Floats

_HOURS = 24 * WIDENING_DAYS


class Spikes(Struct):
    hours: dict[int, bool] = {}
    """The latest hours of running that held an anomaly, by number: whether all rested on one row."""

    def are_many(self, hours: Array, is_lone: Array, allowed: int) -> Array:
        """Takes anomalies and their hours, and says of each whether the hours before had used the budget."""
        for hour in np.unique(hours).tolist():
            self.hours[hour] = self.hours.get(hour, True) and bool(is_lone[hours == hour].all())
        lone = np.array([hour for hour, is_all in self.hours.items() if is_all], int)
        self.hours = {hour: is_all for hour, is_all in self.hours.items() if hour >= hours[-1] - _HOURS}
        are_many: Array = lone.searchsorted(hours) - lone.searchsorted(hours - _HOURS) >= allowed
        return are_many


def rest_on_one_row(scorer: StepScorer, drift: DriftModel, anomalies: Array, divisors: Floats) -> Array:
    """Whether each is no anomaly once its oddest row is replaced by a neighbour.

    `divisors` are what the severities have been divided by.
    """
    is_lone, window = np.zeros(len(anomalies), bool), scorer.loaded.model.window
    is_young = run_length(scorer.buffer.verdicts >= Verdict.REVIEW)[anomalies] <= window
    if window < 3 or not is_young.any():
        return is_lone

    def despiked(windows: Floats) -> Floats:
        residuals = drift.residuals(windows - drift.centres[0]) / drift.noise
        oddest = np.abs(residuals - np.median(residuals, axis=1, keepdims=True)).max(axis=2).argmax(axis=1)
        rows, windows = np.arange(len(windows)), windows.copy()
        windows[rows, oddest] = windows[rows, np.abs(oddest - 1)]
        return windows

    at = anomalies[is_young]
    scores = scorer.scores_with(at, scorer.offsets(at), despiked)
    is_lone[is_young] = scorer.severity(at, scores) <= divisors[is_young]
    return is_lone
