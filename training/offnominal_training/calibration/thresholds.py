"""What held-out scores say about rare ones: the level that a given share, or rate of episodes, exceeds."""

import numpy as np

from offnominal_detectors.contract import Array, Floats

QUIET = 60
"""Normal steps that close an episode."""


def share_limit(scores: Floats, share: float) -> float:
    """The level that about this share of new normal scores will exceed."""
    if share * (len(scores) + 1) >= 1:
        # The k-th highest of n scores is exceeded by k/(n+1) of new ones, whatever their distribution.
        return float(np.quantile(scores, max(0.0, 1 - share), method="weibull"))
    return max(extrapolated(scores, share), float(scores.max()))


def episode_limit(unseen: Floats, seen: Floats, steps: Array, rate: float) -> float:
    """A level that normal scores will pass in at most `rate` episodes a step.

    `unseen` and `seen` score the same `steps`: by models not fitted on them, and by the final model.
    """
    allowed = rate * len(unseen)
    peaks = episode_peaks(unseen, steps)
    # A count of episodes is Poisson, so leave room for one standard deviation of it.
    shown = min(int(max(0.0, allowed - np.sqrt(allowed))), len(peaks) - 1)
    if shown >= 3:
        return float(peaks[shown])

    # The error of a fitted tail falls with the square root of the independent spans behind it.
    margin = 1 + 2 / np.sqrt(len(peaks))
    # Only the latest part shows what lies ahead: scores of a future, from a model of its past.
    # Earlier parts also count as strange whatever the final model has since learned, such as a warm-up.
    ahead = extrapolated(unseen[-len(unseen) // 4 :], rate, margin)
    # All of the history was given as normal, so the limit must also cover what only an earlier part held.
    behind = extrapolated(seen, rate, margin)
    # A tail that is heavier than the fitted one shows in its peaks, so go on from the highest too.
    further = extrapolated(seen, rate) - extrapolated(seen, (shown + 1) / len(seen))
    beyond = episode_peaks(seen, steps)[shown] + max(0.0, further)
    return float(max(ahead, behind, beyond))


def episode_peaks(scores: Floats, steps: Array) -> Floats:
    """The highest score in each span of QUIET steps, highest first. No span holds two episodes' starts."""
    starts = np.flatnonzero(np.diff(steps // QUIET, prepend=-1))
    return np.sort(np.maximum.reduceat(scores, starts))[::-1]


def extrapolated(scores: Floats, share: float, margin: float = 1.0) -> float:
    """Continues the upper tail as an exponential, which is unmoved by the scores' offset and scale."""
    count = max(1, min(int(len(scores) ** (2 / 3)), len(scores) - 1))
    tail = np.sort(scores)[-count - 1 :]
    mean_excess = (tail[1:] - tail[0]).mean()
    return float(tail[0] + margin * mean_excess * np.log(count / len(scores) / share))
