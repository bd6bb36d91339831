"""From a monitor's history to a calibrated model."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from offnominal_agent.config import Duration, Monitor
from offnominal_agent.config.load import inputs_for
from offnominal_agent.core.dedup import Deduplicator
from offnominal_agent.core.episodes.faults import mode_name
from offnominal_agent.core.limits import Reason
from offnominal_agent.core.model import FitReport, Layout, Model, ModeModel, Relations, shaping_settings
from offnominal_agent.core.run_lengths import run_length
from offnominal_agent.core.samples import DAY, SECOND, Samples, Times
from offnominal_agent.core.scoring import windows
from offnominal_agent.core.steps import Stepper, Steps
from offnominal_agent.core.timestamps import iso_seconds
from offnominal_agent.errors import UserError, as_user_error
from offnominal_agent.text import listed
from offnominal_detectors import registry
from offnominal_detectors.contract import Array, Floats, Options, Progress, silent
from offnominal_training.calibration.calibrate import Budget, Calibration, calibrate, needed
from offnominal_training.data.subsample import thinned
from offnominal_training.kinds.sensors.schema_inference import infer_layout, with_channel_stats

MOST_MODES = 32
_SHARES = 0.002, 0.02
_FRAME_SHARES = 0.005, 0.05
"""Of normal inputs: those that may be alarms, and those that may go to review."""


class TrainingSet(NamedTuple):
    """The steps that one mode is learned from."""

    times: Times
    values: Floats
    ends: Array
    """The steps that end a window fit to learn from."""
    is_interleaved: bool = False
    """Labelled episodes have been spread through it, so only `times` gives the order of events."""


def fit_model(
    monitor: Monitor, history: Iterable[Samples], progress: Progress = silent, notes: Sequence[str] = ()
) -> Model:
    """Raises UserError where the history cannot support a model."""
    lines = list(notes)
    samples = thinned(history, lines)
    samples = samples.take(~Deduplicator().repeats(samples))
    layout = infer_layout(monitor, samples, lines)
    steps = Stepper(monitor, layout).feed(samples)
    inputs = inputs_for(monitor)
    window = 1
    if inputs == "windows":
        running = int((steps.reasons == 0).sum())
        window = max(
            registry.find(name).window(options, running) for name, options in choices(monitor).items()
        )

    usable = usable_steps(monitor, steps, window)
    counts = np.unique(steps.modes[usable], return_counts=True)[1]
    _check_mode_count(monitor, len(counts))
    modes = learnable_modes(monitor, steps.modes[usable], window, samples.words, lines)
    if not modes:
        raise UserError(
            _too_little(layout, steps, int(counts.max(initial=0)), needed(inputs, window), window)
        )
    ends = {mode: np.flatnonzero(usable & (steps.modes == mode)) for mode in modes}
    training_sets = {mode: TrainingSet(steps.times, steps.values, at) for mode, at in ends.items()}
    mode_models = fit_modes(monitor, training_sets, layout.period, window, samples.words, lines, progress)

    used = steps.times[np.concatenate(list(ends.values()))]
    report = FitReport(first=int(used.min()), last=int(used.max()), steps=len(used), lines=lines)
    layout = with_channel_stats(layout, steps)
    settings = shaping_settings(monitor)
    return Model(
        settings=settings, inputs=inputs, window=window, layout=layout, mode_models=mode_models, report=report
    )


def learnable_modes(
    monitor: Monitor, modes: Floats, window: int, words: dict[float, str], lines: list[str]
) -> list[float]:
    """Those that enough of the usable steps have."""
    least = needed(inputs_for(monitor), window)
    found, counts = np.unique(modes, return_counts=True)
    _check_mode_count(monitor, int(np.count_nonzero(counts >= least)))
    if thin := [mode_name(mode, words) for mode in found[counts < least].tolist()]:
        lines.append(f"These modes have fewer than {least} steps, and stay unknown: {listed(thin)}.")
    return list(found[counts >= least].tolist())


def _check_mode_count(monitor: Monitor, count: int) -> None:
    if count > MOST_MODES:
        raise UserError(f'mode "{monitor.mode}" has {count} values, and the limit is {MOST_MODES}.')


def fit_modes(
    monitor: Monitor,
    training_sets: dict[float, TrainingSet],
    period: int,
    window: int,
    words: dict[float, str],
    lines: list[str],
    progress: Progress,
) -> list[ModeModel]:
    """One for each mode. What a person should know of them is added to `lines`."""
    inputs, budget, mode_models = inputs_for(monitor), budget_for(monitor, period), []
    for number, (mode, training_set) in enumerate(training_sets.items()):

        def share_done(share: float, number: int = number) -> None:
            progress((number + share) / len(training_sets))

        X = windows(training_set.values, window) if inputs == "windows" else training_set.values
        times, usable = training_set.times[window - 1 :], training_set.ends - window + 1
        order = times if training_set.is_interleaved else None
        with as_user_error():
            calibration = calibrate(choices(monitor), inputs, X, usable, budget, share_done, order)
        relations = Relations.fit(training_set.values[training_set.ends])
        mode_models.append(
            ModeModel(mode=mode, members=calibration.members, limits=calibration.limits, relations=relations)
        )
        title = f'Mode "{mode_name(mode, words)}": ' if monitor.mode else ""
        lines += findings(title, calibration, budget, period, times)
    return mode_models


def choices(monitor: Monitor) -> dict[str, Options]:
    return {name: monitor.options_for(name) for name in monitor.detectors}


def budget_for(monitor: Monitor, period: int) -> Budget:
    """A series is budgeted in episodes over time, and parts and frames as a share. Bursts meet both."""
    alarms = monitor.false_alarms_per_week * period / (7 * DAY)
    reviews = monitor.reviews_per_day * period / DAY
    if monitor.kind == "series" and not (monitor.alarm_rate or monitor.review_rate):
        return Budget(alarms, reviews, True)
    alarm, review = _FRAME_SHARES if monitor.kind == "frames" else _SHARES
    if monitor.kind == "waveform":
        alarm, review = min(alarm, alarms), min(review, reviews)
    return Budget(monitor.alarm_rate or alarm, monitor.review_rate or review, False)


def findings(
    title: str, calibration: Calibration, budget: Budget, period: int, times: Times | None
) -> list[str]:
    """What a person should know about a calibration. `times` are those of its inputs."""
    limits = calibration.limits
    lines = [
        f"{title}Review above {limits.review:.4g} and alarm above {limits.alarm:.4g},"
        f" set on {calibration.held_out:,} held-out scores."
    ]
    if not budget.episodes and times is not None:
        a_day = DAY / period
        lines.append(
            f"At this pace, normal running gives about {budget.alarm * a_day:.3g} alarms and"
            f" {budget.review * a_day:,.0f} reviews a day. `alarm_rate` and `review_rate` set them."
        )
    if calibration.supported > budget.alarm:
        if budget.episodes:
            shown, asked = (
                f"one false alarm in {Duration(period / rate / SECOND)}"
                for rate in (calibration.supported, budget.alarm)
            )
        else:
            shown, asked = (
                f"{100 * rate:.2g}% false alarms" for rate in (calibration.supported, budget.alarm)
            )
        lines.append(f"This history can show no better than {shown}. The limit for {asked} is extrapolated.")
    if calibration.suspect and times is not None:
        named = [
            f"{iso_seconds(times[first])} to {iso_seconds(times[last])}"
            for first, last in calibration.suspect
        ]
        lines.append(
            f"These stretches do not look normal, and were left out, so the like will be flagged:"
            f" {listed(named, 5)}."
        )
    return lines


def usable_steps(monitor: Monitor, steps: Steps, window: int) -> Array:
    """Which steps end a window of a running machine with every sensor alive."""
    sound = run_length(np.isfinite(steps.values.sum(axis=1))) >= window
    usable: Array = sound & (steps.ages >= window)
    if monitor.run_when and monitor.kind == "series":
        # The last steps before a stop are the machine coasting down.
        usable &= (
            run_length(steps.reasons[::-1] != Reason.MACHINE_OFF, len(usable))[::-1] > monitor.steps_to_open
        )
    return usable


def _too_little(layout: Layout, steps: Steps, found: int, least: int, window: int) -> str:
    rows = least + window - 1
    message = f"too little history. At least {rows} rows of normal running are needed"
    message += f", and it has {len(steps.times)}"
    if len(steps.times) < rows:
        return f"{message}. Record or export a longer stretch."
    gaps = np.isnan(steps.values).mean(axis=0)
    causes = {
        "the machine was off or settling": (steps.reasons != 0).mean(),
        f'"{layout.channels[gaps.argmax()]}" is often missing, so list it under `ignore`': gaps.max(),
        "gaps in time break it up, so set `stale_after` above them": (
            (steps.ages > 0) & (steps.ages < window)
        ).mean(),
        "they are split between modes": 1e-9,
    }
    return f"{message}, of which only {found} can be used: {max(causes, key=causes.__getitem__)}."
