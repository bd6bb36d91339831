"""Which of the labelled faults a candidate would lose."""

import numpy as np

from offnominal_agent.core.episodes.tracker import EpisodeRule
from offnominal_agent.core.limits import Codes, Verdict
from offnominal_training.data.segments import joined
from offnominal_training.kinds.trainer import Predictor
from offnominal_training.retrain.dataset import RetrainData


class LabelledFaults:
    def __init__(self, data: RetrainData, current: Predictor) -> None:
        self._faults, self._rule = data.faults, data.rule
        self.caught = {episode: grade for episode, grade in self._grades(current).items() if grade}
        """The current model's grade for each that it flags. The others ask nothing of a candidate."""

    def lost_by(self, candidate: Predictor) -> list[int]:
        """Those that it misses, or only sends to review where the current model alarms."""
        grades = self._grades(candidate)
        return [episode for episode, grade in self.caught.items() if grades[episode] < grade]

    def _grades(self, model: Predictor) -> dict[int, int]:
        if not self._faults:
            return {}
        segments = list(self._faults.values())
        cuts = np.cumsum([len(segment) for segment in segments[:-1]], dtype=int)
        parts = np.split(model(joined(segments)), cuts)
        return {episode: _grade(self._rule, part) for episode, part in zip(self._faults, parts, strict=True)}


def _grade(rule: EpisodeRule, verdicts: Codes) -> int:
    """0 for a miss, 1 for a review and 2 for an alarm."""
    rule = rule._replace(delay=min(rule.delay, max(int((verdicts > 0).sum()), 1)))
    return sum(bool(rule.sustained(verdicts, level).any()) for level in (Verdict.REVIEW, Verdict.ANOMALY))
