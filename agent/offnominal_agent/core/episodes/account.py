"""What one open episode of the machine tells: its channels, their largest departures, and its times."""

from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct, field

from offnominal_agent.core.episodes.episode import (
    DRIVERS,
    LEAD_STEPS,
    UNEXPLAINED,
    Driver,
    Episode,
    Evidence,
    rounded,
)
from offnominal_agent.core.episodes.tracker import Tracker
from offnominal_agent.core.run_lengths import any_in_row, run_length, stride_for
from offnominal_agent.core.step_scorer import StepScorer
from offnominal_detectors.contract import Array, Floats

EVIDENCE_STEPS = 320
_JUST_BEFORE = 8


class Flagged(NamedTuple):
    """Flagged steps of a buffer, and their explanation: a row for each, and a column for each channel."""

    steps: Array
    parts: Floats
    expected: Floats
    is_explained: Array

    @classmethod
    def of(cls, scorer: StepScorer, steps: Array) -> Self:
        shares, expected = scorer.explain(steps)
        return cls(steps, scorer.parts(steps, shares), expected, any_in_row(shares))

    def without(self, scorer: StepScorer, channels: Array) -> "Flagged":
        """Scored and explained again, since blame spreads from a gross fault to other channels."""
        steps = self.steps
        if not (len(steps) and channels.any()):
            return self
        offsets = np.where(channels, np.nan, scorer.offsets(steps))
        shares, expected = scorer.explain(steps, offsets)
        left = (scorer.severity(steps, scorer.scores_with(steps, offsets)) / scorer.severity(steps)).clip(
            0, 1
        )
        parts = scorer.parts(steps, shares) * left[:, None] * ~channels
        return Flagged(steps, parts, expected, any_in_row(shares))

    def take(self, rows: Array | slice) -> "Flagged":
        return Flagged(self.steps[rows], self.parts[rows], self.expected[rows], self.is_explained[rows])

    def between(self, start: int, stop: int) -> "Flagged":
        return self.take(slice(*self.steps.searchsorted([start, stop])))


class Account(Struct):
    """An open episode, and the running figures over all channels from which it is told."""

    episode: Episode
    evidence: Evidence
    blame: Array
    at_peak: Array
    """(2, channels): actual and expected, where each channel departed most."""
    passed: int = 0
    stride: int = 1
    tracker: Tracker = field(default_factory=Tracker)
    owned: list[int] = []
    """The channels that were flagged as it formed."""
    forming: int = 0
    """For how many more steps it takes in any channel that is flagged."""
    highs: Array = field(default_factory=lambda: np.zeros((0, 2), np.float32))
    """Its highest severity and its largest departure in standard units, as of each of the latest steps."""
    answered: Array | None = None
    """The same when it was labelled."""
    is_held: bool = False
    """It is labelled a fault, so nothing adapts to its channels."""
    follows: int = 0
    """The id of the episode that was labelled a fault, if this one is that fault grown far worse."""
    anchors: dict[int, float] = {}
    """The levels from which channels jumped, where the model expected something else of them all along."""
    away_until: Array | None = None
    """The last time at which each channel was at least half as far out as it has been."""
    at_least_until: int = 0

    @classmethod
    def begin(cls, scorer: StepScorer, start: int, raised: int, leading: int) -> Self:
        loaded, buffer = scorer.loaded, scorer.buffer
        time, channels = int(buffer.times[start]), loaded.model.layout.watched
        episode = Episode(
            verdict="review",
            started=time,
            ended=time,
            raised=int(buffer.times[raised]),
            limits=loaded.limits.get(buffer.modes[start]),
            model=loaded.model.version,
        )
        none = np.zeros((0, len(channels)))
        evidence = Evidence(channels, np.zeros(0, np.int64), np.zeros(0), none, none)
        account = cls(episode, evidence, np.zeros(len(channels)), np.full((2, len(channels)), np.nan))
        lead = np.arange(max(start - LEAD_STEPS, 0), raised + 1)
        account._look_back(scorer, lead, start, leading)
        account.add_evidence(scorer, lead[lead < start])
        return account

    def _look_back(self, scorer: StepScorer, lead: Array, start: int, leading: int) -> None:
        """Finds the levels from which channels jumped, and when the leading one left normal."""
        window, buffer, count = scorer.loaded.model.window, scorer.buffer, start - int(lead[0])
        expected = scorer.explain(lead)[1]
        actual = buffer.values[lead, : expected.shape[1]]
        departures, before = actual - expected, slice(count - _JUST_BEFORE, count)
        if window == 1 or count < _JUST_BEFORE:
            return
        level, bias = np.median(actual[before], axis=0), np.median(departures[before], axis=0)
        has_jumped = np.abs(actual[-1] - level) > 5 * actual[before].std(axis=0)
        for channel in np.flatnonzero(has_jumped & (np.abs(bias) > 2 * departures[before].std(axis=0))):
            self.anchors[int(channel)] = float(level[channel])
        away = (actual - self._anchored(expected))[:, leading]
        with np.errstate(invalid="ignore", divide="ignore"):
            earlier = int(run_length(away[:count] / away[count:].mean() > 0.5)[-1])
        self.episode.started = int(buffer.times[start - min(earlier, window - 1)])

    def _anchored(self, expected: Floats) -> Floats:
        expected = expected.copy() if self.anchors else expected
        expected[:, list(self.anchors)] = list(self.anchors.values())
        return expected

    def departures(self, scorer: StepScorer, flagged: Flagged) -> Floats:
        departures = scorer.buffer.values[flagged.steps, : len(self.blame)] - self._anchored(flagged.expected)
        return np.abs(np.where(np.isnan(departures), 0, departures))

    @property
    def largest(self) -> Floats:
        largest: Floats = np.nan_to_num(np.abs(self.at_peak[0] - self.at_peak[1]))
        return largest

    def add(self, scorer: StepScorer, flagged: Flagged) -> None:
        """Takes its own flagged steps, in which any other episode's channels have no part."""
        if not len(flagged.steps):
            return
        episode, buffer, columns = self.episode, scorer.buffer, np.arange(len(self.blame))
        told = flagged.parts[flagged.is_explained]
        self.blame += (told / np.maximum(told.sum(axis=1, keepdims=True), 1e-300)).sum(axis=0)
        episode.steps += len(flagged.steps)
        own = scorer.score_of(flagged.steps, np.linalg.norm(flagged.parts, axis=1)).astype(np.float32)
        episode.peak = max(float(own.max()), -np.inf if episode.peak is None else episode.peak)

        departures, times = self.departures(scorer, flagged), buffer.times[flagged.steps]
        is_away = 2 * departures >= np.maximum(np.maximum.accumulate(departures), self.largest)
        before = np.zeros(len(columns), np.int64) if self.away_until is None else self.away_until
        self.away_until = np.where(is_away.any(axis=0), times[-1 - is_away[::-1].argmax(axis=0)], before)
        worst = departures.argmax(axis=0)
        found = buffer.values[flagged.steps[worst], columns], self._anchored(flagged.expected)[worst, columns]
        is_larger = (departures[worst, columns] > self.largest) | np.isnan(self.at_peak[0])
        self.at_peak = np.where(is_larger, found, self.at_peak)
        # A window holds a fault for no longer than its own length after the fault's end.
        self.at_least_until = int(buffer.times[max(flagged.steps[-1] - scorer.loaded.model.window + 1, 0)])

    def add_evidence(self, scorer: StepScorer, steps: Array) -> None:
        """Keeps every `stride`th step, and doubles the stride whenever that would be too many."""
        evidence, buffer = self.evidence, scorer.buffer
        stride = stride_for(self.passed + len(steps), EVIDENCE_STEPS)
        thinning, self.stride = stride // self.stride, stride
        kept = steps[-self.passed % self.stride :: self.stride]
        self.passed += len(steps)
        evidence.times = np.concatenate([evidence.times[::thinning], buffer.times[kept]])
        evidence.scores = np.concatenate([evidence.scores[::thinning], buffer.scores[kept]])
        evidence.actual = np.concatenate(
            [evidence.actual[::thinning], buffer.values[kept, : len(self.blame)]]
        )
        expected = self._anchored(scorer.explain(kept)[1])
        evidence.expected = np.concatenate([evidence.expected[::thinning], expected])

    @property
    def leading(self) -> list[int]:
        """The channels with at least half as much blame as the most."""
        return np.flatnonzero((2 * self.blame >= self.blame.max()) & (self.blame > 0)).tolist()

    def summarise(self, units: list[str]) -> None:
        """Rewrites the episode around the channels that now lead it."""
        episode, evidence = self.episode, self.evidence
        shares = (self.blame / max(self.blame.sum(), 1e-300)).round(3)
        leading = np.argsort(-shares, kind="stable")[: DRIVERS if shares.any() else 0]
        episode.drivers = [
            Driver(evidence.channels[at], float(shares[at]), rounded(actual), rounded(expected), units[at])
            for at, (actual, expected) in zip(leading, self.at_peak.T[leading], strict=True)
        ]
        episode.evidence = Evidence(
            tuple(driver.channel for driver in episode.drivers),
            evidence.times,
            evidence.scores,
            evidence.actual[:, leading],
            evidence.expected[:, leading],
        )
        episode.summary = episode.drivers[0].summary if episode.drivers else UNEXPLAINED
        if self.away_until is not None:
            away = int(self.away_until[self.leading or slice(None)].max())
            episode.ended = max(away, self.at_least_until, episode.alarmed or episode.raised or 0)
