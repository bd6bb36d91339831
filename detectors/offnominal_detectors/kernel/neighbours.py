"""What near neighbours tell a Gaussian model: its width, which rows to keep, and how new rows will score."""

import numpy as np

from offnominal_detectors.contract import Array, Floats
from offnominal_detectors.kernel.gram import as_left, as_right, blocks
from offnominal_detectors.kernel.scoring import log_sum_exp

MOST_ROWS = 4000
"""Under the automatic width most rows become support vectors, so this bounds fitting and scoring."""
_WIDTH_SHARE = 0.25


def fingerprints(X: Floats) -> Array:
    """A 64-bit hash of each row."""
    bits = (X + 0.0).view(np.uint64)  # Adding zero turns −0 into 0.
    factors = np.random.default_rng(0).integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1
    # A round number has only high bits, which multiplying would push out.
    hashes: Array = (bits ^ (bits >> 32)) @ factors
    return hashes


def automatic_width(rows: Floats) -> float:
    """A share of the upper quartile of the distance to the 10th neighbour, among distinct rows."""
    distinct = rows[np.sort(np.unique(fingerprints(rows), return_index=True)[1])]
    left = as_left(_shuffled(distinct)[:2000])
    rank = min(10, len(left) - 1)
    halves = np.partition(-left[:256] @ as_right(left), rank, axis=1)[:, rank]
    distance = np.sqrt(2 * np.quantile(halves, 0.75).clip(0))
    # Rows that differ only by rounding would otherwise give a width of 0.
    return float(max(_WIDTH_SHARE * distance, 1e-6 * np.median(np.abs(distinct).max(axis=1))))


def representatives(rows: Floats) -> Array:
    """Indices of a random sample, and of the rows farthest from it, so that rare states are kept."""
    order = _shuffled(np.arange(len(rows)))
    if len(rows) <= MOST_ROWS:
        return np.sort(order)
    sample, rest = np.split(order, [MOST_ROWS * 3 // 4])
    right = as_right(as_left(rows[sample]))
    nearness = [(as_left(rows[rest[part]]) @ right).max(axis=1) for part in blocks(len(rest), 128)]
    farthest = rest[np.argsort(np.concatenate(nearness))[: MOST_ROWS - len(sample)]]
    return np.sort(np.concatenate([sample, farthest]))


def left_out_scores(rows: Floats, support: Array, weights: Floats) -> Floats:
    """About what each support vector would score, had the model been fitted without it.

    Its nearest row would take over, and make up the share K² of its term: all of it for a duplicate.
    """
    right = as_right(as_left(rows))
    scores = np.empty(len(support))
    log_weights = np.log(weights)
    for part in blocks(len(support), 64):
        own = np.arange(len(support))[part]
        each = np.arange(len(own))
        exponents = np.minimum(as_left(rows[support[own]]) @ right, 0)
        exponents[each, support[own]] = -np.inf
        exponents[each, support[own]] = 2 * exponents.max(axis=1)
        scores[part] = -log_sum_exp(exponents.take(support, axis=1) + log_weights)
    return scores


def _shuffled(rows: Array) -> Array:
    return rows[np.random.default_rng(0).permutation(len(rows))]
