"""The same problem as a plain QP on the whole kernel matrix: the reference for the fast solver."""

import numpy as np

from offnominal_detectors.contract import Floats
from offnominal_detectors.kernel.gram import Gram
from offnominal_detectors.kernel.problem import Group, Solution

_MOST_ROWS = 5000


def solve_by_cvxpy(gram: Gram, pull: Floats, groups: list[Group]) -> Solution:
    count = len(pull)
    if count > _MOST_ROWS:
        raise ValueError(f'solver="cvxpy" takes at most {_MOST_ROWS} rows, not {count}: use solver="smo"')
    try:
        import cvxpy
        from cvxpy.atoms.affine.wraps import psd_wrap
        from cvxpy.atoms.quad_form import quad_form
    except ImportError as error:
        raise ValueError('solver="cvxpy" needs cvxpy: pip install cvxpy') from error

    kernel = gram.among(np.arange(count))
    weights = cvxpy.Variable(count)
    shares = cvxpy.Variable((len(groups), count), nonneg=True)
    sums = shares.sum(axis=1) == np.array([group.total for group in groups])
    caps = shares <= np.array([[group.cap] for group in groups])
    cost = quad_form(weights, psd_wrap((kernel + kernel.T) / 2)) / 2 - pull @ weights
    problem = cvxpy.Problem(cvxpy.Minimize(cost), [weights == shares.sum(axis=0), sums, caps])
    problem.solve(solver=cvxpy.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    if weights.value is None:
        raise ValueError(f'cvxpy found the problem {problem.status}: use solver="smo"')

    # An interior-point method leaves a trace of weight on every row.
    found = np.array(weights.value, dtype=np.float64)
    found[found < 1e-9 / count] = 0
    steps = problem.solver_stats.num_iters or 0
    return Solution(found, kernel @ found - pull, -sums.dual_value, 1e-8 * gram.contrast, steps)
