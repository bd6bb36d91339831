"""A model, loaded and ready to score, whatever its inputs are."""

from dataclasses import dataclass

import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.limits import Codes
from offnominal_agent.core.model import Model
from offnominal_agent.core.run_lengths import any_true
from offnominal_agent.core.samples import Times
from offnominal_agent.errors import describe_error
from offnominal_detectors.contract import Array, Explanation, Floats
from offnominal_detectors.ensemble import MaxEnsemble


@dataclass(slots=True)
class Scores:
    """One of each for each step."""

    times: Times
    scores: Floats
    verdicts: Codes
    reasons: Codes

    def take(self, at: Array) -> "Scores":
        return Scores(self.times[at], self.scores[at], self.verdicts[at], self.reasons[at])


class LoadedModel:
    """`limits` and `relations` are by mode. A monitor with no `mode` setting has only mode 0."""

    def __init__(self, monitor: Monitor, model: Model) -> None:
        self.model = model
        self.limits = {each.mode: each.limits.folded(monitor.reject) for each in model.mode_models}
        self.relations = {each.mode: each.relations for each in model.mode_models if each.relations}
        self._ensembles = {each.mode: MaxEnsemble(each.members, monitor.device) for each in model.mode_models}

    def score(self, X: Array, mode: float = 0) -> tuple[Floats, Codes]:
        """Scores and verdicts. A plug-in may raise anything."""
        scores = np.minimum(np.maximum(self._ensembles[mode].score(X), -1e38), 1e38)
        # The last digits of a matrix product depend on the size of the batch; a score must not.
        rounded = scores.astype(np.float32).astype(np.float64)
        if any_true(np.isnan(rounded)):
            raise ValueError("it gave a score that is not a number")
        return rounded, self.limits[mode].verdicts(rounded)

    def explain(self, X: Array, failures: list[str], mode: float = 0) -> Explanation | None:
        """An alarm matters more than its explanation, so one that fails is only added to `failures`."""
        try:
            return self._ensembles[mode].explain(X)
        except Exception as error:  # A plug-in may raise anything.
            failures.append(describe_error(error))
            return None
