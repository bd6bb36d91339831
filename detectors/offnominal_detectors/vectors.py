"""Checks and scaling for feature vectors, shared by the kernel methods and the adapters."""

import numpy as np

from offnominal_detectors.contract import Array, Floats

FARTHEST = 1e15
"""Scaled values stop here, so that their squares stay finite even in float32."""


def checked(X: Array, features: int | None = None) -> Floats:
    """Raises ValueError for anything but a finite table, of this width if one is given."""
    rows = np.asarray(X, dtype=np.float64)
    if rows.ndim != 2:
        raise ValueError(f"expected a table with one vector a row, but the input has shape {rows.shape}")
    if features is not None and rows.shape[1] != features:
        raise ValueError(f"the model was fitted on {features} features, but the vectors have {rows.shape[1]}")
    if not np.isfinite(rows).all():
        row, feature = np.argwhere(~np.isfinite(rows))[0]
        raise ValueError(f"feature {feature} of row {row} is NaN or infinite: drop the row or fill it in")
    return rows


def _tamed(X: Floats) -> Floats:
    """Each feature sorted, with wild values pulled in: one would inflate its spread and blind it."""
    columns = X.T.clip(-1e150, 1e150, order="C")
    columns.sort(axis=1)
    trim = min(len(X) // 100 + 1, (len(X) - 1) // 2)
    low, high = columns[:, [trim]], columns[:, [-1 - trim]]
    margin = np.where(high > low, 3 * (high - low), np.inf)
    pulled: Floats = columns.clip(low - margin, high + margin, out=columns).T
    return pulled


def centre_and_spread(X: Floats) -> tuple[Floats, Floats]:
    """A feature that never moved gets a thousandth of its value: a real move stands out, rounding not."""
    X = _tamed(X)
    centre = X[0] + (X - X[0]).mean(axis=0)  # Exact for a constant feature.
    constant = np.ptp(X, axis=0) <= 1e-14 * np.abs(centre) + 1e-150
    size = np.where(np.abs(centre) > 1e-150, np.abs(centre), 1)
    return centre, np.where(constant, size / 1000, X.std(axis=0))


def standardised(X: Floats, centre: Floats, spread: Floats) -> Floats:
    with np.errstate(over="ignore"):
        rows = X - centre
        rows /= spread
    return rows.clip(-FARTHEST, FARTHEST, out=rows)
