"""Scores with a fitted RaPP, in NumPy alone."""

import numpy as np

from offnominal_detectors.contract import Array, Explanation, Floats, Scorer, State
from offnominal_detectors.rapp.network import pathway


def summarise(X: Array) -> Floats:
    return X if X.ndim == 2 else X[:, -4:].mean(axis=1)  # type: ignore[no-any-return]


class RappScorer(Scorer):
    def __init__(self, state: State) -> None:
        self._arrays = state.arrays
        depth = state.settings["depth"]
        layers = [(state.arrays[f"weight{i}"], state.arrays[f"bias{i}"]) for i in range(2 * depth)]
        self._network = layers[:depth], layers[depth:]

    def score(self, X: Array) -> Floats:
        scores: Floats = np.linalg.norm(self._differences(X) @ self._arrays["whiten"], axis=1)
        return scores

    def explain(self, X: Array) -> Explanation:
        errors = self._differences(X)[:, : X.shape[-1]]
        return Explanation(errors**2, summarise(X) - errors * self._arrays["scale"])

    def _differences(self, X: Array) -> Floats:
        rows = np.nan_to_num((summarise(X) - self._arrays["centre"]) / self._arrays["scale"])
        return pathway(*self._network, rows)
