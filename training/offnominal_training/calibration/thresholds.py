"""What held-out scores say about rare ones: the level that a given share, or rate of episodes, exceeds."""

import numpy as np

from offnominal_detectors.contract import Array, Floats

QUIET = 60
"""Normal steps that close an episode."""
MARGIN = 1.25
EACH_TENFOLD = 0.5
MOST_TIMES_ORDINARY = 4.0
"""For one false alarm a week."""
REVIEW_BAND = 0.5, 0.7
"""Shares of the way from the typical score to the alarm limit."""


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


def daily_limit(unseen: Floats, seen: Floats, steps_a_day: float, rate: float) -> float:
    """The alarm limit of a series that adapts, from the peaks of a history that covers days.

    It is the peak that the history passes as often as the budget allows. Such a history often holds real
    incidents, so the limit may not stand far above the peak of an ordinary day, whatever those reached.
    """
    typical, allowed = np.median(unseen), rate * len(seen)
    peaks = np.sort(_peaks(seen - typical, steps_a_day / 4))[::-1]
    ordinary, ordinary_unseen = (np.median(_peaks(each - typical, steps_a_day)) for each in (seen, unseen))
    days_apart = 1 / (rate * steps_a_day)
    # Each tenfold in the time between peaks adds about as much again, even beyond the history's length.
    shown = peaks[min(int(allowed), len(peaks) - 1)] * (1 + max(-np.log10(allowed), 0) * EACH_TENFOLD)
    most = MOST_TIMES_ORDINARY * max(ordinary, ordinary_unseen / 2) * np.sqrt(days_apart / 7)
    # A detector that knows its own history by heart shows its peaks only where it was held out.
    least = ordinary_unseen * (days_apart / 7) ** 0.2
    return float(typical + MARGIN * max(min(shown, most), least))


def banded(review: float, alarm: float, typical: float) -> float:
    """The review limit, moved into REVIEW_BAND. An alarm ends only below it, so a low one would linger."""
    low, high = (typical + share * (alarm - typical) for share in REVIEW_BAND)
    return min(max(review, low), high)


def _peaks(scores: Floats, steps: float) -> Floats:
    """The highest of each span of so many steps."""
    peaks: Floats = np.maximum.reduceat(scores, np.arange(0, len(scores), max(round(steps), 1)))
    return peaks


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
