"""Ways to score what the classifier says of a frame's transforms.

Each has a `fit` from the logits of normal frames to its arrays, and a `score` written in operations that
NumPy and torch share. Logits are (frames, transform applied, transform named).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from offnominal_detectors.contract import Array
from offnominal_detectors.vision.engine import Tensor

_SHRINKAGE = 0.01
_JOINED_SHARES = np.array([2 / 3, 1 / 3])
# Keeps the covariance invertible when every normal frame is the same.
_LEAST_VARIANCE = 1e-4


@dataclass(frozen=True, slots=True)
class Scoring:
    fit: Callable[[Array], dict[str, Array]]
    score: Callable[[ModuleType, Tensor, Mapping[str, Tensor]], Tensor]


def log_softmax(xp: ModuleType, logits: Tensor) -> Tensor:
    shifted = logits - xp.amax(logits, 2)[..., None]
    return shifted - xp.log(xp.exp(shifted).sum(2))[..., None]


def _simple(xp: ModuleType, logits: Tensor, learnt: Mapping[str, Tensor]) -> Tensor:
    """The mean probability given to the transform that was applied, negated."""
    return -xp.exp(log_softmax(xp, logits).diagonal(0, 1, 2)).mean(1)


def _fit_dirichlet(logits: Array) -> dict[str, Array]:
    from offnominal_detectors.geotrans.dirichlet import fit_dirichlet

    return {"alpha": fit_dirichlet(log_softmax(np, logits).mean(0, dtype=np.float64))}


def _dirichlet(xp: ModuleType, logits: Tensor, learnt: Mapping[str, Tensor]) -> Tensor:
    """The paper's normality, negated and averaged over the transforms."""
    return -((learnt["alpha"] - 1) * log_softmax(xp, logits)).sum(2).mean(1)


def _fit_gaussian(logits: Array) -> dict[str, Array]:
    centre = logits.mean(0)
    deviations = (logits - centre).swapaxes(0, 1)
    covariance = (deviations.swapaxes(1, 2) @ deviations).astype(np.float64) / len(logits)
    variances, axes = np.linalg.eigh(covariance)
    # Few frames leave the smallest variances far too small.
    shrinkage = max(_SHRINKAGE, 10 / len(logits))
    variances += shrinkage * variances.mean(1, keepdims=True) + _LEAST_VARIANCE
    return {"centre": centre, "whitening": axes / np.sqrt(variances)[:, None]}


def _gaussian(xp: ModuleType, logits: Tensor, learnt: Mapping[str, Tensor]) -> Tensor:
    """The Mahalanobis distance. Unlike a Dirichlet, it knows which logits rise and fall together."""
    whitened = (logits - learnt["centre"]).swapaxes(0, 1) @ learnt["whitening"]
    return (whitened**2).mean((0, 2)) ** 0.5


def _fit_joined(logits: Array) -> dict[str, Array]:
    learnt = _fit_gaussian(logits) | _fit_dirichlet(logits)
    spreads = [
        np.ptp(np.quantile(score(np, logits, learnt), [0.1, 0.9])) for score in (_gaussian, _dirichlet)
    ]
    return learnt | {"weights": _JOINED_SHARES / np.maximum(spreads, _LEAST_VARIANCE)}


def _joined(xp: ModuleType, logits: Tensor, learnt: Mapping[str, Tensor]) -> Tensor:
    """The last two, each divided by its spread on normal frames."""
    weights = learnt["weights"]
    return weights[0] * _gaussian(xp, logits, learnt) + weights[1] * _dirichlet(xp, logits, learnt)


SCORINGS = {
    "gaussian": Scoring(_fit_gaussian, _gaussian),
    "dirichlet": Scoring(_fit_dirichlet, _dirichlet),
    "joined": Scoring(_fit_joined, _joined),
    "simple": Scoring(lambda logits: {}, _simple),
}
