"""Which assets of a monitor differ from the others, over the latest days."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from offnominal_agent.config import Monitor, asset_name
from offnominal_agent.store import summaries
from offnominal_agent.store.database import Database
from offnominal_detectors.contract import Floats

FEWEST_ASSETS = 3
DAYS = 7
_FEWEST_HOURS = 3
_MOST_ROWS = 25_000
"""Days of channels that are read at once. A large fleet is compared over fewer days and channels."""
_BEYOND_SISTERS, _BEYOND_NOISE = 5.0, 3.0


class Difference(Struct, frozen=True):
    monitor: str
    channel: str
    by: float
    """From the sisters' median, in the channel's unit."""
    of: Literal["reading", "departure"]
    """Whether it is the reading that differs, or only the reading less what its own model expects."""
    summary: str
    size: float
    """Above 1, by which they are ranked."""


def differences(
    database: Database, settings: Monitor, assets: Sequence[str], channels: Sequence[str], time: int
) -> tuple[list[Difference], Sequence[str]]:
    """The largest first, and the channels that were compared. The first channel always is."""
    if len(assets) < FEWEST_ASSETS or not channels:
        return [], []
    days = min(max(_MOST_ROWS // (len(assets) * len(channels)), 2), DAYS)
    channels = channels[: max(_MOST_ROWS // (len(assets) * days), 1)]
    _, actual, expected = summaries.hourly(database, assets, channels, time, days)
    found: dict[tuple[int, int], Difference] = {}
    for of, values in (("departure", actual - expected), ("reading", actual)):
        for asset, channel, by, size in _outliers(values):
            name = channels[channel]
            amount = f"{abs(by):.3g} {settings.unit_of(name) or ''}".rstrip()
            what = (
                "its sisters" if of == "reading" else "its sisters, once each is held against its own model"
            )
            summary = (
                f"{asset_name(assets[asset])}: {name} is {amount} {'above' if by > 0 else 'below'} {what}"
            )
            found[asset, channel] = Difference(assets[asset], name, by, of, summary, size)  # type: ignore[arg-type]
    # A departure in one channel moves what is expected of the others, so readings are told first.
    by_reading = {each.monitor for each in found.values() if each.of == "reading"}
    kept = (each for each in found.values() if each.of == "reading" or each.monitor not in by_reading)
    return sorted(kept, key=lambda each: -each.size), channels


def _outliers(values: Floats) -> Iterator[tuple[int, int, float, float]]:
    """Given (assets, channels, hours). Each hour's median is taken off, as sisters share the weather."""
    is_shared = np.count_nonzero(~np.isnan(values), axis=0) >= FEWEST_ASSETS
    apart = np.where(is_shared, values - _median(values, 0), np.nan)
    levels = np.where(np.count_nonzero(~np.isnan(apart), axis=2) >= _FEWEST_HOURS, _median(apart, 2), np.nan)
    # With three assets, one is the median in each hour, and the noise shows only in the others.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        noise = np.nanquantile(1.5 * _median(np.abs(apart - levels[..., None]), 2), 0.75, axis=0)
    for channel, own in enumerate(levels.T):
        known = np.flatnonzero(~np.isnan(own))
        if len(known) < FEWEST_ASSETS:
            continue
        distances = np.abs(own[known] - np.median(own[known]))
        spread = 1.5 * np.sort(distances)[len(known) // 2]
        least = max(_BEYOND_SISTERS * spread, _BEYOND_NOISE * noise[channel], 1e-12)
        for asset in known[distances > least].tolist():
            by = float(own[asset] - np.median(own[known[known != asset]]))
            yield asset, channel, by, abs(by) / float(least)


def _median(values: Floats, axis: int) -> Floats:
    """Of those that are not NaN, in a fraction of NumPy's time. Sorting puts NaN last."""
    ordered, count = np.sort(values, axis), np.count_nonzero(~np.isnan(values), axis, keepdims=True)
    low, high = (np.take_along_axis(ordered, at, axis) for at in ((count - 1).clip(0) // 2, count // 2))
    middle: Floats = ((low + high) / 2).squeeze(axis)
    return middle
