"""Open episodes of a simulated machine, made by hand: a lasting change, a fixed limit and new conditions."""

import numpy as np

from offnominal_agent.core.episodes.episode import Driver, Episode, Evidence
from offnominal_agent.core.samples import SECOND
from tests.support import plant

START = plant.START * SECOND
HOUR = 3600 * SECOND
DAY = 24 * HOUR


def change(verdict="review", **fields):
    """Over twelve days a bearing has warmed by 3 °C, and its oil by half of that."""
    times = START + np.arange(-72, 289) * HOUR
    expected = np.array([60, 48]) + 3 * np.sin(2 * np.pi * times / DAY)[:, None]
    rise = np.outer((times - START).clip(0) / DAY, [0.25, 0.125])
    actual = expected + rise + np.random.default_rng(0).normal(0, 0.3, expected.shape)
    usual = {
        "started": START,
        "raised": START + 6 * DAY,
        "ended": START + 12 * DAY,
        "summary": "bearing_temp is 3.1 °C above its reference, and rising 0.25 °C a day",
        "model": "v1",
        "drivers": [
            Driver("bearing_temp", 0.7, 63.1, 60.0, "°C", 0.25),
            Driver("oil_temp", 0.3, 49.5, 48.0, "°C"),
        ],
        "evidence": Evidence(("bearing_temp", "oil_temp"), times, times * np.nan, actual, expected),
    }
    return Episode(kind="change", verdict=verdict, **usual | fields)


def fixed_limit():
    summary = "bearing_temp read 91 °C, beyond its fixed limit (> 85)"
    return _beyond(Driver("bearing_temp", 1.0, 91, 85, "°C"), summary, verdict="anomaly", alarmed=START)


def new_conditions(reading=-14):
    summary = f"ambient read {reading} °C, and the history held nothing below -5 °C"
    return _beyond(
        Driver("ambient", 1.0, reading, -5, "°C"), summary, kind="mode", verdict="unknown", model="v1"
    )


def _beyond(driver, summary, **fields):
    times = START + np.arange(-40, 41) * 60 * SECOND
    actual = (driver.expected + np.linspace(-1, 1, len(times)) * (driver.actual - driver.expected))[:, None]
    evidence = Evidence((driver.channel,), times, times * np.nan, actual, actual * np.nan)
    period = {"started": START, "raised": START, "ended": int(times[-1])}
    return Episode(summary=summary, drivers=[driver], evidence=evidence, **period, **fields)
