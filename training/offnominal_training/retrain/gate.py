"""The questions that a candidate must answer before it replaces the current model."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import poisson

from offnominal_agent.core.episodes.tracker import EpisodeRule
from offnominal_agent.core.limits import Codes, Verdict
from offnominal_agent.core.model import Model
from offnominal_agent.core.timestamps import iso_seconds, spelled
from offnominal_agent.store.training_records import Check
from offnominal_agent.text import listed
from offnominal_detectors.contract import Array
from offnominal_training.backtest.metrics import EpisodeSpans
from offnominal_training.calibration.contamination import MOST_SHARE
from offnominal_training.data.segments import Segment, joined
from offnominal_training.kinds.trainer import Predictor, Trials, Wear
from offnominal_training.retrain.dataset import RetrainData
from offnominal_training.retrain.labelled_faults import LabelledFaults
from offnominal_training.retrain.missed_failures import Forewarning, forewarnings

SENSITIVITY = 0.9
"""The share of another model's catches, of injected faults, that a candidate must match."""
SENSITIVITY_ONCE_WIDENED = 0.75
"""The same for the larger faults, against a current model that does not know what is now called normal."""
WEAR_UNSEEN = 1.3
"""How many times further than under the reference model wear may go, before a candidate flags it."""
CONFIDENCE = 0.95
STILL_FLAGGED = 0.25
MISSED = "missed failures"
FAULTS_HELP = "labelled faults help"
UNFLAGGED = "not have flagged"
_RIVALS = {"current": "the current model", "reference": "a model of the reference period"}


@dataclass(frozen=True)
class Gate:
    data: RetrainData
    current: Predictor
    reference_model: Predictor
    """A model of the reference period and the labels alone. No passing of time moves it."""
    unseen: Segment
    """Normal running that no candidate is fitted on."""
    trials: Trials | None
    wear: Wear | None
    new_normal_ids: list[int]
    """Episodes labelled normal that the current model has not learned."""
    widened: bool

    @property
    def _rule(self) -> EpisodeRule:
        return self.data.rule

    def examine(self, candidate: Predictor, in_service: Predictor | None = None) -> list[Check]:
        """False alarms are counted on the candidate `in_service`, adapting, since its limits assume that."""
        checks = [self._faults(candidate), *self._missed(candidate)]
        checks += [self._unlabelled(candidate), *self._wear(candidate)]
        checks += self._sensitivity(candidate) + self._false_alarms(in_service or candidate)
        return checks + ([self._labels_learned(candidate)] if self.new_normal_ids else [])

    def _faults(self, candidate: Predictor) -> Check:
        lost = self._labelled_faults.lost_by(candidate)
        if lost:
            detail = (
                f"It would miss or play down the fault in {episodes_named(lost)}."
                " It must catch every labelled fault that the current model does."
            )
            return Check("labelled faults", False, detail)
        caught, labelled = len(self._labelled_faults.caught), len(self.data.faults)
        detail = f"It catches the {caught} that the current model does, of {labelled} labelled."
        return Check("labelled faults", True, detail if labelled else "No episode is labelled as a fault.")

    def _missed(self, candidate: Predictor) -> list[Check]:
        if not self.data.missed:
            return []
        ours, theirs = forewarnings(self.data, candidate), self._current_forewarnings
        lost = [time for time in theirs if time not in ours or ours[time].level < theirs[time].level]
        sentences = []
        for time, lead_up in self.data.missed.items():
            failure = f"the failure of {iso_seconds(time)}"
            if not len(lead_up):
                sentences.append(f"Nothing is recorded of the days before {failure}.")
                continue
            sentences.append(f"It would {_warned(ours.get(time), failure)}.")
            if time in lost:
                sentences.append(f"The current model would {_warned(theirs[time], 'it')}.")
        if lost:
            sentences.append("It must flag every missed failure as strongly as the current model does.")
        return [Check(MISSED, not lost, " ".join(sentences))]

    def _wear(self, candidate: Predictor) -> list[Check]:
        if (wear := self.wear) is None:
            return []
        ours, theirs = (
            self._caught(model(wear.worn).reshape(-1, wear.length)).reshape(len(wear.ways), -1).sum(axis=1)
            for model in (candidate, self.reference_model)
        )
        worst = int((theirs - ours).argmax())
        further = wear.growth ** int(theirs[worst] - ours[worst])
        how_far = f"{further:.3g} times as far as" if further > 1 else "no further than"
        detail = (
            f"A slow drift of {wear.ways[worst]} could go {how_far} under"
            f" {_RIVALS['reference']} before it is flagged. The most allowed is {WEAR_UNSEEN} times."
        )
        return [Check("wear", further <= WEAR_UNSEEN, detail)]

    def _unlabelled(self, candidate: Predictor) -> Check:
        alarming = self._departures
        if not alarming.any():
            return Check(
                "unlabelled alarms", True, "No episode without a label departs from the reference period."
            )
        kept = (candidate(self.data.flagged)[alarming] >= Verdict.REVIEW).mean()
        detail = (
            f"It still flags {_share(kept)} of the alarms that nobody has labelled and that depart from the"
            f" reference period. It must flag {SENSITIVITY:.0%}."
        )
        return Check("unlabelled alarms", bool(kept >= SENSITIVITY), detail)

    def _sensitivity(self, candidate: Predictor) -> list[Check]:
        if self.trials is None:
            return [
                Check("injected faults", False, "No normal stretch is long enough to try made-up faults in.")
            ]
        quiet, caught = self.outcomes(candidate)
        checks = []
        for name, (other_quiet, other_caught) in self._rival_outcomes.items():
            fair, least = quiet & other_quiet, SENSITIVITY
            if self.widened and name == "current":
                fair, least = fair & self.trials.marked, SENSITIVITY_ONCE_WIDENED
            ours, theirs = int(caught[fair].sum()), int(other_caught[fair].sum())
            if fair.any():
                detail = (
                    f"Of {fair.sum()} made-up faults it catches {ours}, and {_RIVALS[name]} catches {theirs}."
                    f" It must catch {math.ceil(least * theirs)}."
                )
                checks.append(Check(f"injected faults, {name} model", ours >= least * theirs, detail))
        untested = "It flags normal running too, so it cannot be shown to tell made-up faults from that."
        return checks or [Check("injected faults", False, untested)]

    def _false_alarms(self, candidate: Predictor) -> list[Check]:
        segment = self.unseen
        if not (segment.ages >= self.data.current.window).any():
            return [self._reference(candidate)]
        budget = self.data.trainer.budget(self.data.current.layout.period)
        ours, theirs = candidate(segment), self.data.current_predictor(adapts=True)(segment)
        scored = int((ours > 0).sum())
        checks = []
        for name, level, rate in (
            ("false alarms", Verdict.ANOMALY, budget.alarm),
            ("reviews", Verdict.REVIEW, budget.alarm + budget.review),
        ):
            raised, before = (
                _raised(self._rule, verdicts, level, episodes=budget.episodes) for verdicts in (ours, theirs)
            )
            allowed = int(poisson.ppf(CONFIDENCE, rate * scored))
            detail = (
                f"In {self._amount(scored)} of normal running that it was not fitted on, it raises {raised}"
                f" {name if raised != 1 else name[:-1]}, and the current model {before}."
                f" The most allowed is {allowed}."
            )
            checks.append(Check(name, raised <= allowed, detail))
        return checks

    def _amount(self, steps: int) -> str:
        if self.data.trainer.kind.is_continuous and self.data.current.layout.channels:
            return spelled(steps * self.data.current.layout.period)
        return f"{steps:,} {'steps' if self.data.current.layout.channels else 'frames'}"

    def _reference(self, candidate: Predictor) -> Check:
        """Calibration may set aside a glitch in the reference period, and the candidate then flags it."""
        verdicts = candidate(self.data.reference)
        flagged = (verdicts >= Verdict.REVIEW).sum() / max((verdicts > 0).sum(), 1)
        detail = (
            "No normal history is left to count its false alarms on. It takes"
            f" {_share(1 - flagged)} of the reference period, which it was fitted on, for normal."
            f" It must take {1 - MOST_SHARE:.0%}."
        )
        return Check("false alarms", bool(flagged <= MOST_SHARE), detail)

    def _labels_learned(self, candidate: Predictor) -> Check:
        segment = joined([self.data.normal[episode] for episode in self.new_normal_ids])
        judged = (segment.ages >= self.data.current.window) & (segment.reasons == 0)
        flagged = (candidate(segment)[judged] != Verdict.NORMAL).mean()
        detail = (
            f"Of {episodes_named(self.new_normal_ids)}, labelled normal, it takes {_share(1 - flagged)} for"
            f" normal. It must take {1 - STILL_FLAGGED:.0%}."
        )
        return Check("labels learned", bool(flagged <= STILL_FLAGGED), detail)

    @cached_property
    def _labelled_faults(self) -> LabelledFaults:
        return LabelledFaults(self.data, self.current)

    @cached_property
    def _current_forewarnings(self) -> dict[int, Forewarning]:
        return forewarnings(self.data, self.current)

    @cached_property
    def _departures(self) -> Array:
        flagged = self.data.flagged
        both: Array = (self.reference_model(flagged) == Verdict.ANOMALY) & (
            self.current(flagged) >= Verdict.REVIEW
        )
        return both

    @cached_property
    def _rival_outcomes(self) -> dict[str, tuple[Array, Array]]:
        return {"current": self.outcomes(self.current), "reference": self.outcomes(self.reference_model)}

    def outcomes(self, model: Predictor) -> tuple[Array, Array]:
        """For each trial, whether the model passes it as recorded, and whether it catches its fault."""
        assert self.trials is not None
        count = len(self.trials.marked)
        clean, faulty = (
            model(segment).reshape(count, -1) for segment in (self.trials.clean, self.trials.faulty)
        )
        return clean.max(axis=1) == Verdict.NORMAL, self._caught(faulty)

    def _caught(self, verdicts: Codes) -> Array:
        """For each row, whether it would open an episode."""
        rule = self._rule._replace(delay=min(self._rule.delay, verdicts.shape[1]))
        return np.asarray(rule.sustained(verdicts.T, Verdict.REVIEW).any(axis=0))


def faults_help(candidate: Model, faults: list[int]) -> Check:
    """For a candidate that has nothing else to learn."""
    found = "clearly helps" if candidate.is_taught else "does not clearly help"
    detail = f"Learning some of {episodes_named(faults)}, labelled fault, {found} it to find the others."
    return Check(FAULTS_HELP, candidate.is_taught, detail)


def _raised(rule: EpisodeRule, verdicts: Codes, level: Verdict, *, episodes: bool) -> int:
    """How many episodes, or else steps, reach this verdict."""
    if not episodes:
        return int((verdicts >= level).sum())
    found = EpisodeSpans.of(rule, verdicts)
    return found.alarms if level == Verdict.ANOMALY else len(found)


def _warned(warning: Forewarning | None, failure: str) -> str:
    if warning is None:
        return f"{UNFLAGGED} {failure}"
    flag = "an alarm" if warning.level == Verdict.ANOMALY else "a review, but no alarm,"
    return f"have raised {flag} {spelled(warning.ahead)} before {failure}"


def _share(share: float) -> str:
    """Rounded down, so that one which falls short of its bar never reads as the bar."""
    return f"{math.floor(100 * share + 1e-9)}%"


def episodes_named(episodes: list[int]) -> str:
    return f"episode{'s' * (len(episodes) > 1)} {listed(episodes)}"
