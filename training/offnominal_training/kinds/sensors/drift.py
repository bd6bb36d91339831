"""Learns how far a series' channels drift in normal running, and what its recent levels were at each step."""

import numpy as np
from msgspec.structs import replace

from offnominal_agent.core.adaptation.drift import DRIFT_HOURS, OFFSET_HOURS, DriftModel
from offnominal_agent.core.adaptation.hours import Hours, trailing
from offnominal_agent.core.adaptation.recent import Levels
from offnominal_agent.core.model import Layout, ModeModel
from offnominal_agent.core.samples import DAY, Times
from offnominal_detectors.contract import Array, Floats
from offnominal_detectors.rapp import scales
from offnominal_detectors.rapp.regression import residual_weights
from offnominal_training.data.segments import Segment
from offnominal_training.kinds.sensors.conditions import readings_of

MARGIN = 1.5
"""On the range that the medians of the reference period kept to."""
LEAST_ROOM, ROOM_FOR_THE_UNSEEN = 1.0, 1.5
"""In standard deviations from step to step. The second shrinks as the history grows."""
LEAST_SWING = 0.4
_MOST_VALUES = 2_000_000


def fit_drift(
    layout: Layout, modes: list[ModeModel], segments: list[Segment], alarming_days: int
) -> DriftModel:
    """`segments` hold usable steps: of the reference period, then of each episode labelled normal."""
    centres, stretches = _deviations(layout, modes, segments)
    times, reference = stretches[0]
    centre = np.array(list(centres.values()))
    rows = np.concatenate([deviations for _, deviations in stretches])
    rows = rows[:: rows.size // _MOST_VALUES + 1]
    unit, never_moved = scales.units(rows + centre[0])
    relation = residual_weights((rows - rows.mean(axis=0)) / unit, len(unit)) * unit[:, None] / unit
    least = np.maximum(scales.resolution(rows) / 3, unit * np.maximum(never_moved, 0.01))
    noise = np.maximum((rows @ relation.T).std(axis=0), least)
    plain = DriftModel(
        modes=np.array(list(centres)),
        centres=centre,
        relation=relation,
        noise=noise,
        middle=np.zeros((2, len(unit))),
        limit=np.ones((2, len(unit))),
        swing=np.ones((2, len(unit))),
        trend=_trend(times, reference),
        alarming_days=alarming_days,
    )

    hourly = [plain.figures(_hourly(*stretch)) for stretch in stretches]
    medians = np.concatenate([_medians(figures, DRIFT_HOURS) for figures in hourly])
    low, high = medians.min(axis=0).reshape(2, -1), medians.max(axis=0).reshape(2, -1)
    room = LEAST_ROOM + ROOM_FOR_THE_UNSEEN * np.sqrt(DRIFT_HOURS / (DRIFT_HOURS + len(hourly[0])))
    middle, spread = (low + high) / 2, np.stack([np.maximum(unit, least), noise])
    swings = np.concatenate([_medians(figures, OFFSET_HOURS) for figures in hourly]) - middle.ravel()
    return replace(
        plain,
        middle=middle,
        limit=np.maximum(MARGIN * (high - low) / 2, room * spread),
        swing=np.maximum(np.abs(swings).max(axis=0).reshape(2, -1), LEAST_SWING * spread),
    )


def _deviations(
    layout: Layout, modes: list[ModeModel], segments: list[Segment]
) -> tuple[dict[float, Floats], list[tuple[Times, Floats]]]:
    """Each mode's centre, its mean in the first segment that has it, and the deviations from those."""
    centres: dict[float, Floats] = {}
    stretches = []
    for segment in segments:
        deviations = np.full((len(segment), len(layout.watched)), np.nan)
        for each in modes:
            if len(rows := np.flatnonzero(segment.modes == each.mode)):
                readings = readings_of(layout, each.conditions, segment.values[rows])
                deviations[rows] = readings - centres.setdefault(each.mode, readings.mean(axis=0))
        known = ~np.isnan(deviations[:, 0])
        stretches += [(segment.times[known], deviations[known])] if known.any() else []
    means = {each.mode: each.relations.mean for each in modes if each.relations}
    return {mode: centres.get(mode, means[mode]) for mode in sorted(means)}, stretches


def recent_offsets(times: Times, deviations: Floats) -> Array:
    """Each step's offset, as the agent would have had it. The steps may be in any order."""
    order, offsets = np.argsort(times, kind="stable"), np.empty(deviations.shape, np.float32)
    hours = Hours.of(times[order], int(times.min()))
    levels = Levels.start(np.zeros(deviations.shape[1]), varies=False)
    offsets[order] = levels.add(hours, times[order], deviations[order])[hours.of_step]
    return offsets


def _hourly(times: Times, deviations: Floats) -> Floats:
    starts = np.flatnonzero(np.diff(Hours.of(times, int(times[0])).of_step, prepend=-1))
    means: Floats = np.add.reduceat(deviations, starts) / np.diff(starts, append=len(times))[:, None]
    return means


def _medians(hourly: Floats, hours: int) -> Floats:
    length = min(hours, len(hourly))
    return np.column_stack([trailing(column, length, len(hourly) - length + 1) for column in hourly.T])


def _trend(times: Times, deviations: Floats) -> Floats:
    """A history of less than a few days shows a warm-up or a shift, and no trend."""
    days = (times - times.mean()) / DAY
    if np.ptp(days) < DRIFT_HOURS / 24:
        return np.zeros(deviations.shape[1])
    slopes: Floats = days @ deviations / (days @ days)
    return slopes
