"""What some steps mean to each open episode of the machine, and to one that has yet to open."""

from typing import NamedTuple

import numpy as np

from offnominal_agent.core.episodes.account import Account, Flagged
from offnominal_agent.core.episodes.tracker import EpisodeRule
from offnominal_agent.core.limits import Codes, Verdict
from offnominal_agent.core.step_scorer import StepScorer
from offnominal_detectors.contract import Array

FAR_WORSE = np.array([[10.0, 2.0], [2.0, 3.2]])
"""Either pair: times an alarm's highest severity, and times its largest departure.

A score alone will not do, since the step by which a slow fault suddenly ends scores high too.
"""
APART = 3.0
"""The severity that other channels must reach to open an episode beside one that is open."""
_LEAST_FORMING = 8
_UNKNOWN, _NORMAL, _REVIEW, _ANOMALY = map(int, Verdict)


def forming_steps(rule: EpisodeRule, scorer: StepScorer) -> int:
    return max(scorer.loaded.model.window, _LEAST_FORMING) + rule.delay


def owned_by(accounts: list[Account], channels: int) -> Array:
    owned = np.zeros(channels, bool)
    owned[[channel for account in accounts for channel in account.owned]] = True
    return owned


class Share(NamedTuple):
    """One open episode's."""

    verdicts: Codes
    own: Flagged
    highs: Array
    """As `Account.highs`: those that it had, and then one for each step."""
    is_worse: Array
    """For each step."""


class Shares:
    """Of `steps` in which no episode opens, has formed or closes."""

    def __init__(
        self, accounts: list[Account], rule: EpisodeRule, scorer: StepScorer, flagged: Flagged, steps: slice
    ) -> None:
        self._accounts, self._scorer, self._flagged = accounts, scorer, flagged
        self._verdicts, self._rows = scorer.buffer.verdicts[steps], flagged.steps - steps.start
        self.lag = forming_steps(rule, scorer)
        self._is_settled = bool(accounts) and not any(account.forming for account in accounts)
        self._is_apart = np.zeros(len(flagged.steps), bool)
        if self._is_settled:
            owned = owned_by(accounts, scorer.loaded.watched)
            is_far = flagged.is_explained & (np.linalg.norm(flagged.parts * ~owned, axis=1) > APART)
            # Leaving channels out also takes away the evidence of their relations, so this asks less.
            self._is_apart[is_far] = (
                np.linalg.norm(flagged.take(is_far).without(scorer, owned).parts, axis=1) > 1
            )
        self.each = [self._share(account) for account in accounts]
        self.newcomer = self._verdicts
        """The verdicts for an episode that has yet to open."""
        if accounts:
            self.newcomer = np.minimum(self._verdicts, _NORMAL)
            self.newcomer[self._rows[self._is_apart]] = _ANOMALY
            self.newcomer[np.logical_or.reduce([share.is_worse for share in self.each])] = _ANOMALY

    def _share(self, account: Account) -> Share:
        scorer, rows = self._scorer, self._rows
        others, width = [each for each in self._accounts if each is not account], len(account.blame)
        mine = ~owned_by(others, width) if account.forming else owned_by([account], width)
        own = self._flagged.without(scorer, owned_by(others, width))
        severity = np.linalg.norm(own.parts, axis=1) * ~self._is_apart

        scale = next(iter(scorer.loaded.relations.values())).scale
        now = np.zeros((len(self._verdicts), 2), np.float32)
        now[rows, 0] = severity.clip(max=1e30)
        departure = (account.departures(scorer, own) * mine / scale).max(axis=1)
        now[rows, 1] = np.where(own.is_explained, departure, np.sqrt(severity)).clip(max=1e30)
        highs = np.maximum.accumulate(np.concatenate([account.highs, now]))
        is_worse = self._is_settled & self._far_worse(account, now, highs)

        verdicts = self._verdicts.copy()
        if others:
            review = scorer.review_severity(own.steps)
            verdicts[rows] = np.minimum(_NORMAL + (severity > review) + (severity > 1), verdicts[rows])
            if account.is_held:
                # It may show only against a channel that another episode has, so quiet proves no return.
                verdicts[rows[verdicts[rows] == _NORMAL]] = _UNKNOWN
        verdicts[rows[self._is_apart]] = _UNKNOWN
        verdicts[is_worse] = _UNKNOWN
        return Share(verdicts, own.take(verdicts[rows] >= _REVIEW), highs, is_worse)

    def _far_worse(self, account: Account, now: Array, highs: Array) -> Array:
        """Than it was a window ago, or when it was labelled. So a fault that grows steadily is one."""
        ago = np.arange(len(now)) + len(account.highs) - self.lag
        earlier = (
            highs[ago.clip(0)]
            if account.answered is None
            else np.minimum(highs[ago.clip(0)], account.answered)
        )
        is_far = (now[:, None] >= FAR_WORSE * earlier[:, None]).all(axis=2).any(axis=1)
        is_worse: Array = is_far & (ago >= 0) & (earlier[:, 0] > 1)
        return is_worse
