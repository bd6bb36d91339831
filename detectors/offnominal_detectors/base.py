"""scikit-learn's face on a detector, shared by the estimators."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin

from offnominal_detectors.contract import Array, Floats


class AnomalyEstimator(OutlierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Derives scikit-learn's methods, with its signs, from `anomaly_score` and `offset_`."""

    offset_: float
    """The boundary on `score_samples`: below it, `predict` gives -1."""

    @abstractmethod
    def anomaly_score(self, X: Any) -> Floats:
        """One score for each input. Higher is stranger."""

    def score_samples(self, X: Any) -> Floats:
        """Higher is more normal."""
        return -self.anomaly_score(X)

    def decision_function(self, X: Any) -> Floats:
        """Negative outside the boundary."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        """1 for normal and -1 for anomalous."""
        return np.where(self.decision_function(X) < 0, -1, 1)
