"""Departures that are no fault. Such a channel is left out of the step, which is then scored again."""

import numpy as np

from offnominal_agent.core.step_scorer import StepScorer
from offnominal_detectors.contract import Array, Floats

_ROUNDS = 4
"""Leaving some channels out may bring others to the fore."""


def excuse(scorer: StepScorer, flagged: Array) -> Array:
    """Returns the steps that are still flagged."""
    loaded = scorer.loaded
    if not len(flagged) or not (loaded.one_sided.any() or loaded.model.layout.lags):
        return flagged
    harmless = np.zeros((len(scorer.buffer), loaded.watched), bool)
    for mode, rows in scorer.by_mode(flagged):
        harmless[flagged[rows]] = _harmless(scorer, mode, flagged[rows])
    at = flagged
    for _ in range(_ROUNDS):
        if not len(at := at[harmless[at].any(axis=1)]):
            break
        shares = scorer.explain(at)[0]
        excused = harmless[at] & (4 * shares >= shares.max(axis=1, keepdims=True)) & (shares > 0)
        at, excused = at[excused.any(axis=1)], excused[excused.any(axis=1)]
        at = scorer.retry(at, np.where(excused, np.nan, scorer.offsets(at))) if len(at) else at
    return scorer.flagged(flagged)


def _harmless(scorer: StepScorer, mode: float, at: Array) -> Array:
    """(steps, channels): on the side that is no alarm, or within the doubt of lags just begun."""
    loaded = scorer.loaded
    relations, harmless = loaded.relations[mode], np.zeros((len(at), loaded.watched), bool)
    doubt = None
    if loaded.model.layout.lags:
        doubt = loaded.conditions[mode].doubt((scorer.buffer.values[at, -1] - loaded.model.window).clip(0))
    if doubt is None and not loaded.one_sided.any():
        return harmless
    rows = scorer.windows_of(scorer.readings, at) - np.nan_to_num(scorer.offsets(at))[:, None]
    if doubt is not None:
        is_within = np.abs(rows - relations.mean).max(axis=1) < doubt + 3 * relations.scale
        harmless |= is_within & (doubt > relations.scale / 4)
    if loaded.one_sided.any():
        harmless |= _largest(relations.residuals(rows)) * loaded.one_sided < 0
    return harmless


def _largest(departures: Floats) -> Floats:
    """In each window, with its sign. The latest counts double, so that a past dip excuses no present rise."""
    weighted = np.concatenate([departures, 2 * departures[:, -1:]], axis=1)
    highest, lowest = weighted.max(axis=1), weighted.min(axis=1)
    largest: Floats = np.where(highest > -lowest, highest, lowest)
    return largest
