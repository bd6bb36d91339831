"""RaPP as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from offnominal_detectors.base import AnomalyEstimator
from offnominal_detectors.contract import Floats
from offnominal_detectors.rapp import DETECTOR


@dataclass(eq=False, repr=False)
class RaPP(AnomalyEstimator):
    """Novelty detection with reconstruction along the projection pathway (Kim et al., ICLR 2020).

    X is (n, features) for independent rows, or (n, steps, channels) for windows in time order.
    `scoring` is the paper's "reconstruction", "sap" or "nap", or "blend": NAP with linear evidence.
    `autoencoder` is "plain", "variational" or "adversarial". `predict` gives -1 to the `contamination`
    share of the training inputs, and so to somewhat more of new ones.

    >>> normal = np.random.default_rng(0).normal(size=(300, 4))
    >>> RaPP().fit(normal).predict([[0, 0, 0, 0], [0, 9, 0, 0]]).tolist()
    [1, -1]
    """

    autoencoder: str = "plain"
    scoring: str = "blend"
    width: int | None = None
    depth: int = 2
    steps: int | None = None
    contamination: float = 0.01
    random_state: int | None = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X, dtype=np.float64, allow_nd=True, ensure_min_samples=2)
        options = {name: value for name, value in self.get_params().items() if value is not None}
        contamination = options.pop("contamination")
        if not 0 < contamination <= 0.5:
            raise ValueError(f"contamination is {contamination!r}. Use a share above 0 and at most 0.5")
        options["seed"] = options.pop("random_state", int(np.random.default_rng().integers(2**32)))
        self.state_ = DETECTOR.fit(X, options)
        self.offset_ = -float(np.quantile(DETECTOR.load(self.state_).score(X), 1 - contamination))
        return self

    def anomaly_score(self, X: Any) -> Floats:
        """In windows, NaN marks a dead sensor."""
        check_is_fitted(self)
        finite = "allow-nan" if self.state_.settings["steps"] > 1 else True
        X = validate_data(self, X, dtype=np.float64, allow_nd=True, ensure_all_finite=finite, reset=False)
        return DETECTOR.load(self.state_).score(X)
