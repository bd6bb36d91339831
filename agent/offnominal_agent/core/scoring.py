"""A model, loaded and ready to score, whatever its inputs are."""

from dataclasses import dataclass

import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.config.schema import matches
from offnominal_agent.core.limits import Codes, Limits
from offnominal_agent.core.model import Model, ModeModel
from offnominal_agent.core.run_lengths import any_true
from offnominal_agent.core.samples import Times
from offnominal_agent.errors import describe_error
from offnominal_detectors.contract import Array, Explanation, Floats
from offnominal_detectors.ensemble import MaxEnsemble

MOST_WIDENING = 5.0
_ROUNDINGS_KEPT = 16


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
        self._lenient: dict[tuple[float, bytes], MaxEnsemble] = {}
        self.conditions = {each.mode: each.conditions for each in model.mode_models if each.conditions}
        self.is_modeless = not monitor.mode
        self.padding = {each.mode: each.padding for each in model.mode_models if each.padding is not None}
        self.marks = {each.mode: _marks(each, self.limits[each.mode]) for each in model.mode_models}
        self.most_widening = min(_most_widening(each, self.marks[each.mode]) for each in model.mode_models)
        self.watched = len(model.layout.watched)
        self.units = [monitor.unit_of(name) for name in model.layout.channels]
        self.one_sided = np.array(
            [
                matches(name, monitor.only_high) - matches(name, monitor.only_low)
                for name in model.layout.watched
            ]
        )
        """1 for a channel that alarms only when high, -1 for only when low, and else 0."""

    def score(self, X: Array, mode: float = 0, noise: Floats | None = None) -> tuple[Floats, Codes]:
        """Scores and verdicts. A plug-in may raise anything."""
        scores = np.minimum(np.maximum(self._ensemble(mode, noise).score(X), -1e38), 1e38)
        # The last digits of a matrix product depend on the size of the batch; a score must not.
        rounded = scores.astype(np.float32).astype(np.float64)
        if any_true(np.isnan(rounded)):
            raise ValueError("it gave a score that is not a number")
        return rounded, self.limits[mode].verdicts(rounded)

    def explain(
        self, X: Array, failures: list[str], mode: float = 0, noise: Floats | None = None
    ) -> Explanation | None:
        """An alarm matters more than its explanation, so one that fails is only added to `failures`."""
        try:
            return self._ensemble(mode, noise).explain(X)
        except Exception as error:  # A plug-in may raise anything.
            failures.append(describe_error(error))
            return None

    def noise_of_rounding(self, places: Floats) -> Floats:
        """What rounding every channel to these places adds to the watched ones, also by way of conditions."""
        variances = places[:, : self.watched] ** 2
        if self.conditions:
            slopes = np.max([each.slopes for each in self.conditions.values()], axis=0)
            variances += places[:, self.watched :] ** 2 @ slopes**2
        noise: Floats = np.sqrt(variances / 12).astype(np.float32).astype(float)
        return noise

    def _ensemble(self, mode: float, noise: Floats | None) -> MaxEnsemble:
        if noise is None:
            return self._ensembles[mode]
        key = mode, noise.tobytes()
        lenient = self._lenient.pop(key, None) or self._ensembles[mode].allowing(noise)
        self._lenient = dict([*self._lenient.items(), (key, lenient)][-_ROUNDINGS_KEPT:])
        return lenient


def _most_widening(mode: ModeModel, marks: Floats) -> float:
    """An alarm must stay within reach of a score that levels off."""
    typical, _, alarm = marks[:, 0]
    reach = np.inf if mode.farthest is None else (mode.farthest - typical) / (alarm - typical)
    return float(np.sqrt(np.clip(reach, 1, MOST_WIDENING**2)))


def _marks(mode: ModeModel, limits: Limits) -> Floats:
    """(3, 1): a typical score, which is guessed for a model that does not hold it, and the two limits."""
    guess = mode.limits.review - max(abs(mode.limits.review), mode.limits.alarm - mode.limits.review, 1e-9)
    typical = guess if mode.typical is None or mode.typical >= mode.limits.review else mode.typical
    return np.array([[typical], [limits.review], [limits.alarm]])
