"""The sentences and tables that the printed summary and the report share."""

from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from offnominal_agent.config import Duration
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.samples import DAY
from offnominal_agent.core.timestamps import moment, spelled
from offnominal_training.backtest.faults import KnownFault
from offnominal_training.backtest.job import Backtest
from offnominal_training.backtest.metrics import DetectionMetrics
from offnominal_training.backtest.run import began, raised
from offnominal_training.backtest.truth import LEAD_UP

Headline = tuple[str, str, str]
"""A figure's name, its value, and what qualifies it."""
CHANCE = (
    f"Any alarm in the {LEAD_UP // DAY} days before a failure counts as a warning, and not as a false alarm."
    " Judge by its channels whether it is related."
)
_UNWARNED = {
    "alarm": "No warning, but an alarm sounded as it happened.",
    "already in alarm": "No warning, apart from an alarm that was already standing.",
}


@dataclass(frozen=True, slots=True)
class TextTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    total: int


def local(result: Backtest, time: int) -> str:
    return f"{moment(time, ZoneInfo(result.request.monitor.timezone)):%Y-%m-%d %H:%M:%S}"


def headlines(result: Backtest) -> list[Headline]:
    run, metrics, count = result.run, result.assessment.metrics, len(result.run.steps.times)
    steps = "Frames" if result.images else "Steps"
    unscored = ", ".join(f"{many:,} {reason.replace('_', ' ')}" for reason, many in result.unscored.items())
    lines = [
        (f"{steps} scored", f"{count - sum(result.unscored.values()):,} of {count:,}", unscored),
        ("Alarms", f"{len(run.alarms):,}", f"and {len(run.reviews):,} for review"),
    ]
    if run.changes:
        wear = sum(each.alarmed is not None for each in run.changes)
        lines.append(("Changes", f"{len(run.changes):,}", f"{wear:,} of the alarms" if wear else ""))
    if run.others:
        lines.append(("Instrument and mode episodes", f"{len(run.others):,}", ""))
    if metrics.time_in_alarm is not None:
        whole = steps.lower() if metrics.normal_seconds is None else "running"
        basis = f"of normal {whole}" if result.truth.source else f"of the {whole} scored"
        lines.append(("Time in alarm", _share(metrics.time_in_alarm), basis))
    return lines + _figures(result, metrics) if result.truth.source else lines


def _figures(result: Backtest, metrics: DetectionMetrics) -> list[Headline]:
    reviewed = f"{metrics.reviewed_only:,} more went to review; " if metrics.reviewed_only else ""
    lines = [("Faults caught", _caught(metrics), f"{reviewed}by {result.truth.source}")]
    if lead_ups := [each.lead_up for each in result.assessment.faults if each.lead_up]:
        warned, stood = sum(bool(each.warning) for each in lead_ups), sum(each.stood for each in lead_ups)
        lasted = f"{stood:,} by an alarm that lasted until the failure" if warned else ""
        lines.append(("Failures warned of", f"{warned:,} of {len(lead_ups):,}", lasted))
    if metrics.median_delay_seconds is not None:
        lines.append(("Delay", str(Duration(metrics.median_delay_seconds)), "median, to the first alarm"))
    if metrics.false_alarms_per_week is None:
        basis = "no normal running is left to count them in" if metrics.time_in_alarm is None else ""
        lines.append(("False alarms", f"{metrics.false_alarms:,}", basis))
    else:
        basis = f"{metrics.false_alarms:,} in {Duration(metrics.normal_seconds or 0)} of normal running"
        lines.append(("False alarms a week", _false_alarms(metrics), basis))
    if metrics.f1 is not None:
        shares = f"anomalies in {metrics.recall:.0%} of faulty steps"
        if metrics.false_alarm_share is not None:
            shares += f" and {metrics.false_alarm_share:.1%} of normal ones"
        lines.append(("F1", f"{metrics.f1:.2f}", shares))
    return lines


def failures(result: Backtest) -> list[tuple[str, list[str]]]:
    """For each failure, its time and name, and what came before it."""
    return [
        (f"{local(result, each.start)} {each.kind or 'failure'}", _lead_up(each))
        for each in result.assessment.faults
        if each.lead_up
    ]


def _lead_up(failure: KnownFault) -> list[str]:
    assert failure.lead_up is not None
    alarms, warning, sign = failure.lead_up.alarms, failure.lead_up.warning, failure.lead_up.sign

    def told(episode: Episode, since: int, *, stood: bool = False) -> tuple[str, str]:
        stood = stood or episode.ended >= failure.start
        length = spelled(episode.ended - since) if episode.ended > since else "one step"
        lasted = "until the failure" if stood else length
        return f"{spelled(failure.start - since)} ahead", f"lasted {lasted}: {episode.summary}"

    if warning is None:
        lines = [_UNWARNED.get(failure.outcome, "No warning by an alarm.")]
    else:
        ahead, lasted = told(warning, began(warning), stood=failure.lead_up.stood)
        lines = [f"Warned {ahead}, by an alarm that {lasted}"]
    for name, alarm in (("first", alarms[0]), ("last", alarms[-1])) if alarms else ():
        if alarm is not warning:
            ahead, lasted = told(alarm, began(alarm))
            lines.append(f"The {name} of {len(alarms):,} alarms came {ahead}, and {lasted}")
    if sign:
        ahead, lasted = told(sign, raised(sign))
        lines.append(f"A {'change' if sign.kind == 'change' else 'review'} was raised {ahead}, and {lasted}")
    return lines


def budget_table(result: Backtest) -> TextTable | None:
    if not result.budgets:
        return None
    weekly = result.assessment.metrics.false_alarms_per_week is not None
    false_alarms = "False alarms a week" if weekly else "False alarms"
    header = (result.budgets[0].setting, "Alarms", "Faults caught", false_alarms, "Time in alarm")
    rows = [
        (
            f"{each.value:g}{' (now)' * each.is_current}",
            f"{each.alarms:,}",
            _caught(each.metrics),
            _false_alarms(each.metrics),
            _share(each.metrics.time_in_alarm),
        )
        for each in result.budgets
    ]
    return TextTable("What other budgets would have caught", header, rows, len(rows))


def _caught(metrics: DetectionMetrics) -> str:
    return f"{metrics.caught:,} of {metrics.faults:,}"


def _false_alarms(metrics: DetectionMetrics) -> str:
    weekly = metrics.false_alarms_per_week
    return f"{metrics.false_alarms:,}" if weekly is None else f"{weekly:,.1f}"


def _share(share: float | None) -> str:
    if share is None:
        return "-"
    return "under 0.1%" if 0 < share < 0.0005 else f"{share:.1%}"
