"""Like with like: finds live readings that are rounded more coarsely than those of the history."""

import numpy as np

from offnominal_agent.core.run_lengths import any_true, run_length
from offnominal_detectors.contract import Array, Floats

ROWS = 32
"""So many readings in a row must end in the same digit's place."""
_PLACES = 5
_COARSEST = 2.0
"""In standard deviations. A reading that rests on a round number must not pass for coarser than this."""


def places(history: Floats) -> Floats:
    """(2, channels): the place of each channel's last digit that matters, and the coarsest to allow for."""
    spread = np.nanstd(history, axis=0)
    coarsest = _COARSEST * spread
    finest = 10 ** (np.floor(np.log10(np.where(spread > 0, coarsest, 1))) - _PLACES + 1)
    for _ in range(_PLACES):
        finest = np.where(_are_multiples(history, 10 * finest).all(axis=0), 10 * finest, finest)
    return np.stack([finest, coarsest])


def rounding(places: Floats, values: Floats, at: Array) -> Floats | None:
    """(steps, channels): the place to which the readings are rounded, where it is coarser than history's."""
    first = max(int(at[0]) - ROWS + 1, 0)
    values, (place, coarsest) = values[first : at[-1] + 1], places
    found = None
    for _ in range(_PLACES):
        place = 10 * place
        holds = (run_length(_are_multiples(values, place), ROWS)[at - first] >= ROWS) & (place <= coarsest)
        if not any_true(holds):
            break
        found = np.where(holds, place, 0 if found is None else found)
    return found


def _are_multiples(values: Floats, place: Floats) -> Array:
    """A reading that was sent as a 32-bit float is off in its eighth digit. NaN passes."""
    counts = values / place
    return ~(np.abs(counts - counts.round()) > np.clip(2e-7 * np.abs(counts), 1e-6, 0.02))
