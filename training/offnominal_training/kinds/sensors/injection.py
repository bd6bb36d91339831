"""Made-up faults in real normal steps. They are seeded, so that every model meets the same ones."""

from dataclasses import replace
from itertools import product

import numpy as np

from offnominal_agent.core.model import Model
from offnominal_agent.core.run_lengths import run_length
from offnominal_detectors.contract import Array, Floats
from offnominal_training.data.segments import Segment, joined
from offnominal_training.kinds.sensors.conditions import readings_of
from offnominal_training.kinds.trainer import Trials, Wear

SIZES = (3, 6, 12)
"""In standard deviations of all that people have called normal."""
SHAPES = ("step", "ramp", "noise")
TRIALS = 288
MOST_VALUES = 4_000_000
RUNG = 1.2
LADDER = 0.25 * RUNG ** np.arange(25)
"""Degrees of wear, from a quarter of a standard deviation to twenty."""
HOSTS_A_RUNG = 4
WORN_CHANNELS = 8


def faults(delay: int, reference_model: Model, normal: Segment) -> Trials | None:
    """Sudden ones, in one channel each."""
    length, width = _length(delay, reference_model), len(reference_model.layout.watched)
    lasting = length - reference_model.window + 1
    scales = _scales(reference_model)
    hosts = _hosts(normal, list(scales), length, reference_model.window)
    if not len(hosts):
        return None
    random = np.random.default_rng(0)
    kinds = list(product(SIZES, SHAPES))
    rounds = max(min(TRIALS, MOST_VALUES // (length * width)) // len(kinds), 2)
    plan = list(product(np.resize(random.permutation(width), rounds), kinds))
    clean = _stretches(normal, random.choice(hosts, len(plan)), length)
    values = clean.values.copy()
    for trial, (channel, (size, shape)) in enumerate(plan):
        stop = (trial + 1) * length
        unit = scales[clean.modes[stop - 1]][channel]
        values[stop - lasting : stop, channel] += size * unit * _profile(shape, lasting, random)
    marked = np.array([size > SIZES[0] for _, (size, _) in plan])
    return Trials(clean, replace(clean, values=values), marked)


def wear(delay: int, reference_model: Model, reference: Segment, history: Segment) -> Wear | None:
    """The reference period, moved by degrees in the way that the latest history has moved."""
    latest = history.rows(slice(-len(history) // 4, None))
    if not len(latest) or (mode := float(latest.modes[-1])) not in _scales(reference_model):
        return None
    length, scale = _length(delay, reference_model), _scales(reference_model)[mode]
    hosts, lately = _hosts(reference, [mode], length, reference_model.window), _hosts(latest, [mode], 1, 1)
    if not len(hosts) or not len(lately):
        return None
    layout = reference_model.layout
    conditions = next(each.conditions for each in reference_model.mode_models if each.mode == mode)
    now, then = (
        readings_of(layout, conditions, rows) for rows in (latest.values[lately], reference.values[hosts])
    )
    moved = (now.mean(axis=0) - then.mean(axis=0)) / scale
    each = len(LADDER) * HOSTS_A_RUNG * length
    count = np.clip(MOST_VALUES // (each * len(scale)), 1, WORN_CHANNELS)
    channels = np.argsort(-np.abs(moved))[:count]
    alone = np.sign(moved) * (np.arange(len(scale)) == channels[:, None])
    ways = np.vstack([alone, moved / (np.abs(moved).max() or 1)]) * scale

    ends = np.random.default_rng(0).choice(hosts, len(LADDER) * HOSTS_A_RUNG)
    clean = _stretches(reference, np.tile(ends, len(ways)), length)
    offsets = np.repeat(LADDER, HOSTS_A_RUNG * length)[None, :, None] * ways[:, None, :]
    worn = replace(clean, values=clean.values.copy())
    worn.values[:, : len(scale)] += offsets.reshape(-1, len(scale))
    names = [f'"{reference_model.layout.channels[channel]}"' for channel in channels]
    return Wear(worn, [*names, "all channels together"], length, RUNG ** (1 / HOSTS_A_RUNG))


def _length(delay: int, model: Model) -> int:
    """A window to warm up in, then time for a fault to fill one and to open an episode."""
    return 2 * model.window + delay - 2


def _scales(model: Model) -> dict[float, Array]:
    return {each.mode: each.relations.scale for each in model.mode_models if each.relations}


def _hosts(segment: Segment, modes: list[float], length: int, window: int) -> Array:
    """The steps that end a sound stretch of this length."""
    sound = run_length(np.isfinite(segment.values).all(axis=1) & np.isin(segment.modes, modes))
    return np.flatnonzero((sound if window == 1 else np.minimum(sound, segment.ages)) >= length)


def _stretches(segment: Segment, ends: Array, length: int) -> Segment:
    return joined([segment.take(np.arange(end - length, end) + 1) for end in ends])


def _profile(shape: str, steps: int, random: np.random.Generator) -> Floats:
    if shape == "noise":
        return random.standard_normal(steps)
    training_set: Floats = np.ones(steps) if shape == "step" else np.linspace(1 / steps, 1, steps)
    return training_set * float(random.choice([-1, 1]))
