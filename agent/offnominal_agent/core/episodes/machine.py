"""Groups flagged steps into episodes of the machine, with a delay to open and a longer one to close."""

import numpy as np
from msgspec import Struct

from offnominal_agent.config import Monitor
from offnominal_agent.core.episodes.episode import Driver, Episode, Evidence
from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.run_lengths import run_length
from offnominal_agent.core.scoring import LoadedModel, ScoreBuffer
from offnominal_detectors.contract import Array

LEAD_STEPS = 40
"""How far before an episode its evidence begins."""
EVIDENCE_STEPS = 320
DRIVERS = 5
_NORMAL, _REVIEW, _ANOMALY = int(Verdict.NORMAL), int(Verdict.REVIEW), int(Verdict.ANOMALY)


class _OpenEpisode(Struct):
    """An open episode, and the running sums over all channels from which it is told."""

    episode: Episode
    evidence: Evidence
    blame: Array
    at_peak: Array
    """(2, channels): actual and expected."""
    passed: int = 0
    stride: int = 1


class MachineEpisodes(Struct):
    growing: _OpenEpisode | None = None
    flagged: int = 0
    alarming: int = 0
    quiet: int = 0

    def feed(self, monitor: Monitor, judge: LoadedModel, buffer: ScoreBuffer, first: int) -> list[Episode]:
        """The episodes that the steps from `first` on have opened, changed or closed."""
        verdicts = buffer.verdicts[first:]
        if self.growing is None and verdicts.max() < _REVIEW:
            self.flagged = self.alarming = 0
            return []
        flagged = run_length(verdicts >= _REVIEW, self.flagged)
        alarming = run_length(verdicts == _ANOMALY, self.alarming)
        quiet = run_length(verdicts == _NORMAL, self.quiet)
        self.flagged, self.alarming, self.quiet = int(flagged[-1]), int(alarming[-1]), int(quiet[-1])
        delay = monitor.steps_to_open
        opens, alarms = first + np.flatnonzero(flagged >= delay), first + np.flatnonzero(alarming >= delay)
        closes = first + np.flatnonzero(quiet >= monitor.steps_to_close)

        changed, position, end = [], first, len(buffer)
        while position < end:
            shown_from = position
            if self.growing is None:
                opened = _next(opens, position, end)
                if opened == end:
                    break
                position = max(opened - delay + 1, 0)
                shown_from = max(position - LEAD_STEPS, 0)
                self.growing = _begin(judge, buffer, position)
            closed = _next(closes, position, end)
            stop = min(closed + 1, end)
            episode = self.growing.episode
            if _next(alarms, position, end) < stop:
                episode.verdict = "anomaly"
            _accumulate(self.growing, judge, buffer, np.arange(position, stop))
            _add_evidence(self.growing, judge, buffer, np.arange(shown_from, stop))
            _summarise(self.growing)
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


def _begin(judge: LoadedModel, buffer: ScoreBuffer, start: int) -> _OpenEpisode:
    time, channels = int(buffer.times[start]), judge.model.layout.channels
    limits = judge.limits(buffer.modes[start])
    episode = Episode(verdict="review", started=time, ended=time, limits=limits, model=judge.model.version)
    none = np.zeros((0, len(channels)))
    evidence = Evidence(channels, np.zeros(0, np.int64), np.zeros(0), none, none)
    return _OpenEpisode(episode, evidence, np.zeros(len(channels)), np.full((2, len(channels)), np.nan))


def _accumulate(growing: _OpenEpisode, judge: LoadedModel, buffer: ScoreBuffer, steps: Array) -> None:
    flagged = steps[buffer.verdicts[steps] >= _REVIEW]
    if not len(flagged):
        return
    episode = growing.episode
    blame, expected = judge.explain(buffer, flagged)
    growing.blame += blame.sum(axis=0)
    episode.steps += len(flagged)
    episode.ended = int(buffer.times[flagged[-1]])
    peak = int(buffer.scores[flagged].argmax())
    if episode.peak is None or buffer.scores[flagged[peak]] > episode.peak:
        episode.peak = float(buffer.scores[flagged[peak]])
        growing.at_peak = np.array([buffer.values[flagged[peak]], expected[peak]])


def _add_evidence(growing: _OpenEpisode, judge: LoadedModel, buffer: ScoreBuffer, steps: Array) -> None:
    """Keeps every `stride`th step, and doubles the stride whenever that would be too many."""
    evidence, thinning = growing.evidence, 1
    while growing.passed + len(steps) > EVIDENCE_STEPS * growing.stride * thinning:
        thinning *= 2
    growing.stride *= thinning
    kept = steps[-growing.passed % growing.stride :: growing.stride]
    growing.passed += len(steps)
    evidence.times = np.concatenate([evidence.times[::thinning], buffer.times[kept]])
    evidence.scores = np.concatenate([evidence.scores[::thinning], buffer.scores[kept]])
    evidence.actual = np.concatenate([evidence.actual[::thinning], buffer.values[kept]])
    evidence.expected = np.concatenate([evidence.expected[::thinning], judge.explain(buffer, kept)[1]])


def _summarise(growing: _OpenEpisode) -> None:
    """Rewrites the episode around the channels that now lead it."""
    episode, evidence = growing.episode, growing.evidence
    shares = (growing.blame / max(growing.blame.sum(), 1e-300)).round(3)
    leading = np.argsort(-shares, kind="stable")[:DRIVERS]
    episode.drivers = [
        Driver(evidence.channels[column], float(shares[column]), *map(_rounded, growing.at_peak[:, column]))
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


def _rounded(value: float) -> float | None:
    return float(f"{value:.7g}") if np.isfinite(value) else None
