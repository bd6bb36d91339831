"""What keeps a retrain from learning, and what a person can do about it."""

from offnominal_agent.store.training_records import LabelConflict
from offnominal_training.data.learnable import RecordedEpisode, doubted
from offnominal_training.retrain.gate import episodes_named


def on_conflicts(conflicts: list[LabelConflict]) -> list[str]:
    by_faults: dict[tuple[int, ...], list[int]] = {}
    for each in conflicts:
        by_faults.setdefault(tuple(each.faults), []).append(each.normal)
    return [
        f"It cannot learn {episodes_named(normal)}, labelled normal, without missing or playing down"
        f" {episodes_named(list(faults))}, labelled fault. Compare them, and change the label that is wrong."
        " If both are right, these channels cannot tell them apart: take back the normal label."
        for faults, normal in by_faults.items()
    ]


def on_open_episodes(found: list[RecordedEpisode]) -> list[str]:
    """Of those that can last for weeks, with nothing learned meanwhile."""
    lasting = [each.period for each in doubted(found, "retrain") if each.lasts]
    awaiting = [each.id for each in lasting if each.kind == "change" and each.label is None]
    unrepaired = [each.id for each in lasting if each.label or each.kind == "instrument"]
    advice = []
    if awaiting:
        advice.append(
            f"A lasting change awaits an answer in {episodes_named(awaiting)}, and nothing recorded since it"
            " began is learned. Label it normal, fault or sensor."
        )
    if unrepaired:
        advice.append(
            f"A machine or sensor fault is still open in {episodes_named(unrepaired)}, and nothing"
            " recorded since it began is learned. After the repair, declare a new baseline."
        )
    return advice


def on_unusable_baseline(found: list[RecordedEpisode], since: int, until: int) -> str:
    inside = [
        each.period.id
        for each in doubted(found, "baseline")
        if each.period.label and since <= each.period.started <= until
    ]
    if not inside:
        return (
            "Too little has been recorded in the period that was declared as the new baseline."
            " If that period is over, declare a longer one."
        )
    return (
        f"Too little of the declared baseline lies outside {episodes_named(inside)},"
        " labelled fault or sensor. If the repair came later, declare the baseline again from then."
    )
