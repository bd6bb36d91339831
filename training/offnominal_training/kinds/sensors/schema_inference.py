"""Learns a stream's layout from its history: which channels, how often, and how long each may be silent."""

import re
from typing import Any

import numpy as np
from msgspec.structs import replace

from offnominal_agent.config import Duration, Monitor
from offnominal_agent.config.schema import matches
from offnominal_agent.core.angles import arc_of, is_wrapping_angle, jumps_a_turn
from offnominal_agent.core.channel_names import is_compass
from offnominal_agent.core.conditions import MOST_CONDITIONS
from offnominal_agent.core.counters import CounterFalls
from offnominal_agent.core.model import FOREVER, Layout
from offnominal_agent.core.readings import holds
from offnominal_agent.core.rounding import places
from offnominal_agent.core.run_lengths import run_length, spans
from offnominal_agent.core.samples import ABSENT, SECOND, Flag, Samples, Times
from offnominal_agent.core.steps import Steps, settling_time
from offnominal_agent.core.topics import Topics
from offnominal_agent.errors import UserError
from offnominal_agent.kinds.kind import Kind
from offnominal_agent.text import listed
from offnominal_detectors.contract import Array, Floats
from offnominal_training.data.subsample import MOST_ROWS
from offnominal_training.kinds.sensors.conditions import lag_spans
from offnominal_training.kinds.sensors.size_limits import count_steps

_GAP_PERIODS = 10
_LEAST_SILENCE = 10 * SECOND
_LONGEST_HOLD = 3600 * SECOND
_CHANGES_TO_JUDGE = 20
_STEPS_A_ROW = 10
_MOST_RESETS = 2
"""A channel with no counter's name that starts again more often may be a tank."""
_COUNTER_NAME = re.compile(
    r"total|count|energy|k?wh(?![a-z])|hours|runtime|cycles|starts|(?<!dia)(?<!para)meter|cumul",
    re.IGNORECASE,
)


def infer_layout(kind: Kind, samples: Samples, notes: list[str]) -> Layout:
    """Adds to `notes` whatever it decides that the user did not ask for."""
    monitor = kind.monitor
    samples = samples.without(int(Flag.RETAINED | Flag.HISTORICAL | Flag.TICK))
    channels = _channels(monitor, samples, notes)
    columns = dict(zip(channels, samples.columns(channels).T, strict=True))
    if serials := [name for name in channels if _is_serial(kind, name, columns[name])]:
        notes.append(f"Left out, since they only number the rows: {', '.join(serials)}.")
        channels = tuple(name for name in channels if name not in serials)
    if counters := tuple(name for name in channels if _is_counter(kind, name, columns[name])):
        notes.append(f"Counters, watched as their rise in a second: {', '.join(counters)}.")
    if not channels:
        raise UserError("its history has no channel with numbers in it. Check `ignore` and `channels`.")
    _check_named(monitor, channels, notes)
    conditions = tuple(name for name in channels if matches(name, monitor.conditions))
    channels = (*(name for name in channels if name not in conditions), *conditions)
    arcs = {name: arc_of(columns[name]) for name in channels if matches(name, monitor.angles)}
    turning = tuple(name for name, (_, is_round) in arcs.items() if is_round and name not in conditions)
    arcs |= _unlisted_arcs(
        {name: columns[name] for name in channels if name not in (*arcs, *counters)}, notes
    )
    if turning := turning if kind.is_continuous else ():
        notes.append(f"Angles that go all round, watched as their turn in a step: {', '.join(turning)}.")

    values = samples.columns(channels)
    present = values != ABSENT
    times = samples.times[present.any(axis=1)]
    whole = present.all(axis=1).sum() >= 0.9 * len(times)
    reports = [times] if whole else [samples.times[column] for column in present.T]
    period = monitor.period.micros if monitor.period else min(_interval(times) for times in reports)
    if kind.is_continuous:
        rule = "series" if whole and not monitor.period else "grid"
    else:
        rule = "grid" if monitor.period or (not whole and Topics(monitor).topic_per_tag) else "rows"

    if not whole and not monitor.period and rule == "grid":
        period = _past_bursts(monitor, samples, period, _silence(times, period), notes)
    silence = _silence(times, period)
    # Rows with no time that were received in one burst tell as little of the pace as a file's do.
    paceless = not samples.received[0] or period < SECOND // 1000
    if not monitor.period and paceless and (samples.flags & int(Flag.UNTIMED)).all():
        notes.append("The history has no times, so budgets assume a row a second. Set `period` if it is not.")
        period, silence = SECOND, FOREVER
    hold = [_hold(samples.times[kept], values[kept, column], period) for column, kept in enumerate(present.T)]
    return Layout(
        channels=channels,
        rule=rule,  # type: ignore[arg-type]
        period=period,
        silence=silence,
        hold=np.array(hold),
        counters=counters,
        stuck_after=np.full(len(channels), FOREVER),
        usual=np.zeros((2, len(channels))),
        settle=settling_time(period),
        shortest_gap=_shortest_gap(times, period, rule) if kind.is_continuous and silence < FOREVER else 0,
        angles={name: middle for name, (middle, _) in arcs.items()},
        turning=turning,
        conditions=conditions,
        lags=lag_spans(int(np.ptp(times)) // period, period) if conditions and kind.is_continuous else (),
        lags_run_idle=_holds_stops(monitor, samples, period),
    )


def _unlisted_arcs(columns: dict[str, Floats], notes: list[str]) -> dict[str, tuple[float, bool]]:
    """Unwrapping an arc hides nothing. To watch only an angle's turn is left to the user."""
    found = {name: arc_of(column) for name, column in columns.items() if is_wrapping_angle(name, column)}
    arcs = {name: found[name] for name, (_, is_round) in found.items() if not is_round}
    if arcs:
        notes.append(f"Angles, read so that 359° lies next to 0°: {listed(list(arcs))}.")
    others = (name for name in columns if name not in arcs)
    if doubtful := [
        name for name in others if name in found or is_compass(name) or jumps_a_turn(columns[name])
    ]:
        notes.append(f"If these are degrees that wrap, list them under `angles`: {listed(doubtful)}.")
    return arcs


def _check_named(monitor: Monitor, channels: tuple[str, ...], notes: list[str]) -> None:
    """A name that matches nothing is most likely misspelt."""
    for key in ("conditions", "angles", "only_high", "only_low", "units"):
        known = (*channels, *monitor.context)
        for pattern in getattr(monitor, key):
            if not any(matches(name, (pattern,)) for name in (known if key == "units" else channels)):
                problem = f'"{pattern}" under `{key}` matches no channel. It has: {listed(channels, 40)}.'
                if key == "conditions":
                    raise UserError(problem)
                notes.append(problem)
    count = sum(matches(name, monitor.conditions) for name in channels)
    if count == len(channels):
        raise UserError("every channel is one of its `conditions`, so none is left to watch.")
    if count > MOST_CONDITIONS:
        raise UserError(f"it has {count} `conditions`, and the limit is {MOST_CONDITIONS}.")


def _holds_stops(monitor: Monitor, samples: Samples, period: int) -> bool:
    """Whether the machine's stops are rows of the history more often than gaps in it, or it never stops."""
    if not monitor.run_when:
        return True
    running = samples.columns((monitor.run_when.channel,))[:, 0]
    stops = spans(~holds(monitor.run_when, running[np.isfinite(running)]))
    return bool(len(stops) > np.count_nonzero(np.diff(samples.times) > _GAP_PERIODS * period))


def _shortest_gap(times: Times, period: int, rule: str) -> int:
    """Well under the period, and under all but the rarest gaps of the history."""
    gaps = np.diff(times)
    rarest = np.quantile(gaps[gaps > 0], 0.005) if rule == "series" and (gaps > 0).any() else period
    return max(round(min(0.6 * period, 0.9 * rarest)), 1)


def with_channel_stats(layout: Layout, steps: Steps) -> Layout:
    """Adds each channel's range while running, and how long it may sit still before it counts as stuck."""
    values = steps.values[steps.reasons == 0, : len(layout.channels)]
    stuck_after = np.full(len(layout.channels), FOREVER)
    for column, readings in enumerate(values.T[: len(layout.watched)]):
        if layout.channels[column] in layout.turning:
            continue
        same = readings[1:] == readings[:-1]
        if (np.abs(np.diff(readings)) > 0).sum() >= _CHANGES_TO_JUDGE and len(np.unique(readings)) > 3:
            stuck_after[column] = max(30, 10 * run_length(same).max())
    # One dropout to zero in history must not make zero a usual value.
    low, high = np.nanquantile(values, [0.01, 0.99], axis=0)
    usual = np.array([low - (high - low) / 4, high + (high - low) / 4])
    return replace(layout, stuck_after=stuck_after, usual=usual, places=places(values))


def _channels(monitor: Monitor, samples: Samples, notes: list[str]) -> tuple[str, ...]:
    readable = np.isfinite(samples.values).sum(axis=0)
    reported = (samples.values != ABSENT).sum(axis=0)
    for name in monitor.operation:
        if not np.isfinite(samples.columns((name,))).any():
            raise UserError(f'its history has no values for "{name}". It has: {", ".join(samples.channels)}.')
    worded: Any = np.isin(samples.values, list(samples.words)).any(axis=0) if samples.words else readable < 0
    channels: list[str] = []
    thin: list[str] = []
    for name, good, count, words in zip(samples.channels, readable, reported, worded, strict=True):
        if good and not words and monitor.watches(name) and not _was_renamed(name, samples):
            (channels if 2 * good > count else thin).append(name)
    if thin:
        notes.append(f"Left out, since most of their values are missing: {', '.join(thin)}.")
    return tuple(channels)


def _was_renamed(name: str, samples: Samples) -> bool:
    """A topic's only sensor is called "value" until a second one speaks, and then goes by its own name."""
    return name == "value" and bool((samples.columns((name,))[len(samples) // 2 + 1 :] == ABSENT).all())


def _is_serial(kind: Kind, name: str, readings: Floats) -> bool:
    """A message's or a part's number, which says nothing of the machine."""
    readings = readings[np.isfinite(readings)]
    change = np.diff(readings)
    if len(change) < 10 or (readings % 1).any() or kind.monitor.declares_counter(name):
        return False
    return bool((change == 1).mean() >= 0.9 or (not kind.is_continuous and (change > 0).all()))


def _is_counter(kind: Kind, name: str, readings: Floats) -> bool:
    """A warm-up and a filling tank only rise too, so it takes a counter's name or a steady pace as well."""
    if kind.monitor.declares_counter(name):
        return True
    readings = readings[np.isfinite(readings)]
    change = np.diff(readings)
    rises, falls = (change > 0).sum(), change < 0
    if not kind.is_continuous or rises < 30 or 5 * falls.sum() > rises:
        return False
    doubted = CounterFalls.start(readings[:1]).doubted(readings[1:, None])[:, 0]
    leaps_back = doubted & (change > 0)
    # A reading that comes down step by step has many falls that nothing takes back.
    if 20 * (falls.sum() - leaps_back.sum()) > rises:
        return False
    if _COUNTER_NAME.search(name):
        return True
    is_large = np.abs(change) > 10 * np.median(change[change > 0])
    resets = (falls & is_large).sum() - (leaps_back & is_large).sum()
    sound = change[~doubted]
    paces = [third.mean() for third in np.array_split(sound, 3)]
    return bool(resets <= _MOST_RESETS and (sound > 0).mean() >= 0.9 and max(paces) < 1.5 * min(paces))


def _interval(times: Times) -> int:
    """The usual time between reports, to two figures. Several reports may share a coarse time stamp."""
    gaps = np.diff(times)
    if not (gaps > 0).any():
        return SECOND if len(times) > 1 else _LONGEST_HOLD
    usual = np.median(gaps[gaps > 0]) * ((gaps > 0).mean() if (gaps == 0).mean() > 0.25 else 1)
    return _two_figures(usual)


def _past_bursts(monitor: Monitor, samples: Samples, period: int, silence: int, notes: list[str]) -> int:
    """A longer period, where the pace inside a tag's bursts would fill a huge grid with held values."""
    steps = count_steps(monitor, samples, period, silence)
    if steps <= max(MOST_ROWS, _STEPS_A_ROW * len(samples)):
        return period
    longer = _two_figures(period * steps / (_STEPS_A_ROW * len(samples)))
    notes.append(
        f"Some readings come {Duration(period / SECOND)} apart, but seldom, so steps are "
        f"{Duration(longer / SECOND)} apart. Set `period` for another spacing."
    )
    return longer


def _two_figures(micros: float) -> int:
    return max(round(float(f"{micros:.2g}")), 1)


def _silence(times: Times, period: int) -> int:
    return max(_GAP_PERIODS * period, 3 * _long_gap(times), _LEAST_SILENCE)


def _long_gap(times: Times) -> int:
    """The longest silence that is a habit. The very longest are taken to be outages."""
    gaps = np.sort(np.diff(times))
    return int(gaps[max(len(gaps) * 99 // 100 - 2, len(gaps) // 2)]) if len(gaps) else 0


def _hold(times: Times, readings: Array, period: int) -> int:
    """Long enough for a source that reports only on change, even if this history repeats each value."""
    changes = times[np.concatenate([[True], readings[1:] != readings[:-1]])]
    unchanged = int(np.diff(changes, append=times[-1]).max()) if len(changes) > 1 else _LONGEST_HOLD
    return max(_GAP_PERIODS * period, 3 * _long_gap(times), min(3 * unchanged, _LONGEST_HOLD))
