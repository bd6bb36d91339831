"""The fast solver: SMO on a working set, and one GEMM a round to bring the other rows up to date."""

import math
import warnings

import numpy as np

from offnominal_detectors.contract import Array, Floats, Progress, silent
from offnominal_detectors.kernel.gram import Gram
from offnominal_detectors.kernel.problem import Group, Solution, filled
from offnominal_detectors.kernel.smo import descend

_FEWEST_FRESH = 192
_MOST_FRESH = 1024
_MOST_KEPT = 2048
_MOST_WHOLE = 4096
_STEPS_PER_ROW = 1000
"""Bounds the work on a problem too ill-conditioned for its tolerance."""
_NOISE = 1e-4
"""Rounding in float32 can hold the gap at up to this share of a weight, by passing it between duplicates."""
_PATIENCE = 8


def solve(gram: Gram, pull: Floats, groups: list[Group], tol: float, progress: Progress = silent) -> Solution:
    """`tol` is libsvm's: the widest gap in the gradient, with weights scaled to a cap of 1."""
    caps = np.array([group.cap for group in groups])
    slack = max(tol * caps.min() * gram.contrast, 1e-14)
    shares = _outermost_first(gram, pull, groups)
    support = np.flatnonzero(shares.any(axis=0))
    gradient = gram.times(support, shares[:, support].sum(axis=0)) - pull

    steps, work, stalled = 0, 0, 0
    gap = best_gap = first_gap = _widest_gap(gradient, shares, caps)
    while gap > slack and stalled < _PATIENCE:
        if work > _STEPS_PER_ROW * max(len(pull), 2000):
            warnings.warn(f"the solver stopped at tol={gap / caps.min():.2g}, short of {tol:g}", stacklevel=2)
            break
        chosen = _working_set(gradient, shares, caps)
        moved = np.ascontiguousarray(shares[:, chosen])
        # Polishing saves rounds, and pays as far as steps on the working set are cheap beside a round.
        target = max(slack / 2, gap * len(chosen) / len(pull) / 20 if len(chosen) < len(pull) else 0)
        taken = descend(gram.among(chosen), gradient[chosen], moved, caps, target, 100 * len(chosen))
        steps += taken
        work += taken + len(chosen)
        change = (moved - shares[:, chosen]).sum(axis=0)
        shares[:, chosen] = moved
        if change.any():
            gradient += gram.times(chosen[change != 0], change[change != 0])
        gap = _widest_gap(gradient, shares, caps)
        in_noise = best_gap < _NOISE * shares.max() * gram.contrast
        stalled = stalled + 1 if in_noise and gap > 0.9 * best_gap else 0
        best_gap = min(best_gap, gap)
        progress(math.log(first_gap / max(best_gap, slack)) / math.log(first_gap / slack))

    levels = np.array([_level(gradient, share, cap) for share, cap in zip(shares, caps, strict=True)])
    return Solution(shares.sum(axis=0), gradient, levels, max(gap, 0.0), steps)


def _outermost_first(gram: Gram, pull: Floats, groups: list[Group]) -> Floats:
    """Starts from the rows farthest from the mean of a sample, as most of them stay support vectors."""
    sample = np.random.default_rng(0).permutation(len(pull))[:64]
    nearness = gram.times(sample, np.full(len(sample), 1 / len(sample))) - pull
    shares = np.empty((len(groups), len(pull)))
    shares[:, np.argsort(nearness)] = filled(groups, len(pull))
    return shares


def _bounds(gradient: Floats, share: Floats, cap: float) -> tuple[float, float]:
    """The lowest gradient among rows that can take weight, and the highest among those that can give it."""
    return np.where(share < cap, gradient, np.inf).min(), np.where(share > 0, gradient, -np.inf).max()


def _widest_gap(gradient: Floats, shares: Floats, caps: Floats) -> float:
    bounds = (_bounds(gradient, share, cap) for share, cap in zip(shares, caps, strict=True))
    return float(max(highest - lowest for lowest, highest in bounds))


def _level(gradient: Floats, share: Floats, cap: float) -> float:
    on_boundary = (share > 0) & (share < cap)
    if on_boundary.any():
        return float(gradient[on_boundary].mean())
    lowest, highest = _bounds(gradient, share, cap)
    return float(highest if np.isinf(lowest) else (lowest + highest) / 2)


def _working_set(gradient: Floats, shares: Floats, caps: Floats) -> Array:
    """The rows on a boundary, which every move disturbs, and the worst violators on each side."""
    on_boundary = ((shares > 0) & (shares < caps[:, None])).any(axis=0)
    if len(gradient) <= min(_MOST_WHOLE, 6 * on_boundary.sum()):
        # Under a narrow kernel nearly every row ends up here, and each round would compute them all again.
        return np.arange(len(gradient))
    others = ~on_boundary if on_boundary.sum() <= _MOST_KEPT else np.ones_like(on_boundary)
    parts = [np.flatnonzero(~others)]
    fresh = min(max(_FEWEST_FRESH, len(gradient) // 50, 2 * int(on_boundary.sum())), _MOST_FRESH)
    count = fresh // (2 * len(caps))
    for share, cap in zip(shares, caps, strict=True):
        parts.append(_lowest(gradient, (share < cap) & others, count))
        parts.append(_lowest(-gradient, (share > 0) & others, count))
    return np.unique(np.concatenate(parts))


def _lowest(values: Floats, allowed: Array, count: int) -> Array:
    rows = np.flatnonzero(allowed)
    return rows if len(rows) <= count else rows[np.argpartition(values[rows], count)[:count]]
