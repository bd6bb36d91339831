"""Orders a training set so that what a person has called normal is really learned.

Calibration holds out one stretch at a time, and takes a rare, odd one for a fault in the history.
A new operating state is just such a stretch, so it is dealt through the history as if it had often come.
"""

import numpy as np

from offnominal_detectors.contract import Array

TURNS = 8
"""More often than calibration takes for a habit, and twice in each of its folds."""
SHARE_EACH = 0.05
SHARE_IN_ALL = 0.25
"""Short episodes are repeated up to these shares of the history, or thinning could drop them."""


def interleave(history: Array, labelled_episodes: list[Array], window: int) -> Array:
    """All of the indices, with part of each lesson after each of TURNS parts of the history."""
    if not labelled_episodes:
        return history
    weight = len(history) * min(SHARE_EACH, SHARE_IN_ALL / len(labelled_episodes))
    turns = zip(
        np.array_split(history, TURNS),
        *(_portions(at, weight, window) for at in labelled_episodes),
        strict=True,
    )
    return np.concatenate([part for turn in turns for part in turn])


def _portions(labelled_episode: Array, weight: float, window: int) -> list[Array]:
    # The way into a state and the way out come once, and look like nothing else, so each turn has both.
    edge = window if window > 1 else 0
    if len(labelled_episode) < 2 * edge + TURNS:
        return [np.tile(labelled_episode, int(weight / len(labelled_episode) / TURNS) + 1)] * TURNS
    way_in, within, way_out = np.split(labelled_episode, [edge, len(labelled_episode) - edge])
    repeated = np.tile(within, int(weight / len(labelled_episode)) + 1)
    return [np.concatenate([way_in, part, way_out]) for part in np.array_split(repeated, TURNS)]
