"""Kernel values among training rows, computed on demand and never all at once."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from offnominal_detectors.contract import Array, Floats

SINGLE_REACH = 128.0
"""The largest ‖x‖², in kernel widths, at which float32 keeps an exponent to about 1e-5."""
FLAT = 0.2
"""Below this mean ‖x‖² all kernel values are close to 1, and float32 would blur their differences."""
TILE = 2**17
"""Kernel values computed at a time: few enough to stay in a core's cache between GEMM and exp."""


def squared_norms(rows: Array) -> Floats:
    norms: Floats = np.einsum("ij,ij->i", rows, rows)
    return norms


def blocks(count: int, size: int) -> Iterator[slice]:
    return (slice(first, first + size) for first in range(0, count, size))


def as_left(rows: Floats) -> Floats:
    """Two more columns, so that `as_left(x) @ as_right(as_left(y))` is −‖x − y‖²/2 in one GEMM."""
    # Shaving the norms by more than rounding can add keeps two equal rows from seeming apart, however huge.
    halves = squared_norms(rows) * (0.5 - 1e-14)
    return np.column_stack([rows, -halves, np.ones(len(rows))])


def as_right(left: Array) -> Array:
    return np.vstack([left[:, :-2].T, left[:, -1], left[:, -2]])


class Gram(ABC):
    """The kernel matrix K of some rows."""

    diagonal: Floats
    contrast = 1.0
    """About how much kernel values differ, which tolerances follow."""
    evaluations = 0
    """Kernel values computed so far."""

    @abstractmethod
    def among(self, chosen: Array) -> Array:
        """K[chosen][:, chosen]."""

    @abstractmethod
    def times(self, chosen: Array, weights: Floats) -> Floats:
        """K[:, chosen] @ weights."""


class LinearGram(Gram):
    def __init__(self, rows: Floats) -> None:
        self._rows = rows
        self.diagonal = squared_norms(rows)

    def among(self, chosen: Array) -> Array:
        self.evaluations += len(chosen) ** 2
        block: Array = self._rows[chosen] @ self._rows[chosen].T
        return block

    def times(self, chosen: Array, weights: Floats) -> Floats:
        self.evaluations += len(self._rows)
        product: Floats = self._rows @ (weights @ self._rows[chosen])
        return product


class GaussianGram(Gram):
    """Takes centred rows, in kernel widths."""

    def __init__(self, rows: Floats, exact: bool) -> None:
        norms = squared_norms(rows)
        self.contrast = min(float(norms.mean()) / FLAT, 1.0)
        self._double = as_left(rows)
        self._single = self._double.astype(np.float32)
        # Rounding matters only between two far rows. On a small problem float32 saves nothing worth having.
        self._needs_double = (norms > SINGLE_REACH) | (exact or len(rows) <= 500 or self.contrast < 1)
        self.diagonal = np.ones(len(rows))

    def among(self, chosen: Array) -> Array:
        left = (self._double if self._needs_double[chosen].any() else self._single)[chosen]
        block = self._kernel(left, as_right(left))
        np.fill_diagonal(block, 1)
        return block

    def times(self, chosen: Array, weights: Floats) -> Floats:
        product = np.zeros(len(self.diagonal))
        double = self._needs_double[chosen]
        for left, share in ((self._double, double), (self._single, ~double)):
            columns, factors = chosen[share], weights[share].astype(left.dtype)
            for strip in blocks(len(columns), 512):
                right = as_right(left[columns[strip]])
                for rows in blocks(len(left), TILE // right.shape[1]):
                    product[rows] += self._kernel(left[rows], right) @ factors[strip]
        return product

    def _kernel(self, left: Array, right: Array) -> Array:
        block: Array = left @ right
        self.evaluations += block.size
        if block.dtype == np.float64:
            # Equal rows come out just above 0, and exp is slow where it underflows.
            np.clip(block, -700, 0, out=block)
        np.exp(block, out=block)
        return block
