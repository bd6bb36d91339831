"""An example plug-in: how many standard deviations the worst channel is from its usual level."""

import numpy as np

from offnominal_detectors.contract import (
    Array,
    Detector,
    Explanation,
    Floats,
    Options,
    Progress,
    Scorer,
    State,
    silent,
)


def levels(X: Array) -> Floats:
    """Each channel's mean over its window, NaN for a dead sensor. A vector is its own level."""
    means: Floats = X.mean(axis=1) if X.ndim == 3 else X
    return means


class ZScore(Detector):
    inputs = ("windows", "vectors")

    def window(self, options: Options, history: int) -> int:
        if unknown := sorted(set(options) - {"steps"}):
            raise ValueError(f'zscore has no option "{unknown[0]}". Known: steps')
        steps = options.get("steps", 4)
        if not isinstance(steps, int) or steps < 1:
            raise ValueError(f"steps must be a whole number from 1 up, not {steps!r}")
        return steps

    def fit(self, X: Array, options: Options, progress: Progress = silent) -> State:
        self.window(options, len(X))  # Refuses bad options for vectors too.
        usual = levels(X)
        mean = usual.mean(axis=0)
        # The floor keeps a channel that never moved from dividing by zero.
        spread = np.maximum(usual.std(axis=0), 1e-6 * np.abs(mean) + 1e-12)
        return State(settings={}, arrays={"mean": mean, "spread": spread})

    def load(self, state: State, device: str = "auto") -> Scorer:
        return ZScorer(state.arrays["mean"], state.arrays["spread"])


class ZScorer(Scorer):
    def __init__(self, mean: Floats, spread: Floats) -> None:
        self._mean = mean
        self._spread = spread

    def score(self, X: Array) -> Floats:
        worst: Floats = self.explain(X).blame.max(axis=1)
        return worst

    def explain(self, X: Array) -> Explanation:
        deviations = np.abs(levels(X) - self._mean) / self._spread
        return Explanation(blame=np.nan_to_num(deviations), expected=np.tile(self._mean, (len(X), 1)))


DETECTOR = ZScore()
