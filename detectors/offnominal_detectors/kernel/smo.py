"""Sequential minimal optimisation on a working set, compiled by numba."""

from collections.abc import Callable

import numba
import numpy as np

from offnominal_detectors.contract import Array, Floats


def _descend(kernel: Array, gradient: Floats, shares: Floats, caps: Floats, slack: float, most: int) -> int:
    """Moves weight between pairs of rows until no gap exceeds `slack`. Returns the steps taken.

    Changes `gradient` and `shares` in place. Pairs are picked by second-order gain (Fan, Chen and Lin 2005).
    """
    size = len(gradient)
    diagonal = np.diag(kernel).astype(np.float64)
    for step in range(most):
        widest, group, taker = slack, -1, -1
        for candidate in range(len(caps)):
            lowest, highest, lowest_at = np.inf, -np.inf, -1
            for row in range(size):
                if gradient[row] < lowest and shares[candidate, row] < caps[candidate]:
                    lowest, lowest_at = gradient[row], row
                if gradient[row] > highest and shares[candidate, row] > 0:
                    highest = gradient[row]
            if highest - lowest > widest:
                widest, group, taker = highest - lowest, candidate, lowest_at
        if group < 0:
            return step

        share, cap = shares[group], caps[group]
        best, giver, amount = 0.0, -1, 0.0
        for row in range(size):
            gap = gradient[row] - gradient[taker]
            # Duplicate rows have no curvature between them.
            curvature = max(diagonal[taker] + diagonal[row] - 2 * kernel[taker, row], 1e-12)
            if gap * abs(gap) * (share[row] > 0) > best * curvature:
                best, giver, amount = gap * gap / curvature, row, gap / curvature

        amount = min(amount, cap - share[taker], share[giver])
        crumb = cap * 1e-12
        share[taker] = cap if share[taker] + amount > cap - crumb else share[taker] + amount
        share[giver] = 0.0 if share[giver] - amount < crumb else share[giver] - amount
        for row in range(size):
            gradient[row] += amount * (np.float64(kernel[taker, row]) - kernel[giver, row])
    return most


descend: Callable[[Array, Floats, Floats, Floats, float, int], int]
try:
    descend = numba.njit(cache=True, nogil=True)(_descend)
except RuntimeError:
    # Neither the install nor the home folder is writable, as under a hardened service.
    descend = numba.njit(nogil=True)(_descend)
