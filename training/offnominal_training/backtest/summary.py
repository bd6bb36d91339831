"""A back-test in a few lines, for people and for programs."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.timestamps import iso
from offnominal_training.backtest import wording
from offnominal_training.backtest.faults import KnownFault
from offnominal_training.backtest.job import Backtest, BudgetResult
from offnominal_training.backtest.records import records
from offnominal_training.backtest.run import began, raised

_EPISODES_NAMED = 5
_FAILURES_NAMED = 20


def summary(result: Backtest) -> dict[str, Any]:
    run, metrics = result.run, result.assessment.metrics
    numbers = {id(episode): number for number, episode in enumerate(run.episodes, 1)}
    return {
        "monitor": result.request.name,
        "model": result.request.model.version,
        "steps": len(run.steps.times),
        "unscored": result.unscored,
        "alarms": len(run.alarms),
        "reviews": len(run.reviews),
        "changes": len(run.changes),
        "other_episodes": len(run.others),
        "time_in_alarm": metrics.time_in_alarm,
        "labels": result.truth.source,
        "figures": asdict(metrics) if result.truth.source else None,
        "failures": [_failure(each, numbers) for each in result.assessment.faults if each.lead_up],
        "budgets": [_budget(each) for each in result.budgets],
        "notes": result.notes,
        "episodes": records(result.request.name, run.episodes),
    }


def _failure(failure: KnownFault, numbers: dict[int, int]) -> dict[str, Any]:
    """`numbers` holds each episode's id in the summary."""
    assert failure.lead_up is not None
    warning, sign = failure.lead_up.warning, failure.lead_up.sign

    def cited(episode: Episode, time: int) -> dict[str, Any]:
        ahead = (failure.start - time) / SECOND
        return {"episode": numbers[id(episode)], "seconds_ahead": ahead, "summary": episode.summary}

    return {
        "start": iso(failure.start),
        "end": iso(failure.end),
        "kind": failure.kind,
        "outcome": failure.outcome,
        "warning": cited(warning, began(warning)) | {"lasted": failure.lead_up.stood} if warning else None,
        "alarms": [cited(each, began(each)) for each in failure.lead_up.alarms],
        "earlier": cited(sign, raised(sign)) if sign else None,
    }


def _budget(each: BudgetResult) -> dict[str, Any]:
    row = {"setting": each.setting, "value": each.value, "current": each.is_current, "alarms": each.alarms}
    return row | {"figures": asdict(each.metrics)}


def describe(result: Backtest) -> list[str]:
    title = f"{result.request.name}: {result.request.path} through model {result.request.model.version}"
    lines = [
        f"{name}: {value}" + (f" ({note})" if note else "") for name, value, note in wording.headlines(result)
    ]
    lines += [*_failures(result), *_first_episodes(result), *_budgets(result), *result.notes]
    return [title, *(f"  {line}" for line in lines)]


def _failures(result: Backtest) -> Iterator[str]:
    failures = wording.failures(result)
    for title, sentences in failures[:_FAILURES_NAMED]:
        yield title
        yield from (f"  {sentence}" for sentence in sentences)
    if len(failures) > _FAILURES_NAMED:
        yield f"The report has the other {len(failures) - _FAILURES_NAMED:,} failures."
    if failures:
        yield wording.CHANCE


def _first_episodes(result: Backtest) -> Iterator[str]:
    if result.images:
        return
    for each in result.run.alarms[:_EPISODES_NAMED]:
        yield f"Alarm at {wording.local(result, began(each))}: {each.summary}"
    for each in result.run.changes[:_EPISODES_NAMED]:
        yield f"Change at {wording.local(result, raised(each))}: {each.summary}"


def _budgets(result: Backtest) -> Iterator[str]:
    if table := wording.budget_table(result):
        yield f"{table.title}:"
        rows = [table.header, *table.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
