"""Fits detectors on some of a history's inputs, and scores others, in bounded memory."""

from collections.abc import Mapping

import numpy as np

from offnominal_agent.errors import UserError
from offnominal_detectors import registry
from offnominal_detectors.contract import Array, Floats, Options, Progress, State
from offnominal_training.calibration.contamination import outside

FOLDS = 4
LONGEST_BLOCK = 5000
"""Long history is dealt to the folds in blocks, so that each fold's model sees every season."""
MOST_FITTED = 50_000
MOST_COPIED_BYTES = 2**28
SCORED_BYTES = 2**24


class Fitter:
    """Fits and scores every detector on chosen inputs, and reports how far the whole job has come."""

    def __init__(
        self, detectors: Mapping[str, Options], X: Array, progress: Progress, times: Array | None, device: str
    ) -> None:
        self._times, self._device = times, device
        self._detectors = detectors
        self._X = X
        self._progress = progress
        self._done = 0.0
        self._each = 0.0

    def expect(self, rounds: int) -> None:
        """Spreads what is left of the progress bar over this many calls of `fit`."""
        self._each = (1 - self._done) / (rounds * len(self._detectors))

    def thinned(self, indices: Array) -> Array:
        """As many as are worth copying, at random: a fixed stride could lock on to a machine's cycle."""
        most = min(MOST_FITTED, max(1000, MOST_COPIED_BYTES // self._X[0].nbytes))
        if len(indices) <= most:
            return indices
        return np.sort(np.random.default_rng(0).choice(indices, most, replace=False))

    def fit(self, indices: Array) -> list[State]:
        if self._times is not None:
            indices = indices[np.argsort(self._times[indices], kind="stable")]
        chosen = self._X[indices]
        states = []
        for name, options in self._detectors.items():
            try:
                states.append(registry.find(name).fit(chosen, options, self._report))
            except ValueError as error:
                raise UserError(f"cannot fit {name}: {error}") from error
            self._done += self._each
        return states

    def score(self, states: list[State], indices: Array) -> Floats:
        """(detectors, inputs)."""
        size = max(1, SCORED_BYTES // self._X[0].nbytes)
        scores = np.empty((len(states), len(indices)))
        for row, name, state in zip(scores, self._detectors, states, strict=True):
            scorer = registry.find(name).load(state, self._device)
            for start in range(0, len(indices), size):
                row[start : start + size] = scorer.score(self._X[indices[start : start + size]])
            if not np.isfinite(row).all():
                raise UserError(
                    f"{name} gave scores that are not finite on normal history. Use another detector"
                )
        return scores

    def score_in_folds(self, indices: Array, gap: int) -> Floats:
        """Each input is scored by models that saw nothing within `gap` steps of its block."""
        self.expect(FOLDS + 1)
        blocks = FOLDS * -(-len(indices) // (FOLDS * LONGEST_BLOCK))
        bounds = [(block[0], block[-1]) for block in np.array_split(indices, blocks)]
        scores = np.empty((len(self._detectors), len(indices)))
        for fold in range(FOLDS):
            held = ~outside(indices, bounds[fold::FOLDS], 0)
            apart = outside(indices, bounds[fold::FOLDS], gap)
            states = self.fit(self.thinned(indices[apart]))
            scores[:, held] = self.score(states, indices[held])
        return scores

    def _report(self, share: float) -> None:
        self._progress(min(1.0, self._done + share * self._each))
