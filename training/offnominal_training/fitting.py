"""From a monitor's history to a calibrated model."""

from collections.abc import Iterable, Sequence

import numpy as np

from offnominal_agent.config import Duration, Monitor
from offnominal_agent.config.load import inputs_for
from offnominal_agent.core.conditions import mode_name
from offnominal_agent.core.decide import Reason
from offnominal_agent.core.model import Baseline, Layout, Model, Relations, Report, shaping_settings
from offnominal_agent.core.samples import SECOND, Samples, Times
from offnominal_agent.core.scoring import windows
from offnominal_agent.core.sequence import Sequencer
from offnominal_agent.core.steps import Stepper, Steps
from offnominal_agent.core.streaks import streak
from offnominal_agent.core.timestamps import iso_seconds
from offnominal_agent.errors import UserError
from offnominal_detectors import registry
from offnominal_detectors.contract import Array, Options, Progress, silent
from offnominal_training.calibrate import Budget, Calibration, calibrate, needed
from offnominal_training.survey import survey, with_habits
from offnominal_training.thinning import thinned

MOST_MODES = 32
_DAY = 86_400 * SECOND
_SHARES = 0.002, 0.02
_FRAME_SHARES = 0.005, 0.05
"""Of normal inputs: those that may be alarms, and those that may go to review."""


def fit_model(
    monitor: Monitor, history: Iterable[Samples], progress: Progress = silent, notes: Sequence[str] = ()
) -> Model:
    """Raises UserError where the history cannot support a model."""
    samples, read = thinned(history)
    if samples is None:
        raise UserError("there is no history to learn from.")
    lines = list(notes)
    if len(samples) < read:
        lines.append(f"Learned from {len(samples):,} of {read:,} rows, in blocks spread over all of them.")
    samples = samples.take(~Sequencer().repeats(samples))
    layout = survey(monitor, samples, lines)
    steps = Stepper(monitor, layout).feed(samples)
    inputs = inputs_for(monitor)
    window = 1
    if inputs == "windows":
        running = int((steps.reasons == 0).sum())
        window = max(
            registry.find(name).window(options, running) for name, options in choices(monitor).items()
        )

    usable = usable_steps(monitor, steps, window)
    fitted = _by_mode(monitor, layout, steps, usable, window, samples.words, lines)
    X = windows(steps.values, window) if inputs == "windows" else steps.values
    baselines = []
    for number, (mode, at) in enumerate(fitted.items()):

        def share_done(share: float, number: int = number) -> None:
            progress((number + share) / len(fitted))

        budget = budget_for(monitor, layout.period)
        try:
            calibration = calibrate(choices(monitor), inputs, X, at - window + 1, budget, share_done)
        except ValueError as error:
            raise UserError(str(error)) from error
        relations = Relations.fit(steps.values[at])
        baselines.append(
            Baseline(mode=mode, members=calibration.members, limits=calibration.limits, relations=relations)
        )
        title = f'Mode "{mode_name(mode, samples.words)}": ' if monitor.mode else ""
        lines += findings(title, calibration, budget, layout.period, steps.times[window - 1 :])

    used = steps.times[np.concatenate(list(fitted.values()))]
    report = Report(first=int(used.min()), last=int(used.max()), steps=len(used), lines=lines)
    layout = with_habits(layout, steps)
    settings = shaping_settings(monitor)
    return Model(
        settings=settings, inputs=inputs, window=window, layout=layout, baselines=baselines, report=report
    )


def choices(monitor: Monitor) -> dict[str, Options]:
    return {name: monitor.options_for(name) for name in monitor.detectors}


def budget_for(monitor: Monitor, period: int) -> Budget:
    """A series is budgeted in episodes over time, and parts and frames as a share. Bursts meet both."""
    alarms = monitor.false_alarms_per_week * period / (7 * _DAY)
    reviews = monitor.reviews_per_day * period / _DAY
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
        a_day = _DAY / period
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
        more = f", and {len(named) - 5} more" if len(named) > 5 else ""
        lines.append(
            f"These stretches do not look normal, and were left out, so the like will be flagged:"
            f" {', '.join(named[:5])}{more}."
        )
    return lines


def usable_steps(monitor: Monitor, steps: Steps, window: int) -> Array:
    """Which steps end a window of a running machine with every sensor alive."""
    sound = streak(np.isfinite(steps.values.sum(axis=1))) >= window
    usable: Array = sound & (steps.ages >= window)
    if monitor.run_when and monitor.kind == "series":
        # The last steps before a stop are the machine coasting down.
        usable &= streak(steps.reasons[::-1] != Reason.MACHINE_OFF, len(usable))[::-1] > monitor.steps_to_open
    return usable


def _by_mode(
    monitor: Monitor,
    layout: Layout,
    steps: Steps,
    usable: Array,
    window: int,
    words: dict[float, str],
    lines: list[str],
) -> dict[float, Array]:
    """The usable steps of each mode that has enough of them."""
    least = needed(inputs_for(monitor), window)
    modes, counts = np.unique(steps.modes[usable], return_counts=True)
    if len(modes) > MOST_MODES:
        raise UserError(f'mode "{monitor.mode}" has {len(modes)} values, and the limit is {MOST_MODES}.')
    if not (counts >= least).any():
        raise UserError(_too_little(layout, steps, int(counts.max(initial=0)), least, window))
    if thin := [mode_name(mode, words) for mode in modes[counts < least].tolist()]:
        lines.append(f"These modes have fewer than {least} steps, and stay unknown: {', '.join(thin)}.")
    return {mode: np.flatnonzero(usable & (steps.modes == mode)) for mode in modes[counts >= least].tolist()}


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
