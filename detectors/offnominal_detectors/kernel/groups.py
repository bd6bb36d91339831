"""Each method's parameters, checked and turned into the groups of the shared programme."""

import math
from numbers import Real

from offnominal_detectors.kernel.problem import Group


def number(
    name: str, value: object, low: float, high: float = math.inf, *, or_equal: float | None = None
) -> float:
    """`value`, if it lies strictly between the bounds or is `or_equal`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        given = float(value)
        if low < given < high or given == or_equal:
            return given
    lower = f"at least {low:g}" if or_equal == low else f"above {low:g}"
    upper = f"at most {high:g}" if or_equal == high else f"below {high:g}"
    bounds = lower if high == math.inf else f"{lower} and {upper}"
    raise ValueError(f"{name} must be a number {bounds}, not {value!r}")


def one_boundary(count: int, nu: float, C: float | None = None) -> list[Group]:
    nu = number("nu", nu, 0, 1, or_equal=1)
    cap = 1 / (nu * count) if C is None else number("C", C, 0)
    _require_feasible(cap, 1 / count, count)
    return [Group(min(cap, 2), 1)]


def paper_parameters(
    count: int, review_rate: float, alarm_rate: float, C: float | None, delta: float | None, k: float
) -> tuple[float, float]:
    """C and δ. Where not given they follow from the rates.

    At most (1+k)/C rows lie outside r, and at most (1−k)/((δ−1)C) outside R.
    """
    k = number("k", k, -1, 1, or_equal=-1)
    alarm_rate = number("alarm_rate", alarm_rate, 0, 1)
    outside = alarm_rate + number("review_rate", review_rate, 0, 1, or_equal=0)
    if outside >= 1:
        raise ValueError(f"review_rate and alarm_rate add up to {outside:g}, which leaves no row normal")
    if k == -1 and (C is None or delta is None):
        raise ValueError("k = -1 leaves no inner sphere for the rates to set: raise k, or give C and delta")
    if C is None:
        C = (1 + k) / (outside * count)
    if delta is None:
        delta = 1 + (1 - k) / (1 + k) * outside / alarm_rate
    return number("C", C, 0), number("delta", delta, 1)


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
