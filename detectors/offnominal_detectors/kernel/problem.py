"""The quadratic programme that the three methods share.

    min ½·βᵀKβ − pullᵀβ,   β = Σ shares[g],   0 ≤ shares[g] ≤ cap[g],   Σ shares[g] = total[g]

The totals add up to 1. Each group g stands for one boundary. A row lies outside it where the gradient
Kβ − pull is below the group's level, which is the multiplier of the group's sum.
"""

from dataclasses import dataclass

import numpy as np

from offnominal_detectors.contract import Floats


@dataclass(frozen=True, slots=True)
class Group:
    cap: float
    total: float


@dataclass(frozen=True, slots=True)
class Solution:
    weights: Floats
    """β."""
    gradient: Floats
    levels: Floats
    """One for each group."""
    slack: float
    """How far from its level the gradient of a row on a boundary may be."""
    steps: int


def filled(groups: list[Group], size: int) -> Floats:
    """Feasible shares that load the first rows as far as their caps allow."""
    ranks = np.arange(size)
    shares = np.array([np.clip(group.total - ranks * group.cap, 0, group.cap) for group in groups])
    # A total that is a whole number of caps must not leave a crumb of rounding, which would pin a level.
    for share, group in zip(shares, groups, strict=True):
        share[share < group.total * 1e-12] = 0
        share[share > group.cap - group.total * 1e-12] = group.cap
    return shares
