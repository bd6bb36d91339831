"""Fits the candidates and puts them to the gate. It touches no file, so it can run on any machine."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from offnominal_agent.config import Monitor
from offnominal_agent.core.decide import Verdict
from offnominal_agent.core.model import Model
from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.streaks import streak
from offnominal_agent.store.facts import Check
from offnominal_detectors.contract import Progress
from offnominal_training.calibrate import needed
from offnominal_training.fitting import budget_for
from offnominal_training.retrain.clips import Clip
from offnominal_training.retrain.gate import Examiner, episodes_named
from offnominal_training.retrain.material import Judging, Material

HELD_OUT = 0.25
WORTH_LEARNING = 0.1
"""History alone is news once it has grown by this share."""


@dataclass(frozen=True, slots=True)
class News:
    """What people have said since the current model was made."""

    taught: list[int]
    """Episodes labelled normal that it has not learned."""
    withdrawn: bool
    """It has learned an episode that is no longer labelled normal."""
    baseline: bool
    untried: bool
    """No candidate has yet been made with these labels and this reference period."""
    history_after: int
    """Earlier history has already been offered to a candidate."""

    @property
    def from_people(self) -> bool:
        return bool(self.taught) or self.withdrawn or self.baseline


@dataclass(frozen=True, slots=True)
class Entry:
    model: Model
    checks: list[Check]
    through: int
    """The end of the history that has now been tried."""

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def split(material: Material) -> tuple[Clip, Clip]:
    """The history that may be learned, and its latest part, which tests the candidates."""
    history, count = material.history, len(material.history)
    # Too few steps to tell anything are better learned than held out.
    cut = count if count * HELD_OUT < 2 * material.current.window else round(count * (1 - HELD_OUT))
    return history.take(np.arange(cut)), history.take(np.arange(cut, count))


def is_due(news: News, history: Clip, current: Model) -> bool:
    return (news.from_people and news.untried) or _enough(history, news.history_after, current)


def _enough(history: Clip, after: int, current: Model) -> bool:
    fresh = (history.times > after) & (history.reasons == 0)
    worth = WORTH_LEARNING * min(current.report.steps, len(history))
    return bool(fresh.sum() >= max(worth, 2 * needed(current.inputs, current.window)))


def contest(material: Material, news: News, progress: Progress) -> Entry | None:
    """The candidate that passes, or else the last that was tried. None if there is nothing to learn."""
    subject, lessons = material.subject, list(material.normal.values())
    notes = [f"Learned as normal: {episodes_named(list(material.normal))}."] if lessons else []
    anchor = subject.fit([material.reference], lessons, notes, lambda share: progress(0.4 * share))
    by_anchor = subject.judging(anchor)

    learnable, unseen = split(material)
    admitted = _passed_by(by_anchor, learnable, material)
    if not is_due(news, admitted, material.current):
        return None
    through = int(admitted.times.max(initial=news.history_after))
    if news.withdrawn or news.baseline:
        # That the current model raised no episode here is no sign that it is normal.
        unseen = _passed_by(by_anchor, unseen, material)

    trials = subject.trials(unseen, anchor) or subject.trials(material.reference, anchor)
    wear = subject.wear(material.reference, admitted, anchor)
    current = subject.judging(material.current)
    examiner = Examiner(material, current, by_anchor, unseen, trials, wear, news.taught, news.from_people)

    entry = None
    if len(admitted) >= needed(anchor.inputs, anchor.window):
        notes = [*notes, f"Besides the reference period, learned from {len(admitted):,} recorded steps."]
        whole_share = len(material.reference) / (len(material.reference) + len(admitted))
        model = subject.under(_with_tail_in(material.monitor, whole_share)).fit(
            [material.reference, admitted], lessons, notes, lambda share: progress(0.5 + 0.4 * share)
        )
        entry = Entry(model, examiner.examine(subject.judging(model)), through)
    if news.from_people and not (entry and entry.passed):
        # History that has begun to wear must not keep a person's labels from taking effect.
        entry = Entry(anchor, examiner.examine(by_anchor), through)
    return entry


def _with_tail_in(monitor: Monitor, share: float) -> Monitor:
    """Budgets for a training set of which only this share still has its highest scores.

    Recorded history lacks every part that was flagged. A limit at the usual share of it would sit too low,
    and lower again after each retrain.
    """
    budget = budget_for(monitor, SECOND)
    if budget.episodes or monitor.feed == "video":
        return monitor
    return replace(monitor, alarm_rate=budget.alarm * share, review_rate=budget.review * share)


def _passed_by(anchor: Judging, history: Clip, material: Material) -> Clip:
    """The history that the reference period vouches for. Wear cannot creep past it a week at a time."""
    verdicts = anchor(history)
    window, delay = material.current.window, material.monitor.steps_to_open
    unknown_mode = (verdicts == Verdict.UNKNOWN) & (history.ages >= window)
    # A lone flagged step opens no episode, and leaving those out would cut the tail off normal scores.
    doubted = (streak(verdicts >= Verdict.REVIEW) >= delay) | unknown_mode
    reach = window + delay - 1 if window > 1 else 0
    after, before = streak(~doubted, reach + 1), streak(~doubted[::-1], reach + 1)[::-1]
    return history.where((after > reach) & (before > reach))
