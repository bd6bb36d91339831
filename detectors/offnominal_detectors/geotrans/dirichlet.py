"""The maximum-likelihood Dirichlet (Minka, "Estimating a Dirichlet distribution", 2000)."""

import numpy as np
from scipy.special import digamma, polygamma

from offnominal_detectors.contract import Array, Floats

_TOTALS = 1e-6, 1e7
"""The bounds of Σα. Frames that are all the same would take it to infinity."""
_HALVINGS = 40


def fit_dirichlet(mean_logs: Array) -> Floats:
    """The parameters α for each row of mean log-probabilities.

    Minka's fixed point gives α from Σα, but needs about Σα steps to settle. So bisection finds that sum.
    """
    low, high = (np.full((*mean_logs.shape[:-1], 1), bound) for bound in _TOTALS)
    for _ in range(_HALVINGS):
        total = np.sqrt(low * high)
        alpha = inverse_digamma(digamma(total) + mean_logs)
        is_low = alpha.sum(-1, keepdims=True) > total
        low, high = np.where(is_low, total, low), np.where(is_low, high, total)
    return alpha


def inverse_digamma(y: Array) -> Floats:
    """Newton's method, from Minka's starting point."""
    x: Floats = np.where(y >= -2.22, np.exp(y) + 0.5, -1 / (np.minimum(y, -2.22) - digamma(1)))
    for _ in range(5):
        x = x - (digamma(x) - y) / polygamma(1, x)
    return x
