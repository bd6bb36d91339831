"""Degrees that wrap, as numbers that a detector can take."""

import numpy as np

from offnominal_detectors.contract import Array, Floats

_WIDEST_ARC = 240


def about(degrees: Floats, middle: Array | float) -> Floats:
    """The same directions, within half a turn of `middle`."""
    with np.errstate(invalid="ignore"):
        turns = np.floor((degrees - middle + 180) / 360)
    return np.where(np.isfinite(degrees), degrees - 360 * np.nan_to_num(turns, posinf=0), degrees)


def arc_of(degrees: Floats) -> tuple[float, bool]:
    """The middle of the arc that the readings keep to, and whether they go all round instead."""
    known = degrees[np.isfinite(degrees)]
    mean = float(np.degrees(np.angle(np.exp(1j * np.radians(known)).sum())))
    middle = float(about(np.array(mean), float(np.median(known))))
    return middle, bool((np.abs(about(known, middle) - middle) > _WIDEST_ARC / 2).mean() > 0.005)
