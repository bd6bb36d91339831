"""The maximum-likelihood Dirichlet (Minka, "Estimating a Dirichlet distribution", 2000)."""

import numpy as np
from scipy.special import digamma, polygamma

from offnominal_detectors.contract import Array, Floats

_ITERATIONS = 200


def fit_dirichlet(mean_logs: Array) -> Floats:
    """The parameters α for each row of mean log-probabilities, by the fixed-point iteration."""
    alpha = np.ones(mean_logs.shape)
    for _ in range(_ITERATIONS):
        alpha = inverse_digamma(digamma(alpha.sum(-1, keepdims=True)) + mean_logs)
    return alpha


def inverse_digamma(y: Array) -> Floats:
    """Newton's method, from Minka's starting point."""
    x: Floats = np.where(y >= -2.22, np.exp(y) + 0.5, -1 / (np.minimum(y, -2.22) - digamma(1)))
    for _ in range(3):
        x = x - (digamma(x) - y) / polygamma(1, x)
    return x
