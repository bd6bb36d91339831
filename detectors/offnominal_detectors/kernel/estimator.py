"""The one-class SVM, SVDD and DSHDD as scikit-learn estimators."""

import sys
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from msgspec import Meta
from sklearn.utils.validation import check_is_fitted, validate_data

from offnominal_detectors.base import AnomalyEstimator
from offnominal_detectors.contract import Array, Floats, Progress, silent
from offnominal_detectors.kernel import fitting, groups, scoring
from offnominal_detectors.kernel.neighbours import fingerprints
from offnominal_detectors.kernel.problem import Group
from offnominal_detectors.options import read_options
from offnominal_detectors.vectors import checked

_Positive = Annotated[float, Meta(gt=0, le=sys.float_info.max)]
_Share = Annotated[float, Meta(gt=0, le=1)]


@dataclass(kw_only=True, eq=False, repr=False)
class _KernelEstimator(AnomalyEstimator):
    """What the three share. docs/detectors.md describes the parameters and attributes."""

    kernel: Literal["gaussian", "linear"] = "gaussian"
    sigma: _Positive | None = None
    scale: Literal["standard", None] = "standard"
    solver: Literal["smo", "cvxpy"] = "smo"
    tol: Annotated[float, Meta(gt=0, lt=1)] = 1e-5
    _linear_shape = "sphere"

    @abstractmethod
    def _groups(self, count: int) -> list[Group]: ...

    @abstractmethod
    def _describe(self, fit: fitting.Fit, count: int) -> None:
        """Sets the attributes that are the method's own."""

    def _calibrates(self) -> bool:
        # The automatic width is so narrow that the programme's own boundary runs through most rows.
        return self.sigma is None

    def fit(self, X: Any, y: Any = None, progress: Progress = silent) -> Self:
        """Learns from normal rows. `y` is ignored."""
        X = checked(validate_data(self, X, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=2))
        if (X[0] == X).all():
            raise ValueError(f"all {len(X)} training rows are the same: fit on history in which they vary")
        fit = self._fit = fitting.fit(X, self._recipe(len(X)), progress)
        self._scorer = scoring.load(fit.state)
        self._support_prints = None if fit.left_out is None else fingerprints(X[fit.support])
        self.state_ = fit.state
        self.sigma_ = fit.unit if self.kernel == "gaussian" else None
        self.support_ = fit.support
        self.n_iter_ = max(fit.steps, 1)
        self.n_kernel_evaluations_ = fit.evaluations
        self.offset_ = -float(fit.limits[-1])
        self._describe(fit, len(X))
        return self

    def anomaly_score(self, X: Any) -> Floats:
        """One score for each row. Higher is stranger."""
        check_is_fitted(self, "state_")
        X = validate_data(self, X, dtype=np.float64, ensure_all_finite=False, reset=False)
        scores = self._scorer.score(X)
        if self._support_prints is not None and self._fit.left_out is not None:
            # A training row does not vouch for itself, so that it is judged as a new row would be.
            order = np.argsort(self._support_prints)
            prints = fingerprints(X)
            match = order[np.searchsorted(self._support_prints, prints, sorter=order) % len(order)]
            scores = np.where(self._support_prints[match] == prints, self._fit.left_out[match], scores)
        return scores

    def _recipe(self, count: int) -> fitting.Recipe:
        read_options(type(self).__name__, type(self), self.get_params())
        return fitting.Recipe(
            shape="gaussian" if self.kernel == "gaussian" else self._linear_shape,
            groups=self._groups(count),
            sigma=self.sigma and float(self.sigma),
            scale=self.scale,
            solver=self.solver,
            tol=float(self.tol),
            calibrate=self._calibrates(),
        )

    def _kernel_unit(self, fit: fitting.Fit) -> float:
        """What turns the solver's kernel values into the user's."""
        return 1.0 if self.kernel == "gaussian" else fit.unit**2

    def _radii(self, fit: fitting.Fit) -> Floats:
        squared = 1 + fit.norm - 2 * np.exp(-fit.levels) if self.kernel == "gaussian" else fit.levels
        radii: Floats = np.sqrt(squared.clip(0) * self._kernel_unit(fit))
        return radii


@dataclass(kw_only=True, eq=False, repr=False)
class OneClassSVM(_KernelEstimator):
    """The one-class SVM (Schölkopf et al. 2001). About the share `nu` of normal rows falls outside it.

    Given `sigma` and `scale=None`, its scores are libsvm's for gamma = 1/(2σ²).

    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> OneClassSVM(nu=0.05).fit(X).predict([[0, 0, 0], [9, 0, 0]]).tolist()
    [1, -1]
    """

    nu: _Share = 0.05
    _linear_shape = "plane"

    def anomaly_score(self, X: Any) -> Floats:
        return self._as_libsvm(super().anomaly_score(X))

    def _groups(self, count: int) -> list[Group]:
        return groups.one_boundary(count, self.nu)

    def _describe(self, fit: fitting.Fit, count: int) -> None:
        self.alpha_ = fit.weights
        self.objective_ = fit.norm / 2 * self._kernel_unit(fit)
        self._libsvm_unit = self.nu * count * self._kernel_unit(fit)
        self.offset_ = -float(self._as_libsvm(fit.limits)[0])

    def _as_libsvm(self, scores: Floats) -> Floats:
        if self._fit.left_out is not None:
            return scores
        if self.kernel == "linear":
            return scores * self._libsvm_unit
        # Where libsvm's sum is as good as 0 and far rows tie, this goes on along its tangent in the log.
        knee = self._fit.limits[0] + 20
        sums: Floats = np.exp(-np.minimum(scores, knee)) * (1 - np.maximum(scores - knee, 0))
        return -sums * self._libsvm_unit


@dataclass(kw_only=True, eq=False, repr=False)
class SVDD(_KernelEstimator):
    """Support vector data description (Tax and Duin 2004): the smallest sphere about the normal rows.

    At most 1/C training rows lie outside `radius_`. Without `C`, that is the share `nu` of them.

    >>> corners = [[0, 0], [6, 0], [0, 8], [6, 8]]
    >>> round(SVDD(C=1, kernel="linear", scale=None).fit(corners).radius_, 3)
    5.0
    """

    nu: _Share = 0.05
    C: _Positive | None = None

    def _groups(self, count: int) -> list[Group]:
        return groups.one_boundary(count, self.nu, self.C)

    def _describe(self, fit: fitting.Fit, count: int) -> None:
        self.alpha_ = fit.weights
        self.objective_ = (fit.mean_diagonal - fit.norm) * self._kernel_unit(fit)
        self.radius_ = float(self._radii(fit)[0])


@dataclass(kw_only=True, eq=False, repr=False)
class DSHDD(_KernelEstimator):
    """Double surround hypersphere data domain description (Dang, Ke, Wu and Wang), reconstructed.

    Two spheres about one centre: normal inside the first, anomalous outside the second, and undecided
    between. Give the shares of normal rows that may go to review and raise an alarm, or the paper's `C`,
    `delta` and `k`. `predict` gives -1 only outside the outer sphere.

    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> DSHDD(review_rate=0.05, alarm_rate=0.01).fit(X).verdict([[0, 0, 0], [9, 0, 0]]).tolist()
    ['normal', 'anomaly']
    """

    review_rate: Annotated[float, Meta(ge=0, lt=1)] = 0.05
    alarm_rate: Annotated[float, Meta(gt=0, lt=1)] = 0.01
    C: _Positive | None = None
    delta: Annotated[float, Meta(gt=1, le=sys.float_info.max)] | None = None
    k: Annotated[float, Meta(ge=-1, lt=1)] = 0.0

    def verdict(self, X: Any) -> Array:
        """One of "normal", "review" and "anomaly" for each row."""
        scores = self.anomaly_score(X)
        inner, outer = self.limits_
        return np.select([scores > outer, scores > inner], ["anomaly", "review"], default="normal")

    def _calibrates(self) -> bool:
        return self.sigma is None or self.C is None

    def _groups(self, count: int) -> list[Group]:
        self.C_, self.delta_ = groups.paper_parameters(
            count, self.review_rate, self.alarm_rate, self.C, self.delta, self.k
        )
        return groups.two_boundaries(count, self.C_, self.delta_, float(self.k))

    def _describe(self, fit: fitting.Fit, count: int) -> None:
        self.alpha_ = 2 * fit.weights
        self.limits_ = fit.limits[[0, -1]]
        self.objective_ = 2 * (fit.mean_diagonal - fit.norm) * self._kernel_unit(fit)
        self.inner_radius_, self.outer_radius_ = self._radii(fit)[[0, -1]].tolist()
