"""Fits one operating mode: its conditions, its detectors and their limits."""

from typing import NamedTuple

import numpy as np

from offnominal_agent.core.imputer import Relations
from offnominal_agent.core.model import Layout, ModeModel
from offnominal_agent.core.samples import DAY, Times
from offnominal_agent.core.score_buffer import padded, windows
from offnominal_detectors.contract import Array, Floats, Scorer
from offnominal_training.calibration.calibrate import Calibration, LongHistory
from offnominal_training.kinds.sensors.conditions import enough, fit_conditions, readings_of
from offnominal_training.kinds.sensors.drift import recent_offsets
from offnominal_training.kinds.sensors.usable import TrainingSet

LEAST_DAYS = 2
_PADDING_TRIALS = 400


class DetectorInputs(NamedTuple):
    """What a detector learns from."""

    X: Array
    usable: Array
    times: Times
    """Of each input."""


class ModeData:
    def __init__(self, layout: Layout, steps: TrainingSet) -> None:
        self._steps = steps
        self.conditions = fit_conditions(layout, steps.values, steps.ends) if layout.conditions else None
        self.readings = readings_of(layout, self.conditions, steps.values)
        self.ends = steps.ends
        if self.conditions and layout.lags:
            ages = steps.values[steps.ends, -1]
            young = np.flatnonzero(ages < 3 * layout.lags[-1])
            is_sure = np.ones(len(ages), bool)
            if len(young) and (doubt := self.conditions.doubt(ages[young])) is not None:
                is_sure[young] = (doubt < 3 * self.readings[steps.ends].std(axis=0)).all(axis=1)
            self.ends = enough(steps.ends, is_sure)

    def inputs(self, window: int | None, *, pads: bool) -> DetectorInputs:
        """Windows of this length, or vectors."""
        times, readings, ends = self._steps.times, self.readings, self.ends
        if window is None:
            return DetectorInputs(readings, ends, times)
        if pads:
            rows, positions = padded(self._steps.ages, window)
            times, readings, ends = times[rows], readings[rows], positions[ends]
        return DetectorInputs(windows(readings, window), ends - window + 1, times[window - 1 :])

    def long_history(self, period: int) -> LongHistory | None:
        """None unless the history is long enough to show how the days differ."""
        if len(self.ends) * period < LEAST_DAYS * DAY:
            return None
        readings = self.readings[self.ends]
        return LongHistory(
            DAY / period, recent_offsets(self._steps.times[self.ends], readings - readings.mean(axis=0))
        )

    def model(self, mode: float, fit: Calibration, padding: Floats | None) -> ModeModel:
        return ModeModel(
            mode=mode,
            members=fit.members,
            limits=fit.limits,
            relations=Relations.fit(self.readings[self.ends]),
            other_budgets=fit.other_budgets,
            typical=fit.typical,
            farthest=fit.farthest,
            conditions=self.conditions,
            padding=padding,
        )


def padding_factors(scorer: Scorer, inputs: DetectorInputs, typical: float) -> Floats:
    """As `ModeModel.padding`. Normal windows are cut short, since a history may hold few real starts."""
    whole = inputs.X[inputs.usable[:: len(inputs.usable) // _PADDING_TRIALS + 1]]
    window = whole.shape[1]
    tails = np.zeros(window + 1)
    for age in range(1, window + 1):
        scores = scorer.score(whole[:, np.maximum(np.arange(window), window - age)])
        tails[age] = np.quantile(scores, 0.98) - min(typical, np.median(scores))
    factors: Floats = np.maximum(tails / max(tails[-1], 1e-300), 1)
    return factors
