"""What a model makes of the lead-up to each failure that the logbook says was missed."""

from typing import NamedTuple

from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.samples import DAY
from offnominal_training.data.segments import Segment
from offnominal_training.kinds.trainer import Predictor
from offnominal_training.retrain.dataset import RetrainData

LEAST_SHARE = 0.05
"""A week of lead-up holds a few flags by chance. They count if they fill so much of it."""
LAST_STRETCH = DAY
"""An alarm this close to the failure counts however brief it is."""
_LEVELS = Verdict.ANOMALY, Verdict.REVIEW


class Forewarning(NamedTuple):
    level: Verdict
    ahead: int
    """How long before the failure it first reached that level."""


def forewarnings(data: RetrainData, model: Predictor) -> dict[int, Forewarning]:
    """By the failure's time, for those that it flags."""
    found = {time: _of(data, model, time, steps) for time, steps in data.missed.items() if len(steps)}
    return {time: warning for time, warning in found.items() if warning}


def _of(data: RetrainData, model: Predictor, failed: int, lead_up: Segment) -> Forewarning | None:
    verdicts = model(lead_up)
    alarms, reviews = (lead_up.times[data.rule.sustained(verdicts, level)] for level in _LEVELS)
    if len(reviews) < LEAST_SHARE * len(lead_up):
        alarms, reviews = alarms[alarms >= failed - LAST_STRETCH], reviews[:0]
    for level, flagged in zip(_LEVELS, (alarms, reviews), strict=True):
        if len(flagged):
            return Forewarning(level, failed - int(flagged[0]))
    return None
