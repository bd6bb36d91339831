"""Scores vectors against a fitted kernel model, with NumPy alone."""

from abc import abstractmethod

import numpy as np

from offnominal_detectors.contract import Array, Floats, Scorer, State
from offnominal_detectors.kernel.gram import (
    FLAT,
    SINGLE_REACH,
    TILE,
    as_left,
    as_right,
    blocks,
    squared_norms,
)
from offnominal_detectors.vectors import checked, standardised

_ROW_MULTIPLE = 12
"""BLAS adds up a lone or left-over row in another order, which would show in float32."""


def load(state: State) -> Scorer:
    shape = state.settings["shape"]
    if shape == "gaussian":
        return GaussianScorer(state)
    return SphereScorer(state) if shape == "sphere" else PlaneScorer(state)


def log_sum_exp(exponents: Floats) -> Floats:
    """Along each row. Overwrites its input."""
    top = exponents.max(axis=1)
    exponents -= top[:, None]
    np.maximum(exponents, -60, out=exponents)
    logs: Floats = top + np.log(np.exp(exponents, out=exponents).sum(axis=1))
    return logs


class _KernelScorer(Scorer):
    def __init__(self, state: State) -> None:
        arrays = state.arrays
        self._centre, self._spread = arrays["centre"], arrays["spread"]
        self._support, self._weights = arrays["support"], arrays["weights"]
        count, features = self._support.shape
        self._block = _ROW_MULTIPLE * max(TILE // max(count, 4 * features) // _ROW_MULTIPLE, 10)

    def score(self, X: Array) -> Floats:
        X = checked(X, self._support.shape[1])
        scores = np.empty(len(X))
        for rows in blocks(len(X), self._block):
            scores[rows] = self._score_scaled(standardised(X[rows], self._centre, self._spread))
        return scores

    @abstractmethod
    def _score_scaled(self, rows: Floats) -> Floats: ...


class PlaneScorer(_KernelScorer):
    """The linear one-class SVM: −w·x."""

    def _score_scaled(self, rows: Floats) -> Floats:
        scores: Floats = -(rows @ self._support[0])
        return scores


class SphereScorer(_KernelScorer):
    """Linear SVDD and DSHDD: the squared distance from the centre."""

    def _score_scaled(self, rows: Floats) -> Floats:
        return squared_norms(rows - self._support[0])


class GaussianScorer(_KernelScorer):
    """−log Σ βᵢK(x, xᵢ): it rises with the distance from the centre, and unlike that never levels off."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        # On a tiny model float32 saves nothing worth having.
        self._all_double = len(self._weights) <= 40 or squared_norms(self._support).mean() < 2 * FLAT
        self._log_weights = np.log(self._weights)
        self._double = as_right(as_left(self._support))
        weighted = self._double.copy()
        weighted[-1] += self._log_weights
        self._strips = [weighted[:, strip].astype(np.float32) for strip in blocks(len(self._weights), 1024)]

    def _score_scaled(self, rows: Floats) -> Floats:
        if self._all_double:
            return self._score_in_double(rows)
        norms = squared_norms(rows)
        near = norms <= SINGLE_REACH
        if not near.any():
            return self._score_in_double(rows)
        sums = self._sums_in_single(rows, norms)
        # Each row picks its own precision, so that no score depends on the rest of the batch.
        redo = ~near | (sums < 1e-30)
        scores: Floats = -np.log(np.where(redo, 1, sums))
        if redo.any():
            scores[redo] = self._score_in_double(rows[redo])
        return scores

    def _sums_in_single(self, rows: Floats, norms: Floats) -> Floats:
        count, features = rows.shape
        left = np.zeros((count + -count % _ROW_MULTIPLE, features + 2), np.float32)
        left[:count, :-2] = rows
        left[:count, -2] = -norms / 2
        left[:count, -1] = 1
        sums = np.zeros(count)
        with np.errstate(over="ignore"):
            for strip in self._strips:
                block = (left @ strip)[:count]
                sums += np.einsum("ij->i", np.exp(block, out=block))
        return sums

    def _score_in_double(self, rows: Floats) -> Floats:
        exponents = as_left(rows) @ self._double
        np.minimum(exponents, 0, out=exponents)
        exponents += self._log_weights
        return -log_sum_exp(exponents)
