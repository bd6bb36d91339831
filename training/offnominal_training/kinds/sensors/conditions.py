"""Learns what a monitor's conditions explain of its other channels."""

import numpy as np
from msgspec.structs import replace

from offnominal_agent.core.conditions import ConditionModel, Curves
from offnominal_agent.core.model import Layout, ModeModel
from offnominal_agent.core.samples import HOUR
from offnominal_detectors.contract import Array, Floats

LONGEST_LAG = 12 * HOUR
LAGS_IN_A_HISTORY = 20
"""A lag is learned only from a history that is so many times as long."""
MARGIN = 0.1
"""Conditions count as known up to this share of their range beyond it."""
_KNOTS = np.arange(1, 8) / 8
_RIDGES = 10.0 ** np.arange(-7, 3)
_FOLDS = 4
_AT_ONCE = 20_000
_MOST_ROWS = 50_000


def lag_spans(steps: int, period: int) -> tuple[int, ...]:
    """Each is three times the last, which is close enough for their sum to follow any lag between."""
    longest = min(steps / LAGS_IN_A_HISTORY, LONGEST_LAG / period)
    return tuple(span for span in (3**power for power in range(9)) if span <= longest)


def fit_conditions(layout: Layout, values: Floats, rows: Array) -> ConditionModel:
    """From these rows of steps, which are in order of time."""
    watched, count = len(layout.watched), len(layout.conditions)
    conditions = values[rows, watched : watched + count]
    seen = np.stack([conditions.min(axis=0), conditions.max(axis=0)])
    centre, spread = conditions.mean(axis=0), conditions.std(axis=0)
    room = np.maximum(MARGIN * np.ptp(seen, axis=0), 1e-3 * np.abs(centre) + 1e-9)
    scale = np.maximum(spread, room)
    curves = Curves(centre, scale, np.quantile((conditions - centre) / scale, _KNOTS, axis=0), layout.lags)

    if layout.lags:
        rows = enough(rows, values[rows, -1] > 3 * layout.lags[-1])
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    columns = values[rows, watched:]
    terms = curves.terms(columns)
    weights = _ridge(terms, values[rows, :watched])
    some = columns[:: len(columns) // 200 + 1]
    nudges = np.eye(count, columns.shape[1]) * room[:, None]
    moves = [(curves.terms(some + nudge) - curves.terms(some)) @ weights for nudge in nudges]
    return ConditionModel(
        curves=curves,
        weights=weights,
        usual=terms.mean(axis=0) @ weights,
        seen=seen,
        trusted=np.stack([seen[0] - room, seen[1] + room]),
        slopes=np.sqrt(np.mean(np.square(moves), axis=1)) / room[:, None],
    )


def with_trusted(layout: Layout, modes: list[ModeModel]) -> Layout:
    ranges = np.array([each.conditions.trusted for each in modes if each.conditions])
    return (
        replace(layout, trusted=np.stack([ranges[:, 0].min(0), ranges[:, 1].max(0)]))
        if len(ranges)
        else layout
    )


def readings_of(layout: Layout, conditions: ConditionModel | None, values: Floats) -> Floats:
    """The watched channels, less the effect of any conditions."""
    watched = len(layout.watched)
    if conditions is None:
        return values
    readings = values[:, :watched].copy()
    for start in range(0, len(values), _AT_ONCE):
        readings[start : start + _AT_ONCE] -= conditions.effect(values[start : start + _AT_ONCE, watched:])
    return readings


def enough(rows: Array, preferred: Array) -> Array:
    """The preferred rows, unless that would leave fewer than half."""
    return rows[preferred] if 2 * preferred.sum() >= len(rows) else rows


def _ridge(terms: Floats, targets: Floats) -> Floats:
    """Each channel gets the penalty under which it is best predicted in stretches that were held out."""
    spread = np.maximum(terms.std(axis=0), 0.05)
    terms, targets = (terms - terms.mean(axis=0)) / spread, targets - targets.mean(axis=0)
    errors = np.zeros((len(_RIDGES), targets.shape[1]))
    for fold in range(_FOLDS):
        held = np.arange(len(terms)) * 2 * _FOLDS // len(terms) % _FOLDS == fold
        centre, level = terms[~held].mean(axis=0), targets[~held].mean(axis=0)
        for error, tried in zip(
            errors, _solutions(terms[~held] - centre, targets[~held] - level), strict=True
        ):
            error += ((targets[held] - level - (terms[held] - centre) @ tried) ** 2).sum(axis=0)
    best: Floats = _solutions(terms, targets)[errors.argmin(axis=0), :, np.arange(targets.shape[1])].T
    weights: Floats = best / spread[:, None]
    return weights


def _solutions(terms: Floats, targets: Floats) -> Floats:
    """(penalties, terms, channels)."""
    variances, axes = np.linalg.eigh(terms.T @ terms / len(terms))
    along = axes.T @ terms.T @ targets / len(terms)
    solutions: Floats = axes @ (along / (variances.clip(0) + _RIDGES[:, None])[:, :, None])
    return solutions
