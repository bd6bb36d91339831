"""Simulated readings for tests, and short ways to put them through the product."""

import msgspec
import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.samples import SECOND, Samples
from offnominal_agent.core.timestamps import iso

CHANNELS = ("flow", "pressure", "amps", "temperature")
START = 1_772_438_400


def readings(count, seed=0):
    """Four channels. The first three follow one wandering load."""
    rng = np.random.default_rng(seed)
    load = np.convolve(rng.normal(size=count + 39), 0.8 ** np.arange(40), "valid")
    return (
        [30, 4, 12, 60]
        + np.outer(load, [0.3, 0.03, 0.1, 0])
        + rng.normal(size=(count, 4)) * [0.2, 0.02, 0.1, 0.3]
    ).round(4)


def monitor(**settings):
    return msgspec.structs.replace(Monitor(topic="plant/pump", detector="rapp", kind="series"), **settings)


def samples(values, start=0, channels=CHANNELS):
    return Samples.of(channels, (START + start + np.arange(len(values))) * SECOND, values)


def payloads(values, start=0, channels=CHANNELS):
    rows = enumerate(np.asarray(values).tolist(), START + start)
    return [{"time": iso(second * SECOND), **dict(zip(channels, row, strict=True))} for second, row in rows]


def write_csv(path, values, start=0, channels=CHANNELS):
    rows = payloads(values, start, channels)
    path.write_text(
        "\n".join(",".join(map(str, line)) for line in [rows[0], *(row.values() for row in rows)]) + "\n"
    )
    return path
