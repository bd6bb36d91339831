"""Settings for a machine whose runs are over before the default waits and a window are."""

from collections.abc import Iterator

import numpy as np

from offnominal_agent.config import Condition, Monitor
from offnominal_agent.core.run_lengths import spans
from offnominal_agent.core.samples import SECOND, Times
from offnominal_agent.core.steps import settling_time
from offnominal_agent.kinds.series import Series
from offnominal_agent.onboarding.draft import SENSOR_DETECTOR, Setting
from offnominal_agent.onboarding.stops import Stops
from offnominal_detectors import registry

_SHORTEST_RUN = 8
"""Steps. It holds a step to settle, a short window, and the last steps before the stop."""


def run_settings(stops: Stops, times: Times, stride: int) -> Iterator[Setting]:
    """`run_when`, and what lets a fit use the runs. `times` are those of every `stride`th row."""
    lengths = np.array([stop - start for start, stop in spans(~stops.stopped)]) * stride
    # By rows, so that a few false starts do not outweigh the long runs.
    run = int(np.median(np.repeat(lengths, lengths // stride))) if len(lengths) else 0
    if len(lengths) > 2 and run < _SHORTEST_RUN:
        why = (
            f"{stops} Runs of {run} rows are too short to learn by themselves, so the stops are learned too."
        )
        yield Setting("run_when", stops.condition, why, active=False)
        return
    yield Setting("run_when", stops.condition, f"{stops} Nothing is learned or scored while this is false.")

    period = max(int(np.median(np.diff(times))) // stride, 1)
    monitor = Monitor(topic="any", detector=SENSOR_DETECTOR, run_when=Condition.parse(stops.condition))
    settle, delay = settling_time(period) // period, Series(monitor).episode_rule(period).delay
    window = registry.find(SENSOR_DETECTOR).window_at({}, int(lengths.sum()), period / SECOND)
    if len(lengths) > 2 and settle + window + delay > 0.75 * run:
        why = f"A run lasts about {run} rows, of which the defaults for these would leave too few to score."
        shorter = max(run // 8, 1)
        yield Setting("settle", f"{min(settle, shorter) * period / SECOND:g}s", why)
        yield Setting("delay", min(delay, shorter + 1))
        yield Setting("options", {"window": min(window, run // 4)})
