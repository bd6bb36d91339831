"""Predicts each channel from the few other readings that tell most about it."""

import numpy as np

from offnominal_detectors.contract import Array, Floats

MOST_PREDICTORS = 12
PENALTY = 2.0
RIDGE = 1e-6
"""Keeps duplicated and constant channels solvable."""


def residual_weights(readings: Floats, channels: int) -> Floats:
    """(channels, columns): weights that turn a row of standardised readings into each target's residual.

    The targets are the last `channels` columns. Predictors are added greedily while they pay for themselves.
    Few predictors keep a wide, short history from being overfitted, and keep a fault in one channel,
    or its loss, from spreading to the rest.
    """
    count, columns = readings.shape
    gram = readings.T @ readings / count + RIDGE * np.eye(columns)
    weights = np.zeros((channels, columns))
    for row, target in zip(weights, range(columns - channels, columns), strict=True):
        chosen = _predictors(gram, target, count)
        row[chosen] = -np.linalg.solve(gram[np.ix_(chosen, chosen)], gram[chosen, target])
        row[target] = 1
    return weights


def _predictors(gram: Floats, target: int, count: int) -> Array:
    """Forward selection, as a Cholesky factorisation that pivots on the best predictor."""
    # The extended Bayesian information criterion: a predictor picked from many must explain more.
    least_share = -np.expm1(-PENALTY * np.log(len(gram) * count**0.5) / count)
    covariance = gram[target].copy()
    variance = gram.diagonal().copy()
    factors = np.zeros((MOST_PREDICTORS, len(gram)))
    chosen: list[int] = []
    for factor in factors:
        explained = covariance**2 / np.maximum(variance, RIDGE)
        explained[[target, *chosen]] = 0
        best = int(explained.argmax())
        if explained[best] <= least_share * covariance[target]:
            break
        factor[:] = (gram[best] - factors[:, best] @ factors) / np.sqrt(variance[best])
        covariance -= factor * factor[target]
        variance -= factor**2
        chosen.append(best)
    return np.array(chosen, dtype=int)
