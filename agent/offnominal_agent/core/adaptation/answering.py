"""Turns the labels of a series' episodes into `answers`, and applies those to the episodes."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from offnominal_agent.core.adaptation.answers import Answer, TakenOut
from offnominal_agent.core.adaptation.hours import median
from offnominal_agent.core.adaptation.judge import Adaptation, drift_of
from offnominal_agent.core.adaptation.recent import WIDENING_DAYS
from offnominal_agent.core.episodes.account import Account
from offnominal_agent.core.episodes.changes import OpenChange
from offnominal_agent.core.episodes.episode import Episode, leading
from offnominal_agent.core.episodes.machine import MachineEpisodes
from offnominal_agent.core.episodes.tracker import EpisodeRule
from offnominal_agent.core.samples import DAY, HOUR
from offnominal_agent.core.step_scorer import StepScorer

_LASTING = 3 * HOUR
_MOST_REMEMBERED = 100
Labels = Mapping[int, str | None]


def awaited(state: Adaptation, machine: MachineEpisodes) -> set[int]:
    """The ids of the episodes whose labels act."""
    ids = {each.id for each in state.open_episodes} | {each.episode.id for each in machine.open}
    ids |= {change.alarm for change in state.changes.open} | {each.episode for each in state.answers.given}
    ids |= {account.follows for account in machine.open}
    return (ids | state.widening.episodes.keys()) - {0}


def link(state: Adaptation, episodes: list[Episode]) -> None:
    """Tells each new change which of these alarms of the machine has passed into it."""
    scored = (each for each in episodes if each.kind == "machine" and each.peak is not None)
    lasting = [each for each in scored if each.ended - each.started >= _LASTING]
    for change in (each for each in state.changes.open if not each.alarm):
        channels, raised = _channels(change.episode), change.episode.raised or 0
        alike = (each.id for each in lasting if each.started <= raised and channels & _channels(each))
        change.alarm = next(alike, 0)


def _channels(episode: Episode) -> set[str]:
    return {driver.channel for driver in leading(episode.drivers)}


class Answering:
    """`scorer` holds the latest steps."""

    def __init__(
        self, state: Adaptation, machine: MachineEpisodes, scorer: StepScorer, rule: EpisodeRule
    ) -> None:
        self._state, self._machine, self._scorer, self._rule = state, machine, scorer, rule
        self._answers, self._time = state.answers, int(scorer.buffer.times[-1])
        self._changed: list[Episode] = []

    def apply(self, labels: Labels) -> list[Episode]:
        """Returns the episodes that this has opened, changed or closed."""
        for answer in list(self._answers.given):
            if (label := labels.get(answer.episode, answer.label)) != answer.label:
                self._relabel(answer, label)
        for each in list(self._answers.out):
            if labels.get(each.episode.id) == "normal":
                self._rezero(each)
        for account in list(self._machine.open):
            self._answer_machine(account, labels.get(account.episode.id))
            account.is_held |= not labels.get(account.episode.id) and labels.get(account.follows) == "fault"
        for change in list(self._state.changes.open):
            source = change.episode.id if labels.get(change.episode.id) else change.alarm
            self._answer_change(change, source, labels.get(source))
        self._bar_widening(labels)
        return self._changed

    def _bar_widening(self, labels: Labels) -> None:
        widening, time = self._state.widening, self._time
        known = widening.episodes | {each.episode.id: time for each in self._machine.open if each.episode.id}
        lately = [(id, at) for id, at in known.items() if time - at < WIDENING_DAYS * DAY]
        widening.episodes = dict(lately[-_MOST_REMEMBERED:])
        widening.is_barred = any(labels.get(id) == "fault" for id in widening.episodes)

    def _relabel(self, answer: Answer, label: str | None) -> None:
        """A change that the old answer ended is open again. An alarm is raised afresh."""
        self._answers.withdraw(answer.episode)
        for each in [each for each in self._answers.out if each.answer == answer.episode]:
            self._put_back(each)
        if label in ("normal", "sensor"):
            self._give(replace(answer, label=label))
        elif (change := answer.closed) and not change.since.keys() & set(self._state.changes.channels):
            change.episode.open = True
            self._state.changes.open.append(change)
            self._changed.append(change.episode)

    def _give(self, answer: Answer) -> None:
        self._answers.add(answer)
        channels, state = list(answer.offsets), self._state
        state.flags.peaks.parts[:, channels] = 0
        if answer.label != "sensor":
            return
        self._forget(channels)
        state.peaks.parts[:, channels] = 0
        for channel in sorted(set(channels) - {each.channel for each in self._answers.out}):
            taken = TakenOut.begin(self._scorer.loaded, answer, channel, self._time, self._rule.clear_after)
            self._answers.out.append(taken)
            self._changed.append(taken.episode)
        for change in list(state.changes.open):
            if change.since.keys() <= set(channels):
                self._close(change)
            else:
                change.since = {at: since for at, since in change.since.items() if at not in channels}

    def _put_back(self, taken: TakenOut) -> None:
        taken.episode.open = False
        self._answers.out = [each for each in self._answers.out if each is not taken]
        self._changed.append(taken.episode)

    def _rezero(self, taken: TakenOut) -> None:
        self._put_back(taken)
        level = taken.level(drift_of(self._scorer.loaded).noise[taken.channel])
        self._give(Answer(taken.episode.id, "normal", {taken.channel: level}))
        self._forget([taken.channel])

    def _forget(self, channels: list[int]) -> None:
        loaded = self._scorer.loaded
        self._state.levels.forget(drift_of(loaded), channels, self._answers.accepted(loaded.watched)[0])

    def _answer_machine(self, account: Account, label: str | None) -> None:
        episode, scorer = account.episode, self._scorer
        is_on = not account.tracker.quiet
        if label is None or not account.leading:
            account.answered, account.is_held = None, False
            return
        if account.answered is None and len(account.highs):
            account.answered = account.highs[-1]
        account.is_held = label == "fault"
        if label == "fault":
            if is_on and episode.verdict != "anomaly":
                episode.verdict, episode.alarmed = "anomaly", self._time
                episode.ended = self._time
                self._changed.append(episode)
            return
        channels = account.leading if label == "sensor" else sorted({*account.leading, *account.owned})
        offsets = self._departures(channels, episode.started)
        if offsets and (is_on or account.tracker.quiet < self._rule.clear_after // 2):
            self._give(Answer(episode.id, label, offsets))
        # A level explains nothing of new noise, nor of a jump that the window still holds.
        last = np.array([len(scorer.buffer) - 1])
        if is_on and label == "normal" and scorer.buffer.verdicts[-1]:
            accepted = self._answers.accepted(scorer.loaded.watched)[0]
            others = [at for each in self._machine.open if each is not account for at in each.owned]
            accepted[others] = np.nan
            if scorer.scores_with(last, accepted[None])[0] > scorer.marks(last)[1, 0]:
                return
        self._machine.end(account)
        self._changed.append(episode)

    def _departures(self, channels: list[int], since: int) -> dict[int, float]:
        """Of the latest steps. One that is lost in the noise counts as none."""
        buffer, drift = self._scorer.buffer, drift_of(self._scorer.loaded)
        steps = np.flatnonzero((buffer.times >= since) & (buffer.verdicts > 0))
        if not len(steps):
            return {}
        deviations = drift.deviations(self._scorer.readings[steps], buffer.modes[steps])
        figures = median(drift.figures(deviations))
        fellows = [at for at in self._state.changes.channels if at not in channels]
        offsets = drift.offsets(figures, channels + fellows)[: len(channels)]
        offsets[np.abs(offsets) < drift.noise[channels] / 2] = 0
        return dict(zip(channels, offsets.tolist(), strict=True))

    def _answer_change(self, change: OpenChange, source: int, label: str | None) -> None:
        episode, before = change.episode, self._answers.to(source)
        change.is_fault = label == "fault"
        verdict = "anomaly" if change.is_fault or change.growth else "review"
        if verdict != episode.verdict:
            episode.verdict = verdict
            if verdict == "anomaly":
                change.become_alarm(self._time)
            self._changed.append(episode)
        if label not in ("normal", "sensor"):
            return
        if source != episode.id and before and (label == "sensor" or any(before.offsets.values())):
            # That answer has acted, and this is a further departure.
            return
        accepted, gains = self._answers.accepted(len(self._state.levels.centre))
        gains = np.maximum(gains, self._state.flags.tolerance())
        offsets = {at: float(accepted[at] + change.levels[at]) for at in change.since}
        self._close(change)
        self._give(Answer(source, label, offsets, {at: float(gains[at]) for at in change.since}, change))

    def _close(self, change: OpenChange) -> None:
        self._state.changes.close(change)
        self._changed.append(change.episode)
