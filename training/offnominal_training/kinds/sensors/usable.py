"""Which steps of a history, and which of its modes, a model can learn from."""

from typing import NamedTuple

import numpy as np

from offnominal_agent.core.episodes.faults import mode_name
from offnominal_agent.core.limits import Reason
from offnominal_agent.core.model import Layout
from offnominal_agent.core.run_lengths import run_length
from offnominal_agent.core.samples import Times
from offnominal_agent.core.steps import Steps
from offnominal_agent.kinds.kind import Kind
from offnominal_agent.text import listed
from offnominal_detectors.contract import Array, Floats
from offnominal_training.calibration.calibrate import needed
from offnominal_training.kinds.trainer import check_mode_count


class TrainingSet(NamedTuple):
    """The steps that one mode is learned from."""

    times: Times
    values: Floats
    ages: Array
    ends: Array
    """The steps that end a window fit to learn from."""
    is_interleaved: bool = False
    """Labelled episodes have been spread through it, so only `times` gives the order of events."""


def learnable_modes(
    kind: Kind, modes: Floats, window: int, words: dict[float, str], lines: list[str]
) -> list[float]:
    """Those that enough of the usable steps have."""
    least = needed(kind.inputs(), window)
    found, counts = np.unique(modes, return_counts=True)
    check_mode_count(kind.monitor, int(np.count_nonzero(counts >= least)))
    if thin := [mode_name(mode, words) for mode in found[counts < least].tolist()]:
        lines.append(f"These modes have fewer than {least} steps, and stay unknown: {listed(thin)}.")
    return list(found[counts >= least].tolist())


def usable_steps(kind: Kind, steps: Steps, window: int, least_age: int, period: int) -> Array:
    """Which steps end a window of a running machine with every sensor alive."""
    sound = run_length(np.isfinite(steps.values.sum(axis=1))) >= np.minimum(window, steps.ages)
    usable: Array = sound & (steps.ages >= least_age)
    if kind.monitor.run_when and kind.is_continuous:
        # The last steps before a stop are the machine coasting down.
        usable &= (
            run_length(steps.reasons[::-1] != Reason.MACHINE_OFF, len(usable))[::-1]
            > kind.episode_rule(period).delay
        )
    return usable


def too_little(layout: Layout, steps: Steps, found: int, least: int, window: int) -> str:
    rows = least + window - 1
    message = f"too little history. At least {rows} rows of normal running are needed"
    message += f", and it has {len(steps.times)}"
    if len(steps.times) < rows:
        return f"{message}. Record or export a longer stretch."
    gaps = np.isnan(steps.values[:, : len(layout.channels)]).mean(axis=0)
    is_running = steps.reasons != Reason.MACHINE_OFF
    longest = int(run_length(is_running).max())
    off = "the machine was off or settling. Export more of its running, or check `run_when` and `settle`"
    if not longest:
        off = "`run_when` never holds. Check it against the readings, or remove it"
    elif is_running.sum() >= rows and longest < len(is_running):
        off = (
            f"its longest run has {longest} steps, and each run loses `settle`, the window of {window} steps"
            " and `delay`. Shorten those (the window is under `options`), or remove `run_when`"
        )
    causes = {
        off: (steps.reasons != 0).mean(),
        f'"{layout.channels[gaps.argmax()]}" is often missing, so list it under `ignore`': gaps.max(),
        "gaps in time break it up, so set `stale_after` above them": (
            (steps.ages > 0) & (steps.ages < window)
        ).mean(),
        "they are split between modes": 1e-9,
    }
    return f"{message}, of which only {found} can be used: {max(causes, key=causes.__getitem__)}."
