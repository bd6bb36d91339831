"""What a retrain came to, in words, and what a person can do about it."""

from collections.abc import Iterable
from typing import NamedTuple

from offnominal_agent.core.samples import DAY
from offnominal_agent.core.timestamps import iso_seconds
from offnominal_agent.queries.next_steps import after_failing
from offnominal_agent.store.training_records import Check, Declared, LabelConflict, NextStep
from offnominal_training.data.learnable import RecordedEpisode, doubted
from offnominal_training.data.time_ranges import SKIPPED_LEAD_UP
from offnominal_training.retrain.dataset import RetrainData
from offnominal_training.retrain.gate import MISSED, UNFLAGGED, episodes_named


class Finding(NamedTuple):
    """Its words suit the page and a terminal alike. Each has its own for the next step."""

    words: str
    next_step: NextStep | None = None


NOTHING_NEW = Finding(
    "There is nothing new to learn: no new label or logbook entry, and too little new normal running.", "wait"
)
UNVOUCHED = Finding(
    "The machine no longer runs as it did in the reference period, and no label says that this is normal.",
    "repair",
)
UNFINISHED = Finding("That period is not over yet, so the model may raise false alarms.", "let_it_run")
STILL_LEARNED = Finding(
    "The model from before the retracted repair is no longer kept, so what was learned from it remains.",
    "fit",
)
_LEAD_UP = f"the {SKIPPED_LEAD_UP // DAY} days before a missed failure"


def words(findings: Iterable[Finding]) -> str:
    return " ".join(each.words for each in findings)


def on_refusal(checks: list[Check]) -> list[Finding]:
    return [Finding(each.detail, after_failing(each.name)) for each in checks if not each.passed]


def on_conflicts(conflicts: list[LabelConflict]) -> list[Finding]:
    by_faults: dict[tuple[int, ...], list[int]] = {}
    for each in conflicts:
        by_faults.setdefault(tuple(each.faults), []).append(each.normal)
    return [
        Finding(
            f"It cannot learn {episodes_named(normal)}, labelled normal, without missing or playing down"
            f" {episodes_named(list(faults))}, labelled fault. Compare them, and change the label that is"
            " wrong. If both are right, these channels cannot tell them apart: take back the normal label.",
            "relabel",
        )
        for faults, normal in by_faults.items()
    ]


def on_short_episodes(data: RetrainData) -> list[Finding]:
    if not data.too_short:
        return []
    short = f"Too little was recorded in {episodes_named(data.too_short)}, labelled normal, to learn from."
    return [Finding(f"{short} Let the machine run that way for longer, and label that too.")]


def on_open_episodes(found: list[RecordedEpisode]) -> list[Finding]:
    """Of those that can last for weeks, with nothing learned meanwhile."""
    lasting = [each.period for each in doubted(found, "retrain") if each.lasts]
    awaiting = [each.id for each in lasting if each.kind == "change" and each.label is None]
    unrepaired = [each.id for each in lasting if each.label or each.kind == "instrument"]
    unlearned = "and nothing recorded since it began is learned."
    findings = []
    if awaiting:
        change = f"A lasting change awaits an answer in {episodes_named(awaiting)}"
        findings.append(Finding(f"{change}, {unlearned} Label it normal, fault or sensor.", "label"))
    if unrepaired:
        fault = f"A machine or sensor fault is still open in {episodes_named(unrepaired)}"
        way_out = "After the repair, record it in the logbook or declare a new baseline."
        findings.append(Finding(f"{fault}, {unlearned} {way_out}", "repair"))
    return findings


def on_unusable_baseline(found: list[RecordedEpisode], baseline: Declared, present: int) -> Finding:
    """`present` is by the source's clock."""
    since, until = baseline.since, baseline.until
    inside = [
        each.period.id
        for each in doubted(found, "baseline")
        if each.period.label and since <= each.period.started <= until
    ]
    if inside:
        return Finding(
            f"Too little of the declared baseline lies outside {episodes_named(inside)},"
            " labelled fault or sensor. If the repair came later, declare the baseline again from then.",
            "change_baseline",
        )
    if since > present:
        return Finding(
            f"The baseline begins at {iso_seconds(since)}, and nothing is learned until then.",
            "change_baseline",
        )
    too_little = f"Too little that can be learned was recorded in the baseline from {iso_seconds(since)}"
    if until > present:
        return Finding(f"{too_little}, so far.", "let_it_run")
    return Finding(f"{too_little}, and its period is over.", "change_baseline")


def on_waiting_repair(repair: Declared) -> Finding:
    since = f"since the repair of {iso_seconds(repair.since)}"
    return Finding(f"Too little has been recorded {since} to learn how the machine runs now.", "let_it_run")


def on_missed_failures(data: RetrainData, checks: list[Check]) -> list[Finding]:
    """For a candidate. A check that it failed is told with the others."""
    findings = [
        Finding(check.detail, "unflagged" if UNFLAGGED in check.detail else None)
        for check in checks
        if check.name == MISSED and check.passed
    ]
    if data.overruled:
        labelled = f"{episodes_named(data.overruled)}, labelled normal"
        findings.append(Finding(f"It left out {labelled}, for lying in {_LEAD_UP} or just after one."))
    if data.keeps_lead_up:
        kept = "It is learned all the same, since too little would be left."
        findings.append(Finding(f"The reference period itself lies in {_LEAD_UP}. {kept}", "fit"))
    return findings
