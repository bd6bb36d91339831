"""The map from a plant's units to the space that the kernel sees, chosen from normal rows alone."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from offnominal_detectors.contract import Floats
from offnominal_detectors.vectors import centre_and_spread, standardised, tamed

SCALES = ("whiten", "standard", None)
_RIDGE = 0.5
"""Added to each variance before whitening, so that directions that hold only noise are not blown up."""


@dataclass(frozen=True, slots=True)
class Scaling:
    centre: Floats
    spread: Floats
    axes: Floats
    """(axes, features): principal axes of the standardised rows. Empty unless whitening."""
    stretch: Floats
    """What is added along each axis, as a share of the row's extent along it."""

    def apply(self, X: Floats) -> Floats:
        rows = standardised(X, self.centre, self.spread)
        if len(self.axes):
            rows += (rows @ self.axes.T * self.stretch) @ self.axes
        return rows

    def in_units_of(self, unit: float) -> Self:
        return replace(self, spread=self.spread * unit)


def fit_scaling(X: Floats, scale: str | None, keep_origin: bool) -> Scaling:
    """Centres even where `scale` is None: distances stay the same, and large offsets cost no precision."""
    sample = tamed(X[:: 1 + len(X) // 2000] if scale is None else X)
    centre, spread = centre_and_spread(sample)
    axes, stretch = np.empty((0, X.shape[1])), np.empty(0)
    if scale is None:
        spread = np.ones_like(spread)
    if scale == "whiten":
        variances, axes = _principal_axes(standardised(sample, centre, spread))
        stretch = np.sqrt(_RIDGE / (variances + _RIDGE)) - 1
        spread = spread * np.sqrt(_RIDGE / (1 + _RIDGE))
    return Scaling(np.zeros_like(centre) if keep_origin else centre, spread, axes, stretch)


def _principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    count, features = rows.shape
    if count < features:
        _, singular, axes = np.linalg.svd(rows, full_matrices=False)
        return singular**2 / count, axes
    variances, columns = np.linalg.eigh(rows.T @ rows / count)
    return variances, np.ascontiguousarray(columns.T)
