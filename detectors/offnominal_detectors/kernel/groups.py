"""Each method's parameters, checked and turned into the groups of the shared programme."""

import sys
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from offnominal_detectors.kernel.problem import Group

_Positive = Annotated[float, Meta(gt=0, le=sys.float_info.max)]


@dataclass(kw_only=True)
class Parameters:
    """The bounds of all three estimators' parameters. Each estimator has its own defaults."""

    kernel: Literal["gaussian", "linear"]
    sigma: _Positive | None
    scale: Literal["standard", None]
    solver: Literal["smo", "cvxpy"]
    tol: Annotated[float, Meta(gt=0, lt=1)]
    nu: Annotated[float, Meta(gt=0, le=1)] = 1
    C: _Positive | None = None
    delta: Annotated[float, Meta(gt=1, le=sys.float_info.max)] | None = None
    k: Annotated[float, Meta(ge=-1, lt=1)] = 0
    review_rate: Annotated[float, Meta(ge=0, lt=1)] = 0
    alarm_rate: Annotated[float, Meta(gt=0, lt=1)] = 0.5


def one_boundary(count: int, given: Parameters) -> list[Group]:
    cap = 1 / (given.nu * count) if given.C is None else given.C
    _require_feasible(cap, 1 / count, count)
    return [Group(min(cap, 2), 1)]


def paper_parameters(count: int, given: Parameters) -> tuple[float, float]:
    """C and δ. Where not given they follow from the rates.

    At most (1+k)/C rows lie outside r, and at most (1−k)/((δ−1)C) outside R.
    """
    C, delta, k, alarm_rate = given.C, given.delta, given.k, given.alarm_rate
    outside = alarm_rate + given.review_rate
    if outside >= 1:
        raise ValueError(f"review_rate and alarm_rate add up to {outside:g}, which leaves no row normal")
    if k == -1 and (C is None or delta is None):
        raise ValueError("k = -1 leaves no inner sphere for the rates to set: raise k, or give C and delta")
    if C is None:
        C = (1 + k) / (outside * count)
    if delta is None:
        delta = 1 + (1 - k) / (1 + k) * outside / alarm_rate
    return C, delta


def two_boundaries(count: int, C: float, delta: float, k: float) -> list[Group]:
    """In terms of β = α/2. One group where the spheres coincide."""
    if delta * (1 + k) <= 2:
        _require_feasible(C, 2 / (delta * count), count)
        return [Group(min(delta * C / 2, 2), 1)]
    _require_feasible(C, (1 + k) / count, count)
    return [Group(min(C / 2, 2), (1 + k) / 2), Group(min((delta - 1) * C / 2, 2), (1 - k) / 2)]


def _require_feasible(C: float, least: float, count: int) -> None:
    if least * (1 - 1e-12) > C:
        raise ValueError(f"C = {C:g} is infeasible for {count} rows: raise it to at least {least:.6g}")
