"""A back-test in a few lines, for people and for programs."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from offnominal_agent.config import Duration
from offnominal_agent.core.timestamps import moment
from offnominal_training.backtest.job import Backtest

_ALARMS_NAMED = 5


def summary(result: Backtest) -> dict[str, Any]:
    return {
        "monitor": result.request.name,
        "model": result.request.model.version,
        "steps": len(result.replay.steps.times),
        "unscored": result.unscored,
        "alarms": result.episodes.alarms,
        "reviews": len(result.episodes) - result.episodes.alarms,
        "other_episodes": len(result.replay.episodes),
        "labels": result.truth_from,
        "figures": result.metrics and asdict(result.metrics),
        "notes": result.notes,
    }


def headlines(result: Backtest) -> list[tuple[str, str, str]]:
    """Each figure's name, its value, and what qualifies it."""
    count, episodes = len(result.replay.steps.times), result.episodes
    unscored = ", ".join(f"{steps:,} {reason.replace('_', ' ')}" for reason, steps in result.unscored.items())
    lines = [
        (
            "Frames scored" if result.images else "Steps scored",
            f"{count - sum(result.unscored.values()):,} of {count:,}",
            unscored,
        ),
        ("Alarms", f"{episodes.alarms:,}", f"and {len(episodes) - episodes.alarms:,} for review"),
    ]
    if result.replay.episodes:
        lines.append(("Instrument and mode episodes", f"{len(result.replay.episodes):,}", ""))
    if (metrics := result.metrics) is None:
        return lines
    reviewed = f"{metrics.reviewed_only:,} more went to review; " if metrics.reviewed_only else ""
    lines.append(
        ("Faults caught", f"{metrics.caught:,} of {metrics.faults:,}", f"{reviewed}by {result.truth_from}")
    )
    if metrics.median_delay_seconds is not None:
        lines.append(("Delay", str(Duration(metrics.median_delay_seconds)), "median, to the first alarm"))
    if metrics.false_alarms_per_week is None:
        lines.append(("False alarms", f"{metrics.false_alarms:,}", ""))
    else:
        basis = f"{metrics.false_alarms:,} in {Duration(metrics.normal_seconds or 0)} of normal running"
        lines.append(("False alarms a week", f"{metrics.false_alarms_per_week:,.1f}", basis))
    if metrics.f1 is not None:
        shares = f"alarms on {metrics.recall:.0%} of faulty steps"
        if metrics.false_alarm_share is not None:
            shares += f" and {metrics.false_alarm_share:.1%} of normal ones"
        lines.append(("F1", f"{metrics.f1:.2f}", shares))
    return lines


def describe(result: Backtest) -> list[str]:
    title = f"{result.request.name}: {result.request.path} through model {result.request.model.version}"
    lines = [f"{name}: {value}" + (f" ({note})" if note else "") for name, value, note in headlines(result)]
    return [title, *(f"  {line}" for line in [*lines, *_first_alarms(result), *result.notes])]


def _first_alarms(result: Backtest) -> Iterator[str]:
    alarmed, zone = result.episodes.alarmed, ZoneInfo(result.request.monitor.timezone)
    for at in [] if result.images else np.flatnonzero(alarmed >= 0)[:_ALARMS_NAMED].tolist():
        raised = moment(result.replay.steps.times[alarmed[at]], zone)
        yield f"Alarm at {raised:%Y-%m-%d %H:%M:%S}: {result.why(at)}"
