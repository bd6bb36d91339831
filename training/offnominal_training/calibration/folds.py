"""Fits detectors on some of a history's inputs, and scores others, in bounded memory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from offnominal_agent.errors import UserError
from offnominal_detectors import registry
from offnominal_detectors.contract import (
    ALWAYS_FITTED,
    FOLDS,
    Array,
    Floats,
    FoldedFit,
    Options,
    Progress,
    Scorer,
    State,
)
from offnominal_training.calibration.contamination import outside

LONGEST_BLOCK = 5000
"""Long history is dealt to the folds in blocks, so that each fold's model sees every season."""
MOST_FITTED = 50_000
MOST_COPIED_BYTES = 2**28
SCORED_BYTES = 2**24


class FrameFolds(NamedTuple):
    folds: Array
    """For each frame."""
    faults: Array | None = None
    """Other frames, which people have labelled as faults."""


class Fitter:
    """Fits and scores every detector on chosen inputs, and reports how far the whole job has come."""

    def __init__(
        self,
        detectors: Mapping[str, Options],
        X: Array,
        progress: Progress,
        times: Array | None,
        device: str,
        offsets: tuple[Array, Array] | None = None,
    ) -> None:
        """`offsets` are indices of inputs, and for each the recent levels of its channels."""
        self._offsets = offsets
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
        return [self._fit_one(name, chosen) for name in self._detectors]

    def _fit_one(self, name: str, chosen: Array) -> State:
        with _fitting(name):
            state = registry.find(name).fit(chosen, self._detectors[name], self._report)
        self._done += self._each
        return state

    def fit_in_folds(self, indices: Array, frames: FrameFolds) -> list[FoldedFit]:
        """For each detector. One that cannot do this in a single pass is fitted once more for each fold."""
        chosen, folds = self._X if len(indices) == len(self._X) else self._X[indices], frames.folds[indices]
        share, fits = (1 - self._done) / len(self._detectors), []
        for name, options in self._detectors.items():
            self._each = share
            with _fitting(name):
                fit = registry.find(name).fit_in_folds(chosen, folds, frames.faults, options, self._report)
            if fit:
                self._done += share
            else:
                self._each, unseen = share / (FOLDS + 1), np.full(len(indices), np.nan)
                for fold in set(folds.tolist()) - {ALWAYS_FITTED}:
                    held = folds == fold
                    unseen[held] = self._score_one(name, self._fit_one(name, chosen[~held]), indices[held])
                fit = FoldedFit(self._fit_one(name, chosen), unseen)
            fits.append(fit)
        return fits

    def score(self, states: list[State], indices: Array) -> Floats:
        """(detectors, inputs)."""
        pairs = zip(self._detectors, states, strict=True)
        return np.stack([self._score_one(name, state, indices) for name, state in pairs])

    def _score_one(self, name: str, state: State, indices: Array) -> Floats:
        size, scores = max(1, SCORED_BYTES // self._X[0].nbytes), np.empty(len(indices))
        scorer = registry.find(name).load(state, self._device)
        for start in range(0, len(indices), size):
            scores[start : start + size] = scorer.score(self._X[indices[start : start + size]])
        if self._offsets:
            self._judge_again(scorer, indices, scores, size)
        if not np.isfinite(scores).all():
            raise UserError(f"{name} gave scores that are not finite on normal history. Use another detector")
        return scores

    def _judge_again(self, scorer: Scorer, indices: Array, scores: Floats, size: int) -> None:
        """Lowers the highest scores as the agent would, until the highest tenth have all had their turn."""
        assert self._offsets is not None
        (known, offsets), waiting = self._offsets, np.ones(len(scores), bool)
        while len(high := np.flatnonzero(waiting & (scores > np.quantile(scores, 0.9)))):
            waiting[high] = False
            for rows in np.array_split(high, len(high) // size + 1):
                moves = offsets[known.searchsorted(indices[rows])]
                moved = self._X[indices[rows]] - (moves[:, None] if self._X.ndim == 3 else moves)
                scores[rows] = np.minimum(scores[rows], scorer.score(moved))

    def score_far(self, states: list[State], indices: Array) -> Floats:
        """(detectors, 2): the scores of an input with every channel very high, and very low."""
        inputs = self._X[indices[:: len(indices) // 100 + 1]]
        reach = 100 * (inputs.std(axis=0) + 1e-3 * np.abs(inputs.mean(axis=0)))
        far = np.stack([inputs[0] + reach, inputs[0] - reach])
        pairs = zip(self._detectors, states, strict=True)
        return np.array([registry.find(name).load(state, self._device).score(far) for name, state in pairs])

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


@contextmanager
def _fitting(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UserError(f"cannot fit {name}: {error}") from error
