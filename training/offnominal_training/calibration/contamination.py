"""Finds the few bad stretches in a history that was meant to be normal."""

import numpy as np

from offnominal_detectors.contract import Array, Floats

MOST_STRETCHES = 5
"""What happens more often than this is how the plant behaves, and the limits must allow for it."""
MOST_SHARE = 0.15


def bad_stretches(scores: Floats, steps: Array, reach: int, times: float = 4) -> list[tuple[int, int]]:
    """Inclusive ranges of `steps` whose scores stand so many `times` as high as the rest.

    `reach` joins neighbours.
    """
    median, upper = np.quantile(scores, [0.5, 1 - MOST_SHARE])
    if upper <= median:
        return []
    # Where an exponential tail through these two quantiles would end, in a history of this length.
    decay = (upper - median) / np.log(0.5 / MOST_SHARE)
    edge = decay * np.log(0.5 * len(scores))
    high = np.flatnonzero(scores > median + edge)
    if not len(high):
        return []
    starts = np.flatnonzero(np.diff(steps[high], prepend=-np.inf) > reach)
    ends = np.append(starts[1:], len(high)) - 1
    heights = np.maximum.reduceat(scores[high], starts) - median
    usual = np.sort(heights)[-MOST_STRETCHES - 1] if len(heights) > MOST_STRETCHES else edge
    bad = heights > times * usual
    return list(zip(steps[high[starts[bad]]].tolist(), steps[high[ends[bad]]].tolist(), strict=True))


def remoteness(readings: Array, steps: Array) -> Floats:
    """How far the remotest channel lies from its median, squared, at each of `steps`. It needs no model.

    A model that has learned from one bad stretch forgives the next, so this finds the gross ones first.
    """
    remotest = np.zeros(len(steps))
    for channel in readings.T:
        distance = np.abs(channel[steps] - np.median(channel[steps]))
        if usual := np.quantile(distance, 1 - MOST_SHARE):
            remotest = np.maximum(remotest, np.minimum(distance / usual, 1e9) ** 2)
    return remotest


def outside(steps: Array, stretches: list[tuple[int, int]], reach: int) -> Array:
    """Which of `steps` lie further than `reach` from every stretch."""
    clear = np.ones(len(steps), dtype=bool)
    for first, last in stretches:
        clear &= (steps < first - reach) | (steps > last + reach)
    return clear
