"""From normal rows to a fitted kernel model and its boundaries."""

from dataclasses import dataclass

import numpy as np

from offnominal_detectors.contract import Array, Floats, Progress, State
from offnominal_detectors.kernel import neighbours, scoring
from offnominal_detectors.kernel.gram import GaussianGram, Gram, LinearGram, squared_norms
from offnominal_detectors.kernel.problem import Group, Solution
from offnominal_detectors.kernel.reference import solve_by_cvxpy
from offnominal_detectors.kernel.solver import solve
from offnominal_detectors.vectors import centre_and_spread, standardised

_ROUNDING = 1e-6
"""Each limit moves out by this share, so that a row on a boundary is inside it however it is batched."""


@dataclass(frozen=True, slots=True)
class Recipe:
    shape: str
    """Either "gaussian", or with the linear kernel "sphere" or "plane"."""
    groups: list[Group]
    sigma: float | None
    scale: str | None
    solver: str
    tol: float
    calibrate: bool
    """Whether to set the boundaries on left-out scores, in place of the programme's own."""


@dataclass(frozen=True, slots=True)
class Fit:
    state: State
    unit: float
    """The length that the kernel sees as 1. For the Gaussian kernel it is σ."""
    support: Array
    weights: Floats
    norm: float
    """βᵀKβ, the squared length of the centre."""
    mean_diagonal: float
    """Σ βᵢKᵢᵢ."""
    levels: Floats
    """The boundaries on the score, innermost first."""
    limits: Floats
    """The same, moved out by the solver's tolerance and by rounding."""
    left_out: Floats | None
    """If calibrated, the score of each support vector without its own term."""
    steps: int
    evaluations: int


def fit(X: Floats, recipe: Recipe, progress: Progress) -> Fit:
    centre, spread = _scaling(X, recipe)
    unit = _unit(X, centre, spread, recipe)
    spread = spread * unit
    rows = standardised(X, centre, spread)

    gaussian = recipe.shape == "gaussian"
    kept = np.arange(len(X))
    if gaussian and recipe.sigma is None:
        kept = neighbours.representatives(rows)
        rows = rows[kept]
    gram = GaussianGram(rows, exact=recipe.solver == "cvxpy") if gaussian else LinearGram(rows)
    solution, norm = _solve(gram, recipe, len(X), progress)
    support = np.flatnonzero(solution.weights)
    weights = solution.weights[support]

    if gaussian:
        model = {"support": rows[support], "weights": weights}
    else:
        model = {"support": (weights @ rows[support])[None], "weights": np.ones(1)}
    state = State({"shape": recipe.shape}, {"centre": centre, "spread": spread, **model})
    scorer = scoring.load(state)

    left_out = None
    if gaussian and recipe.calibrate:
        left_out = neighbours.left_out_scores(rows, support, weights)
        others = scorer.score(np.delete(X, kept[support], axis=0))
        levels = limits = _levels_by_rate(np.concatenate([left_out, others]), recipe.groups)
    else:
        levels = _levels_of_programme(solution, recipe.shape, norm)
        on_boundary = np.abs(solution.gradient - solution.levels[:, None]) <= solution.slack
        limits = np.maximum(levels, [scorer.score(X[on]).max(initial=-np.inf) for on in on_boundary])
    progress(1.0)
    return Fit(
        state=state,
        unit=unit,
        support=kept[support],
        weights=weights,
        norm=norm,
        mean_diagonal=float(weights @ gram.diagonal[support]),
        levels=np.maximum.accumulate(levels),
        limits=np.maximum.accumulate(limits + _ROUNDING * np.maximum(np.abs(limits), gram.contrast)),
        left_out=left_out,
        steps=solution.steps,
        evaluations=gram.evaluations,
    )


def _scaling(X: Floats, recipe: Recipe) -> tuple[Floats, Floats]:
    if recipe.scale is None:
        # Centring changes no distance, and keeps a large offset from using up the precision.
        centre, spread = np.median(X[:: 1 + len(X) // 100], axis=0), np.ones(X.shape[1])
    else:
        centre, spread = centre_and_spread(X)
    return np.zeros_like(centre) if recipe.shape == "plane" else centre, spread


def _unit(X: Floats, centre: Floats, spread: Floats, recipe: Recipe) -> float:
    if recipe.shape == "gaussian" and recipe.sigma is not None:
        return recipe.sigma
    rows = standardised(X, centre, spread)
    if np.ptp(rows, axis=0).max() <= (0 if recipe.scale is None else 1e-9):
        raise ValueError("the training rows differ only by rounding: fit on history in which they vary")
    if recipe.shape == "gaussian":
        return neighbours.automatic_width(rows)
    norms = squared_norms(rows)
    return float(np.sqrt(np.median(norms[norms > 0])))


def _solve(gram: Gram, recipe: Recipe, count: int, progress: Progress) -> tuple[Solution, float]:
    """The solution and its βᵀKβ. The rows of `gram` stand for `count` training rows."""
    size = len(gram.diagonal)
    groups = [Group(group.cap * count / size, group.total) for group in recipe.groups]
    # The Gaussian kernel's diagonal is constant, so there the sphere and the plane are one problem.
    pull = gram.diagonal / 2 if recipe.shape == "sphere" else np.zeros(size)
    if recipe.solver == "cvxpy":
        solution = solve_by_cvxpy(gram, pull, groups)
    else:
        solution = solve(gram, pull, groups, recipe.tol, progress)
    return solution, float(solution.weights @ (solution.gradient + pull))


def _levels_by_rate(scores: Floats, groups: list[Group]) -> Floats:
    """Leaves as many rows outside each boundary as the programme's caps allow there."""
    outside = [min(int(group.total / group.cap + 1e-9), len(scores) - 1) for group in groups]
    return np.sort(scores)[::-1][outside]


def _levels_of_programme(solution: Solution, shape: str, norm: float) -> Floats:
    if shape == "gaussian":
        return -np.log(solution.levels)
    if shape == "sphere":
        return norm - 2 * solution.levels
    if norm <= max(10 * solution.slack, 1e-9):
        raise ValueError(
            "the linear one-class SVM parts the rows from the origin, but these surround it: "
            'use kernel="gaussian", or SVDD'
        )
    return -solution.levels
