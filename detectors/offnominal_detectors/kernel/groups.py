"""Each method's parameters, turned into the groups of the shared programme."""

from offnominal_detectors.kernel.problem import Group


def one_boundary(count: int, nu: float, C: float | None = None) -> list[Group]:
    cap = float(1 / (nu * count) if C is None else C)
    _require_feasible(cap, 1 / count, count)
    return [Group(min(cap, 2), 1)]


def paper_parameters(
    count: int, review_rate: float, alarm_rate: float, C: float | None, delta: float | None, k: float
) -> tuple[float, float]:
    """C and δ. Where not given they follow from the rates.

    At most (1+k)/C rows lie outside r, and at most (1−k)/((δ−1)C) outside R.
    """
    outside = alarm_rate + review_rate
    if outside >= 1:
        raise ValueError(f"review_rate and alarm_rate add up to {outside:g}, which leaves no row normal")
    if k == -1 and (C is None or delta is None):
        raise ValueError("k = -1 leaves no inner sphere for the rates to set: raise k, or give C and delta")
    if C is None:
        C = (1 + k) / (outside * count)
    if delta is None:
        delta = 1 + (1 - k) / (1 + k) * outside / alarm_rate
    return float(C), float(delta)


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
