"""Judges a series' flagged steps against its recent behaviour, and keeps that behaviour up to date."""

from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct, field

from offnominal_agent.core.adaptation.answers import Answers
from offnominal_agent.core.adaptation.departures import Departures
from offnominal_agent.core.adaptation.drift import DriftModel
from offnominal_agent.core.adaptation.hours import Hours
from offnominal_agent.core.adaptation.recent import GAIN_HOURS, Levels, Peaks, Widening
from offnominal_agent.core.adaptation.spikes import Spikes, rest_on_one_row
from offnominal_agent.core.adaptation.standing import Flags
from offnominal_agent.core.episodes.changes import Changes, OpenChange, describe
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.excuses import excuse
from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.run_lengths import any_in_row, any_true, as_slice
from offnominal_agent.core.samples import HOUR
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.core.step_scorer import StepScorer
from offnominal_detectors.contract import Array, Floats

_HOURS_BETWEEN_REVIEWS = 3
_TRUST = 2.0
_NEAR = 3.0
"""In standard deviations of a residual."""


class Judged(NamedTuple):
    episodes: list[Episode]
    floors: Array | None
    """For each step: the `severity` of the changes that were then open, or NaN."""


class Adaptation(Struct):
    """All that adapts. It is part of the checkpoint."""

    levels: Levels
    peaks: Peaks
    flags: Flags
    widening: Widening = field(default_factory=Widening)
    spikes: Spikes = field(default_factory=Spikes)
    changes: Changes = field(default_factory=Changes)
    answers: Answers = field(default_factory=Answers)

    @classmethod
    def carried_to(cls, loaded: LoadedModel, before: Self | None) -> Self | None:
        """For a model that has the same channels as the last."""
        if (drift := loaded.model.drift) is None:
            return None
        centre, varies = drift.centres[0], len(drift.modes) > 1 or bool(loaded.conditions)
        if before is None:
            return cls(
                Levels.start(centre, varies=varies), Peaks.start(len(centre)), Flags.start(len(centre))
            )
        before.answers.move(centre - before.levels.centre)
        before.levels.move_to(centre, varies=varies)
        return before

    @property
    def open_episodes(self) -> list[Episode]:
        return [each.episode for each in self.changes.open] + [each.episode for each in self.answers.out]

    def close(self) -> list[Episode]:
        for episode in (closed := self.open_episodes):
            episode.open = False
        return closed

    def leave_out(self, scorer: StepScorer, at: Array) -> list[Episode]:
        """Blanks the channels that are taken out, at those of the steps that come before their return."""
        drift, buffer, episodes = (
            drift_of(scorer.loaded),
            scorer.buffer,
            [each.episode for each in self.answers.out],
        )
        deviations = drift.deviations(scorer.readings[at], buffer.modes[at])
        for channel, count in self.answers.follow(drift, deviations, buffer.times[at]).items():
            rows = slice(None if count is None else at[count - 1] + 1)
            buffer.values[rows, channel] = scorer.readings[rows, channel] = np.nan
        return episodes

    def judge(self, scorer: StepScorer, at: Array, flagged: Array, held: list[int]) -> Judged:
        """Takes the steps that were scored, and lowers the scores of those among them that are `flagged`.

        Nothing adapts to the channels that are `held`.
        """
        drift, buffer = drift_of(scorer.loaded), scorer.buffer
        rows = as_slice(at)
        times, deviations = buffer.times[rows], drift.deviations(scorer.readings[rows], buffer.modes[rows])
        means = deviations
        if self.levels.varies:
            means = np.hstack([deviations, buffer.values[rows, : deviations.shape[1]] - deviations])
        if not len(flagged) and self.levels.add_to_hour(times, means):
            severity = self.changes.severity
            return Judged([], None if severity is None else np.full(len(at), severity))

        hours = Hours.of(times, self.levels.latest or int(times[0]))
        batch = _Batch(self, scorer, at, hours, deviations, held)
        gains = batch.rejudge(flagged, self.levels.add(hours, times, means, drift))
        judged = batch.review_changes(gains)
        if hours.ended:
            self.levels.trim()
            self.peaks.trim(GAIN_HOURS)
            self.flags.trim()
        return judged


class _Batch:
    """The scored steps `at` of one batch."""

    def __init__(
        self,
        state: Adaptation,
        scorer: StepScorer,
        at: Array,
        hours: Hours,
        deviations: Floats,
        held: list[int],
    ) -> None:
        self._state, self._scorer, self._at, self._hours = state, scorer, at, hours
        self._deviations, self._drift = deviations, drift_of(scorer.loaded)
        self._accepted, self._tolerance = state.answers.accepted(scorer.loaded.watched)
        self._held = held

    def rejudge(self, flagged: Array, offsets: Floats) -> Floats:
        """`offsets` are by hour, as are the gains that it returns."""
        state, scorer = self._state, self._scorer
        every, plain = flagged, scorer.buffer.scores[flagged]
        flagged = self._retry(flagged, self._accepted[None].repeat(len(offsets), axis=0), are_exact=True)
        self._record(state.flags.peaks, flagged)
        state.flags.add(self._hours, self._rows(flagged), scorer.buffer.times[flagged])

        flagged = self._against_recent(flagged, offsets)
        self._record(state.peaks, flagged)
        gains = state.peaks.gains(self._hours.ended + 1)
        gains[:, self._held] = 1
        if any_true(gains > 1):
            self._allow_for_noise(flagged, offsets, gains)
        self._keep_to_budget(scorer.flagged(flagged))
        if self._held and len(every):
            self._restore_held(every, plain, gains)
        return gains

    def _restore_held(self, flagged: Array, plain: Floats, gains: Floats) -> None:
        """The held channels were left out, so that nothing adapted to them. Now they count, as they are."""
        scorer, buffer = self._scorer, self._scorer.buffer
        by_hour = np.where(gains > 1, np.nan, self._needed_offsets(flagged))
        by_hour[:, self._held] = self._accepted[self._held]
        offsets = by_hour[self._hours.of_step[self._rows(flagged)]]
        scores = np.minimum(plain, scorer.scores_with(flagged, offsets))
        if any_true(higher := scores > buffer.scores[flagged]) and buffer.offsets is not None:
            scorer.assign(flagged[higher], scores[higher])
            buffer.offsets[flagged[higher]] = offsets[higher]

    def _against_recent(self, flagged: Array, offsets: Floats, blanks: Floats | float = 0.0) -> Array:
        """`blanks` is NaN for a channel to leave out, and else 0."""
        flagged = self._retry(flagged, offsets + blanks, are_exact=False)
        return self._retry(flagged, self._needed_offsets(flagged) + blanks, are_exact=True)

    def _needed_offsets(self, flagged: Array) -> Floats:
        """By hour, for the hours of these steps."""
        levels, hours = self._state.levels, self._hours
        needed = np.zeros((hours.ended + 1, len(self._accepted)))
        for number in np.unique(hours.of_step[self._rows(flagged)]).tolist():
            needed[number] = levels.needed_offsets(self._drift, levels.ended - hours.ended + number)
        return needed

    def _rows(self, steps: Array) -> Array:
        rows: Array = self._at.searchsorted(steps)
        return rows

    def _retry(self, flagged: Array, by_hour: Floats, *, are_exact: bool) -> Array:
        """Offsets that are not exact bend the relations between channels, and so explain a step badly."""
        rows = self._rows(flagged)
        offsets = by_hour[self._hours.of_step[rows]]
        offsets[:, self._held] = np.nan
        if not any_true(moved := any_in_row(offsets)):
            return flagged
        offsets = offsets[moved]
        if are_exact:
            offsets[self._are_back(offsets, self._deviations[rows[moved]])] = np.nan
        excuse(self._scorer, self._scorer.retry(flagged[moved], offsets, _TRUST if are_exact else 1 / _TRUST))
        return self._scorer.flagged(flagged)

    def _are_back(self, offsets: Floats, deviations: Floats) -> Array:
        """The step by which a channel goes back to its reference is no fault, and nor is being back."""
        drift, near = self._drift, _NEAR * self._drift.noise
        left = drift.residuals(deviations - offsets)
        # Its own part is all of its offset, or, where the offsets share a move in load, its residual's.
        are_back = np.zeros(offsets.shape, bool)
        for own in (offsets, drift.residuals(offsets)):
            is_far = np.minimum(np.abs(own), 2 * np.abs(offsets)) > 2 * near
            are_back |= is_far & (np.abs(left + own) < np.maximum(near, np.abs(own) / 8))
        return are_back

    def _record(self, peaks: Peaks, flagged: Array) -> None:
        """Only a step that is the worst of its hour so far is explained, which is a few of many."""
        scorer, hours, rows = self._scorer, self._hours, self._rows(flagged)
        severity = scorer.severity(flagged).clip(0, 1e30).astype(np.float32)
        is_record = hours.records(rows, severity, peaks.whole)
        parts = scorer.parts(flagged[is_record]).clip(0, 1e30)
        peaks.whole = hours.gather(np.maximum, peaks.whole, severity, rows)
        peaks.parts = hours.gather(np.maximum, peaks.parts, parts, rows[is_record])

    def _allow_for_noise(self, flagged: Array, offsets: Floats, by_hour: Floats) -> None:
        """A step scores as its noisy channels do under their gains, or as the others do without them."""
        scorer, buffer = self._scorer, self._scorer.buffer
        gains = by_hour[self._hours.of_step[self._rows(flagged)]]
        steps, gains = flagged[any_in_row(gains > 1)], gains[any_in_row(gains > 1)]
        parts, before = scorer.parts(steps), scorer.offsets(steps)
        own = scorer.score_of(steps, np.linalg.norm(parts * (gains > 1) / gains, axis=1))
        blanks = np.where(by_hour > 1, np.nan, 0)
        self._against_recent(self._retry(steps, self._accepted + blanks, are_exact=True), offsets, blanks)
        if any_true(leads := own > buffer.scores[steps]) and buffer.offsets is not None:
            scorer.assign(steps[leads], own[leads])
            buffer.offsets[steps[leads]] = before[leads]

    def _keep_to_budget(self, flagged: Array) -> None:
        """Widens the limits, and sends lone spikes to review. Neither is done while a person says "fault"."""
        scorer, state, hours, rows = self._scorer, self._state, self._hours, self._rows(flagged)
        severity, alarming_days = scorer.severity(flagged), self._drift.alarming_days
        by_hour = state.widening.add(
            hours, rows, severity, state.peaks.parts, state.levels.ended, alarming_days
        )
        if self._held or state.widening.is_barred or not alarming_days:
            return
        by_channel = np.minimum(by_hour, scorer.loaded.most_widening)[hours.of_step[rows]]
        factors = by_channel.min(axis=1)
        if any_true(differs := by_channel.max(axis=1) > factors):
            divided = np.linalg.norm(scorer.parts(flagged[differs]) / by_channel[differs], axis=1)
            factors[differs] = severity[differs] / divided
        if any_true(is_wide := factors > 1):
            scorer.assign(flagged[is_wide], scorer.score_of(flagged[is_wide], (severity / factors)[is_wide]))
        if any_true(is_anomaly := scorer.buffer.verdicts[flagged] == Verdict.ANOMALY):
            anomalies = flagged[is_anomaly]
            is_lone = rest_on_one_row(scorer, self._drift, anomalies, factors[is_anomaly])
            numbers = state.levels.ended - hours.ended + hours.of_step[rows[is_anomaly]]
            spared = anomalies[is_lone & state.spikes.are_many(numbers, is_lone, alarming_days)]
            scorer.assign(spared, scorer.marks(spared)[1:].mean(axis=0))

    def review_changes(self, gains: Floats) -> Judged:
        state, hours, loaded = self._state, self._hours, self._scorer.loaded
        changes, levels = state.changes, state.levels
        typical, review, alarm = next(iter(loaded.marks.values()))[:, 0]
        most_steps = HOUR / loaded.model.layout.period / 2
        blamed, sudden = (
            state.flags.blamed(peaks, self._tolerance, (review - typical) / (alarm - typical), most_steps)
            for peaks in (state.flags.peaks, state.peaks)
        )
        passed_over = {*self._held, *(each.channel for each in state.answers.out)}
        floors = [changes.severity]
        touched: dict[int, tuple[OpenChange, Departures | None]] = {}
        for number in range(1, hours.ended + 1):
            ended = levels.ended - hours.ended + number
            standing = state.flags.standing(
                blamed, sudden, hours.ended - number, gains[number] > 2 * self._tolerance
            )
            known = changes.channels
            new = [at for at in np.flatnonzero(standing.begins).tolist() if at not in known]
            if set(new) - passed_over or ended % _HOURS_BETWEEN_REVIEWS == 0:
                past, days = levels.as_of(ended)
                found = Departures(self._drift, past, days, self._accepted, known + new)
                for change in changes.review(
                    loaded, found, standing, passed_over, (int(past.times[-1]), ended)
                ):
                    # One that has ended is described as it last stood.
                    last = found if change.episode.open else touched.get(id(change), (change, None))[1]
                    touched[id(change)] = change, last
            floors.append(changes.severity)
        for change, last in touched.values():
            if last:
                describe(change, loaded, last)
        episodes = [change.episode for change, _ in touched.values()]
        return Judged(episodes, np.array(floors, float)[hours.of_step] if any(floors) else None)


def drift_of(loaded: LoadedModel) -> DriftModel:
    assert loaded.model.drift is not None
    return loaded.model.drift
