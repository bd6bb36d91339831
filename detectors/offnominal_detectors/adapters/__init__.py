"""Detectors from River, scikit-learn and PyOD, named by the option `class`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from offnominal_detectors.adapters.refitting import Adapter, Library, Score
from offnominal_detectors.contract import Floats


class Estimators(Library):
    """Those of scikit-learn and PyOD that learn from a plain table and can score new rows."""

    classes = (
        "sklearn.ensemble.IsolationForest",
        "sklearn.covariance.EllipticEnvelope",
        "sklearn.decomposition.PCA",
        "sklearn.mixture.BayesianGaussianMixture",
        "sklearn.mixture.GaussianMixture",
        "sklearn.neighbors.KernelDensity",
        "sklearn.neighbors.LocalOutlierFactor",
        "sklearn.svm.OneClassSVM",
        "pyod.models.abod.ABOD",
        "pyod.models.cblof.CBLOF",
        "pyod.models.copod.COPOD",
        "pyod.models.ecod.ECOD",
        "pyod.models.gmm.GMM",
        "pyod.models.hbos.HBOS",
        "pyod.models.iforest.IForest",
        "pyod.models.inne.INNE",
        "pyod.models.kde.KDE",
        "pyod.models.knn.KNN",
        "pyod.models.kpca.KPCA",
        "pyod.models.loda.LODA",
        "pyod.models.lof.LOF",
        "pyod.models.mcd.MCD",
        "pyod.models.ocsvm.OCSVM",
        "pyod.models.pca.PCA",
        "pyod.models.sampling.Sampling",
    )
    presets = {"random_state": 0, "novelty": True}  # noqa: RUF012

    def train(self, model: Any, rows: Floats) -> Score:
        model.fit(rows)
        # The two libraries' signs are opposite.
        if type(model).__module__.startswith("pyod."):
            return lambda X: np.asarray(model.decision_function(X), dtype=np.float64)
        return lambda X: -np.asarray(model.score_samples(X), dtype=np.float64)


class RiverDetectors(Library):
    """They learn at fitting only."""

    classes = (
        "river.anomaly.HalfSpaceTrees",
        "river.anomaly.LocalOutlierFactor",
        "river.anomaly.LODA",
        "river.anomaly.OneClassSVM",
    )
    presets = {"seed": 0}  # noqa: RUF012

    def train(self, model: Any, rows: Floats) -> Score:
        for sample in _samples(rows):
            model.learn_one(sample)
        return lambda X: np.array([model.score_one(sample) for sample in _samples(X)], dtype=np.float64)


def _samples(rows: Floats) -> Iterator[dict[int, float]]:
    # Half-space trees split [0, 1]. Mapping ±6 standard deviations to it leaves them empty space to find.
    return (dict(enumerate(row.tolist())) for row in rows / 12 + 0.5)


RIVER_DETECTOR = Adapter(RiverDetectors())
ESTIMATOR_DETECTOR = Adapter(Estimators())
