"""Fits the candidates and puts them to the gate. It touches no file, so it can run on any machine."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.model import Model
from offnominal_agent.core.run_lengths import run_length
from offnominal_agent.store.training_records import Check, LabelConflict
from offnominal_detectors.contract import Progress, silent
from offnominal_training.calibration.calibrate import Budget, needed
from offnominal_training.data.segments import Segment
from offnominal_training.kinds.trainer import Predictor, Refit
from offnominal_training.retrain.conflicts import find_conflicts
from offnominal_training.retrain.dataset import RetrainData
from offnominal_training.retrain.gate import Gate, episodes_named, faults_help
from offnominal_training.retrain.labelled_faults import LabelledFaults

HELD_OUT = 0.25
WORTH_LEARNING = 0.1
"""History alone is worth a candidate once it has grown by this share."""


@dataclass(frozen=True, slots=True)
class LabelChanges:
    """What people have said since the current model was made."""

    new_normal_ids: list[int]
    """Episodes labelled normal that it has not learned."""
    withdrawn: bool
    """It has learned an episode that is no longer labelled normal, or a baseline that no longer counts."""
    baseline: bool
    untried: bool
    """No candidate has yet been made with these labels, this logbook and this reference period."""
    history_after: int
    """Earlier history has already been offered to a candidate."""
    logbook: bool = False
    """An entry has been recorded or retracted."""
    faults: bool = False
    """Its detector can learn from labelled faults, and these are not the ones that it was offered."""

    @property
    def moves_normal(self) -> bool:
        return bool(self.new_normal_ids) or self.withdrawn or self.baseline

    @property
    def from_people(self) -> bool:
        return self.moves_normal or self.logbook or self.faults


@dataclass(frozen=True, slots=True)
class Candidate:
    model: Model
    checks: list[Check]
    through: int
    """The end of the history that has now been tried."""
    learned: list[int]
    """The episodes labelled normal that it was fitted on."""
    conflicts: list[LabelConflict]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def split(data: RetrainData) -> tuple[Segment, Segment]:
    """The history that may be learned, and its latest part, which tests the candidates."""
    history, count = data.history, len(data.history)
    # Too few steps to tell anything are better learned than held out.
    cut = count if count * HELD_OUT < 2 * data.current.window else round(count * (1 - HELD_OUT))
    return history.take(np.arange(cut)), history.take(np.arange(cut, count))


def is_due(changes: LabelChanges, history: Segment, current: Model) -> bool:
    return (changes.from_people and changes.untried) or _enough(history, changes.history_after, current)


def _enough(history: Segment, after: int, current: Model) -> bool:
    fresh = (history.times > after) & (history.reasons == 0)
    worth = WORTH_LEARNING * min(current.report.steps, len(history))
    return bool(fresh.sum() >= max(worth, 2 * needed(current.inputs, current.window)))


def best_candidate(data: RetrainData, changes: LabelChanges, progress: Progress) -> Candidate | None:
    """The candidate that passes, or else the last that was tried. None if there is nothing to learn."""
    trainer, current = data.trainer, data.current_predictor()
    reference_model = _fit_reference(data, lambda share: progress(0.4 * share))
    conflicts = _conflicts(data, changes.new_normal_ids, current, reference_model)
    conflicting = {each.normal for each in conflicts}
    rest = replace(
        changes, new_normal_ids=[each for each in changes.new_normal_ids if each not in conflicting]
    )
    # With nothing else to learn, the candidate that conflicts is kept, for a person who wants to force it.
    if conflicts and rest.from_people:
        data, changes = data.without(conflicting), rest
        reference_model = _fit_reference(data, silent)
    by_reference = trainer.predictor(reference_model)

    learnable, unseen = split(data)
    admitted = _passed_by(by_reference, learnable, data)
    if not is_due(changes, admitted, data.current):
        return None
    through = int(admitted.times.max(initial=changes.history_after))
    if changes.withdrawn or changes.baseline:
        # That the current model raised no episode here is no sign that it is normal.
        unseen = _passed_by(by_reference, unseen, data)

    trials = trainer.trials(unseen, reference_model) or trainer.trials(data.reference, reference_model)
    wear = trainer.wear(data.reference, admitted, reference_model)
    gate = Gate(
        data, current, by_reference, unseen, trials, wear, changes.new_normal_ids, changes.moves_normal
    )

    def examine(model: Model) -> list[Check]:
        checks = gate.examine(trainer.predictor(model), trainer.predictor(model, adapts=True))
        if not (is_due(replace(changes, faults=False), admitted, data.current) or data.current.is_taught):
            checks.append(faults_help(model, list(data.faults)))
        return checks

    candidate = None
    if len(admitted) >= needed(reference_model.inputs, reference_model.window):
        trainer.notes = [
            *_notes(data),
            f"Besides the reference period, learned from {len(admitted):,} recorded steps.",
        ]
        whole_share = len(data.reference) / (len(data.reference) + len(admitted))
        budget = _with_tail_in(trainer.budget(data.current.layout.period), whole_share)
        model = trainer.refit(
            _task(data, [data.reference, admitted], budget), lambda share: progress(0.5 + 0.4 * share)
        )
        candidate = Candidate(model, examine(model), through, list(data.normal), conflicts)
    if changes.from_people and not (candidate and candidate.passed):
        # History that has begun to wear must not keep a person's labels from taking effect.
        candidate = Candidate(
            reference_model, examine(reference_model), through, list(data.normal), conflicts
        )
    return candidate


def _notes(data: RetrainData) -> list[str]:
    return [f"Learned as normal: {episodes_named(list(data.normal))}."] if data.normal else []


def _fit_reference(data: RetrainData, progress: Progress) -> Model:
    """A model of the reference period and the labels alone."""
    trainer = data.trainer
    trainer.notes = _notes(data)
    budget = trainer.budget(data.current.layout.period)
    return trainer.refit(_task(data, [data.reference], budget), progress)


def _task(data: RetrainData, history: list[Segment], budget: Budget) -> Refit:
    return Refit(data.current, history, list(data.normal.values()), budget, list(data.faults.values()))


def _conflicts(
    data: RetrainData, new_normal: list[int], current: Predictor, with_all: Model
) -> list[LabelConflict]:
    if not (new_normal and data.faults):
        return []
    faults = LabelledFaults(data, current)

    @cache
    def lost_by(learned: tuple[int, ...]) -> set[int]:
        left_out = set(new_normal) - set(learned)
        model = _fit_reference(data.without(left_out), silent) if left_out else with_all
        return set(faults.lost_by(data.trainer.predictor(model)))

    return find_conflicts(new_normal, lost_by)


def _with_tail_in(budget: Budget, share: float) -> Budget:
    """For a training set of which only this share still has its highest scores.

    Recorded history lacks every part that was flagged. A limit at the usual share of it would sit too low,
    and lower again after each retrain.
    """
    return budget if budget.episodes else Budget(budget.alarm * share, budget.review * share, episodes=False)


def _passed_by(reference_model: Predictor, history: Segment, data: RetrainData) -> Segment:
    """The history that the reference period vouches for. Wear cannot creep past it a week at a time."""
    verdicts = reference_model(history)
    window, rule = data.current.window, data.rule
    unknown_mode = (verdicts == Verdict.UNKNOWN) & (history.ages >= window)
    # A lone flagged step opens no episode, and leaving those out would cut the tail off normal scores.
    doubted = rule.sustained(verdicts, Verdict.REVIEW) | unknown_mode
    reach = window + rule.delay - 1 if window > 1 else 0
    after, before = run_length(~doubted, reach + 1), run_length(~doubted[::-1], reach + 1)[::-1]
    return history.where((after > reach) & (before > reach))
