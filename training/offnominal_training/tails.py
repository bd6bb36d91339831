"""What held-out scores say about rare ones: the level that a given share, or rate of episodes, exceeds."""

import numpy as np

from offnominal_detectors.contract import Array, Floats

MARGIN = 1.0
QUIET = 60
"""Normal steps that close an episode."""


def share_limit(scores: Floats, share: float) -> float:
    """The level that about this share of new normal scores will exceed."""
    if share * (len(scores) + 1) >= 1:
        # The k-th highest of n scores is exceeded by k/(n+1) of new ones, whatever their distribution.
        return float(np.quantile(scores, max(0.0, 1 - share), method="weibull"))
    return max(extrapolated(scores, share), float(scores.max()))


def episode_limit(scores: Floats, seen: Floats, steps: Array, rate: float) -> float:
    """A level that normal scores will pass in at most `rate` episodes a step."""
    allowed = rate * len(scores)
    peaks = episode_peaks(scores, steps)
    # A count of episodes is Poisson, so leave room for one standard deviation of it.
    shown = min(int(max(0.0, allowed - np.sqrt(allowed))), len(peaks) - 1)
    if shown >= 3:
        return float(peaks[shown])
    return max(
        extrapolated(scores[-len(scores) // 4 :], rate, MARGIN), float(episode_peaks(seen, steps)[shown])
    )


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
