"""Groups flagged steps into episodes of the machine, with a delay to open and a longer one to close."""

import numpy as np
from msgspec import Struct

from offnominal_agent.config import Monitor
from offnominal_agent.core.decide import Verdict
from offnominal_agent.core.episode import Driver, Episode, Evidence
from offnominal_agent.core.scoring import Judge, Track
from offnominal_agent.core.streaks import streak
from offnominal_detectors.contract import Array

LEAD_STEPS = 40
"""How far before an episode its evidence begins."""
EVIDENCE_STEPS = 320
DRIVERS = 5
_NORMAL, _REVIEW, _ANOMALY = int(Verdict.NORMAL), int(Verdict.REVIEW), int(Verdict.ANOMALY)


class _Growing(Struct):
    """An open episode, and the running sums over all channels from which it is told."""

    episode: Episode
    evidence: Evidence
    blame: Array
    at_peak: Array
    """(2, channels): actual and expected."""
    passed: int = 0
    stride: int = 1


class Excursions(Struct):
    growing: _Growing | None = None
    flagged: int = 0
    alarming: int = 0
    quiet: int = 0

    def feed(self, monitor: Monitor, judge: Judge, track: Track, first: int) -> list[Episode]:
        """The episodes that the steps from `first` on have opened, changed or closed."""
        verdicts = track.verdicts[first:]
        if self.growing is None and verdicts.max() < _REVIEW:
            self.flagged = self.alarming = 0
            return []
        flagged = streak(verdicts >= _REVIEW, self.flagged)
        alarming = streak(verdicts == _ANOMALY, self.alarming)
        quiet = streak(verdicts == _NORMAL, self.quiet)
        self.flagged, self.alarming, self.quiet = int(flagged[-1]), int(alarming[-1]), int(quiet[-1])
        delay = monitor.steps_to_open
        opens, alarms = first + np.flatnonzero(flagged >= delay), first + np.flatnonzero(alarming >= delay)
        closes = first + np.flatnonzero(quiet >= monitor.steps_to_close)

        changed, position, end = [], first, len(track)
        while position < end:
            shown_from = position
            if self.growing is None:
                opened = _next(opens, position, end)
                if opened == end:
                    break
                position = max(opened - delay + 1, 0)
                shown_from = max(position - LEAD_STEPS, 0)
                self.growing = _begin(judge, track, position)
            closed = _next(closes, position, end)
            stop = min(closed + 1, end)
            episode = self.growing.episode
            if _next(alarms, position, end) < stop:
                episode.verdict = "anomaly"
            _gather(self.growing, judge, track, np.arange(position, stop))
            _add_evidence(self.growing, judge, track, np.arange(shown_from, stop))
            _tell(self.growing)
            changed.append(episode)
            if closed < end:
                self.close()
            position = stop
        return changed

    def close(self) -> list[Episode]:
        if self.growing is None:
            return []
        episode, self.growing = self.growing.episode, None
        episode.open = False
        return [episode]


def _next(steps: Array, position: int, end: int) -> int:
    index = np.searchsorted(steps, position)
    return int(steps[index]) if index < len(steps) else end


def _begin(judge: Judge, track: Track, start: int) -> _Growing:
    time, channels = int(track.times[start]), judge.model.layout.channels
    limits = judge.limits(track.modes[start])
    episode = Episode(verdict="review", started=time, ended=time, limits=limits, model=judge.model.version)
    none = np.zeros((0, len(channels)))
    evidence = Evidence(channels, np.zeros(0, np.int64), np.zeros(0), none, none)
    return _Growing(episode, evidence, np.zeros(len(channels)), np.full((2, len(channels)), np.nan))


def _gather(growing: _Growing, judge: Judge, track: Track, steps: Array) -> None:
    flagged = steps[track.verdicts[steps] >= _REVIEW]
    if not len(flagged):
        return
    episode = growing.episode
    blame, expected = judge.explain(track, flagged)
    growing.blame += blame.sum(axis=0)
    episode.steps += len(flagged)
    episode.ended = int(track.times[flagged[-1]])
    peak = int(track.scores[flagged].argmax())
    if episode.peak is None or track.scores[flagged[peak]] > episode.peak:
        episode.peak = float(track.scores[flagged[peak]])
        growing.at_peak = np.array([track.values[flagged[peak]], expected[peak]])


def _add_evidence(growing: _Growing, judge: Judge, track: Track, steps: Array) -> None:
    """Keeps every `stride`th step, and doubles the stride whenever that would be too many."""
    evidence, thinning = growing.evidence, 1
    while growing.passed + len(steps) > EVIDENCE_STEPS * growing.stride * thinning:
        thinning *= 2
    growing.stride *= thinning
    kept = steps[-growing.passed % growing.stride :: growing.stride]
    growing.passed += len(steps)
    evidence.times = np.concatenate([evidence.times[::thinning], track.times[kept]])
    evidence.scores = np.concatenate([evidence.scores[::thinning], track.scores[kept]])
    evidence.actual = np.concatenate([evidence.actual[::thinning], track.values[kept]])
    evidence.expected = np.concatenate([evidence.expected[::thinning], judge.explain(track, kept)[1]])


def _tell(growing: _Growing) -> None:
    """Rewrites the episode around the channels that now lead it."""
    episode, evidence = growing.episode, growing.evidence
    shares = (growing.blame / max(growing.blame.sum(), 1e-300)).round(3)
    leading = np.argsort(-shares, kind="stable")[:DRIVERS]
    episode.drivers = [
        Driver(evidence.channels[column], float(shares[column]), *map(_figure, growing.at_peak[:, column]))
        for column in leading
    ]
    episode.evidence = Evidence(
        tuple(driver.channel for driver in episode.drivers),
        evidence.times,
        evidence.scores,
        evidence.actual[:, leading],
        evidence.expected[:, leading],
    )
    episode.summary = episode.drivers[0].summary


def _figure(value: float) -> float | None:
    return float(f"{value:.7g}") if np.isfinite(value) else None
