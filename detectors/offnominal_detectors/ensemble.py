"""Several fitted detectors that give one score."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import reduce

import numpy as np

from offnominal_detectors import registry
from offnominal_detectors.contract import Array, Explanation, Floats, Scorer, State


@dataclass(frozen=True, slots=True)
class Member:
    """A fitted detector, and the map that puts its scores on the scale of the others."""

    detector: str
    state: State
    centre: float = 0.0
    spread: float = 1.0


class MaxEnsemble(Scorer):
    """Scores by the most alarmed member, because each is there to see what the others miss."""

    def __init__(self, members: Sequence[Member], device: str = "auto") -> None:
        self._members = members
        self._scorers = [registry.find(member.detector).load(member.state, device) for member in members]

    def score(self, X: Array) -> Floats:
        return reduce(np.maximum, self._each_score(X))

    def explain(self, X: Array) -> Explanation | None:
        """Each input is explained by the member that scored it highest, of those that explain."""
        each = (scorer.explain(X) for scorer in self._scorers)
        told = {index: _at_full_size(why.checked(X), X) for index, why in enumerate(each) if why is not None}
        if len(told) < 2:
            return next(iter(told.values()), None)
        chosen = np.array(self._each_score(X))[list(told)].argmax(axis=0), np.arange(len(X))
        blame = np.stack([why.blame for why in told.values()])[chosen]
        expected = [why.expected for why in told.values() if why.expected is not None]
        return Explanation(blame, np.stack(expected)[chosen] if len(expected) == len(told) else None)

    def allowing(self, noise: Floats) -> "MaxEnsemble":
        lenient = copy(self)
        lenient._scorers = [scorer.allowing(noise) for scorer in self._scorers]
        return lenient

    def _each_score(self, X: Array) -> list[Floats]:
        pairs = zip(self._members, self._scorers, strict=True)
        return [(scorer.score(X) - member.centre) / member.spread for member, scorer in pairs]


def _at_full_size(why: Explanation, X: Array) -> Explanation:
    """A heat map is stretched over its frame."""
    if why.blame.ndim < 3 or why.blame.shape == X.shape[:3]:
        return why
    from scipy.ndimage import zoom

    factors = np.divide(X.shape[:3], why.blame.shape)
    stretched = zoom(why.blame, factors, order=1, mode="nearest", grid_mode=True)
    # Rounding must not give a flat map a peak.
    low, high = why.blame.min((1, 2), keepdims=True), why.blame.max((1, 2), keepdims=True)
    return Explanation(stretched.clip(low, high))
