"""scikit-learn's face on an image detector."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from offnominal_detectors.base import AnomalyEstimator
from offnominal_detectors.contract import Array, Detector, Floats, Scorer, State
from offnominal_detectors.vision.frames import to_fit


class ImageEstimator(AnomalyEstimator):
    """Takes uint8 frames of one size: (n, h, w) or (n, h, w, 3)."""

    _detector: ClassVar[Detector]
    contamination: float
    device: str

    def fit(self, X: Any, y: None = None) -> Self:
        """Learns from normal frames. The boundary comes from their scores when held out."""
        self.state_, unseen = self._fit(to_fit(X))
        self._loaded: dict[str, Scorer] = {}
        # With this rule the expected share of new frames above the boundary is the one asked for.
        self.offset_ = -float(np.quantile(unseen, 1 - self.contamination, method="weibull"))
        return self

    @abstractmethod
    def _fit(self, frames: Array) -> tuple[State, Floats]:
        """The model, and the scores of some frames when they were unseen."""

    def anomaly_score(self, X: Any) -> Floats:
        return self._scorer().score(X)

    def heat_map(self, X: Any) -> Array:
        """(n, h, w), not negative, and highest where a frame is strangest."""
        explanation = self._scorer().explain(X)
        assert explanation is not None
        return explanation.blame

    def _scorer(self) -> Scorer:
        check_is_fitted(self)
        if self.device not in self._loaded:
            self._loaded = {self.device: self._detector.load(self.state_, self.device)}
        return self._loaded[self.device]

    def __getstate__(self) -> dict[str, Any]:
        # A scorer belongs to one process and device, and is rebuilt from the state.
        return {**super().__getstate__(), "_loaded": {}}
