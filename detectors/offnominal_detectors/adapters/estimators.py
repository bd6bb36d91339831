"""The estimators of scikit-learn and PyOD that learn from a plain table and can score new rows."""

from typing import Any

import numpy as np

from offnominal_detectors.adapters.refitting import Library, Score
from offnominal_detectors.contract import Floats


class Estimators(Library):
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
