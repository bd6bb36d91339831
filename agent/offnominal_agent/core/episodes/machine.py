"""A sensor monitor's episodes of the machine. Several may be open, so that none hides another.

While an episode forms, it takes in every channel that is flagged. From then on it owns those. An anomaly that
remains when the owned channels are left out opens another episode, and each is then followed without the
others' channels. A fault that becomes far worse at once ends its episode, and opens a new one.
"""

import numpy as np
from msgspec import field

from offnominal_agent.core.episodes.account import Account, Flagged
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.episodes.shares import Shares, forming_steps, owned_by
from offnominal_agent.core.episodes.tracker import EpisodeRule, Stretch, Tracker
from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.step_scorer import StepScorer

_LOOK_AHEAD = 2048
_SPILL = 0.05
"""A smaller share of the leading channel's part may only have spread from it."""
_REVIEW = int(Verdict.REVIEW)


class MachineEpisodes(Tracker):
    """Its own counts are those of the next episode."""

    open: list[Account] = field(default_factory=list)
    only: Account | None = field(default=None, name="growing")
    """Where a checkpoint of format 1 has its open episode."""

    def __post_init__(self) -> None:
        if account := self.only:
            account.tracker, account.owned = Tracker(self.flagged, self.alarming, self.quiet), account.leading
            self.open, self.only, self.flagged, self.alarming = [account], None, 0, 0

    def feed(self, rule: EpisodeRule, scorer: StepScorer, first: int) -> list[Episode]:
        """The episodes that the steps from `first` on have opened, changed or closed."""
        verdicts = scorer.buffer.verdicts
        if not self.open and not self.flagged and verdicts[first:].max() < _REVIEW:
            return []
        since = max(first - self.flagged, 0)
        flagged = Flagged.of(scorer, since + np.flatnonzero(verdicts[since:] >= _REVIEW))
        touched: dict[int, Account] = {}
        while first < len(verdicts):
            touched |= {id(account): account for account in self.open}
            first = self._until_next_event(rule, scorer, flagged, first)
        for account in (touched := touched | {id(each): each for each in self.open}).values():
            account.summarise(scorer.loaded.units)
        return [account.episode for account in touched.values()]

    def end(self, account: Account) -> None:
        account.episode.open = False
        self.open = [each for each in self.open if each is not account]

    def close(self) -> list[Episode]:
        closed = list(self.open)
        for account in closed:
            self.end(account)
        return [account.episode for account in closed]

    def _until_next_event(self, rule: EpisodeRule, scorer: StepScorer, flagged: Flagged, start: int) -> int:
        """Takes steps until an episode opens, has formed or closes, which changes who owns what."""
        ahead = min((account.forming or _LOOK_AHEAD for account in self.open), default=len(scorer.buffer))
        stop = min(start + ahead, len(scorer.buffer))
        shares = Shares(self.open, rule, scorer, flagged.between(start, stop), slice(start, stop))
        pairs = list(zip(self.open, shares.each, strict=True))
        followers = [(account.tracker, share.verdicts, True) for account, share in pairs]
        for tracker, verdicts, is_open in (*followers, (self, shares.newcomer, False)):
            if stretch := next(iter(_counts(tracker).advance(rule, verdicts, is_open=is_open)), None):
                stop = min(stop, start + (stretch.stop if stretch.raised is None else stretch.raised + 1))

        count = stop - start
        for account, share in pairs:
            [stretch] = account.tracker.advance(rule, share.verdicts[:count], is_open=True)
            account.highs = share.highs[: len(account.highs) + count][-shares.lag :].copy()
            if account.forming:
                # How a fault builds up at first is no measure of what is worse.
                account.highs = account.highs[-1:].repeat(shares.lag, axis=0)
            self._extend(account, scorer, share.own.between(start, stop), start, stretch)
        for stretch in self.advance(rule, shares.newcomer[:count], is_open=False):
            outdone = [account for account, share in pairs if share.is_worse[count - 1]]
            for account in outdone:
                self.end(account)
            self._begin(rule, scorer, flagged, start, stretch)
            for account in (each for each in outdone if each.is_held):
                self.open[-1].is_held, self.open[-1].follows = True, account.follows or account.episode.id
        return stop

    def _begin(
        self, rule: EpisodeRule, scorer: StepScorer, flagged: Flagged, at: int, stretch: Stretch
    ) -> None:
        start, stop = max(at + stretch.start, 0), at + stretch.stop
        run = flagged.between(start, stop).without(scorer, owned_by(self.open, scorer.loaded.watched))
        account = Account.begin(scorer, start, stop - 1, int(run.parts.sum(axis=0).argmax()))
        account.tracker, self.flagged, self.alarming, self.quiet = _counts(self), 0, 0, 0
        account.forming = forming_steps(rule, scorer) + stop - start
        self.open.append(account)
        self._extend(account, scorer, run, at, stretch._replace(start=start - at))

    def _extend(self, account: Account, scorer: StepScorer, own: Flagged, at: int, stretch: Stretch) -> None:
        episode = account.episode
        if stretch.alarmed is not None and episode.verdict != "anomaly":
            episode.verdict, episode.alarmed = "anomaly", int(scorer.buffer.times[at + stretch.alarmed])
        if account.forming:
            account.forming -= stretch.stop - stretch.start
            most = own.parts.max(axis=1)
            is_flagged = own.parts >= scorer.review_severity(own.steps).clip(_SPILL * most, most)[:, None]
            account.owned = sorted({*account.owned, *np.flatnonzero(is_flagged.any(axis=0)).tolist()})
        account.add(scorer, own)
        account.add_evidence(scorer, np.arange(at + stretch.start, at + stretch.stop))
        if stretch.closes:
            self.end(account)


def _counts(tracker: Tracker) -> Tracker:
    return Tracker(tracker.flagged, tracker.alarming, tracker.quiet)
