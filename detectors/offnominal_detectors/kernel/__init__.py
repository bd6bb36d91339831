"""The one-class SVM, SVDD and DSHDD as monitors' detectors. Only fitting needs more than NumPy."""

from offnominal_detectors.contract import Array, Detector, Options, Progress, Scorer, State, silent
from offnominal_detectors.kernel import scoring
from offnominal_detectors.options import read_options


class KernelDetector(Detector):
    """Its options are the parameters of the estimator that it is named after."""

    inputs = ("vectors",)

    def __init__(self, estimator: str) -> None:
        self._estimator = estimator

    def fit(self, X: Array, options: Options, progress: Progress = silent) -> State:
        from offnominal_detectors.kernel import estimator

        # TOML has no None.
        given = {name: None if value == "none" else value for name, value in options.items()}
        state: State = (
            read_options(self._estimator, getattr(estimator, self._estimator), given)
            .fit(X, progress=progress)
            .state_
        )
        return state

    def load(self, state: State, device: str = "auto") -> Scorer:
        return scoring.load(state)


OCSVM_DETECTOR = KernelDetector("OneClassSVM")
SVDD_DETECTOR = KernelDetector("SVDD")
DSHDD_DETECTOR = KernelDetector("DSHDD")
