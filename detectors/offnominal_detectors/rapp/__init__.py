"""RaPP: reconstruction along the projection pathway (Kim et al., ICLR 2020)."""

from offnominal_detectors.contract import Array, Detector, Options, Progress, Scorer, State, silent
from offnominal_detectors.options import read_options
from offnominal_detectors.rapp.scorer import RappScorer
from offnominal_detectors.rapp.settings import Settings

WINDOW_SECONDS = 3600
LEAST_WINDOW = 5
"""The shortest that has all of the views."""


class RappDetector(Detector):
    inputs = ("windows", "vectors")

    def window(self, options: Options, history: int) -> int:
        return read_options("rapp", Settings, options).window

    def window_at(self, options: Options, history: int, seconds: float) -> int:
        most = self.window(options, history)
        return most if "window" in options else min(max(round(WINDOW_SECONDS / seconds), LEAST_WINDOW), most)

    def fit(self, X: Array, options: Options, progress: Progress = silent) -> State:
        from offnominal_detectors.rapp.fitting import fit

        return fit(X, read_options("rapp", Settings, options), progress)

    def load(self, state: State, device: str = "auto") -> Scorer:
        return RappScorer(state)


DETECTOR = RappDetector()
