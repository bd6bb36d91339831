"""A sensor monitor's episodes of the machine: which channels drove each, and the evidence to plot."""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct, field

from offnominal_agent.core.episodes.episode import UNEXPLAINED, Driver, Episode, Evidence
from offnominal_agent.core.episodes.tracker import EpisodeRule, Tracker
from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.run_lengths import stride_for
from offnominal_agent.core.score_buffer import ScoreBuffer, explain_steps
from offnominal_agent.core.scoring import LoadedModel
from offnominal_detectors.contract import Array, Floats

LEAD_STEPS = 40
"""How far before an episode its evidence begins."""
EVIDENCE_STEPS = 320
DRIVERS = 5


class _OpenEpisode(Struct):
    """An open episode, and the running sums over all channels from which it is told."""

    episode: Episode
    evidence: Evidence
    blame: Array
    at_peak: Array
    """(2, channels): actual and expected."""
    passed: int = 0
    stride: int = 1


Explain = Callable[[Array], tuple[Floats, Floats]]
"""The blame and the expected values at some of a buffer's steps."""


class MachineEpisodes(Tracker):
    current: _OpenEpisode | None = field(default=None, name="growing")

    def feed(
        self, rule: EpisodeRule, loaded: LoadedModel, buffer: ScoreBuffer, first: int, failures: list[str]
    ) -> list[Episode]:
        """The episodes that the steps from `first` on have opened, changed or closed."""
        changed = []
        for stretch in self.advance(rule, buffer.verdicts[first:], is_open=self.current is not None):
            start, stop = max(first + stretch.start, 0), first + stretch.stop
            shown_from = max(start - LEAD_STEPS, 0) if stretch.opens else start
            self.current = current = self.current or _begin(loaded, buffer, start)
            if stretch.opens:
                current.episode.raised = int(buffer.times[start + rule.delay - 1])
            if stretch.alarmed is not None and current.episode.verdict != "anomaly":
                current.episode.verdict = "anomaly"
                current.episode.alarmed = int(buffer.times[first + stretch.alarmed])
            explain = partial(explain_steps, loaded, buffer, failures)
            _accumulate(current, explain, buffer, np.arange(start, stop))
            _add_evidence(current, explain, buffer, np.arange(shown_from, stop))
            _summarise(current)
            changed.append(current.episode)
            if stretch.closes:
                self.close()
        return changed

    def close(self) -> list[Episode]:
        if self.current is None:
            return []
        episode, self.current = self.current.episode, None
        episode.open = False
        return [episode]


def _begin(loaded: LoadedModel, buffer: ScoreBuffer, start: int) -> _OpenEpisode:
    time, channels = int(buffer.times[start]), loaded.model.layout.channels
    limits = loaded.limits.get(buffer.modes[start])
    episode = Episode(verdict="review", started=time, ended=time, limits=limits, model=loaded.model.version)
    none = np.zeros((0, len(channels)))
    evidence = Evidence(channels, np.zeros(0, np.int64), np.zeros(0), none, none)
    return _OpenEpisode(episode, evidence, np.zeros(len(channels)), np.full((2, len(channels)), np.nan))


def _accumulate(current: _OpenEpisode, explain: Explain, buffer: ScoreBuffer, steps: Array) -> None:
    flagged = steps[buffer.verdicts[steps] >= Verdict.REVIEW]
    if not len(flagged):
        return
    episode = current.episode
    blame, expected = explain(flagged)
    current.blame += blame.sum(axis=0)
    episode.steps += len(flagged)
    episode.ended = int(buffer.times[flagged[-1]])
    peak = int(buffer.scores[flagged].argmax())
    if episode.peak is None or buffer.scores[flagged[peak]] > episode.peak:
        episode.peak = float(buffer.scores[flagged[peak]])
        current.at_peak = np.array([buffer.values[flagged[peak]], expected[peak]])


def _add_evidence(current: _OpenEpisode, explain: Explain, buffer: ScoreBuffer, steps: Array) -> None:
    """Keeps every `stride`th step, and doubles the stride whenever that would be too many."""
    evidence, stride = current.evidence, stride_for(current.passed + len(steps), EVIDENCE_STEPS)
    thinning, current.stride = stride // current.stride, stride
    kept = steps[-current.passed % current.stride :: current.stride]
    current.passed += len(steps)
    evidence.times = np.concatenate([evidence.times[::thinning], buffer.times[kept]])
    evidence.scores = np.concatenate([evidence.scores[::thinning], buffer.scores[kept]])
    evidence.actual = np.concatenate([evidence.actual[::thinning], buffer.values[kept]])
    evidence.expected = np.concatenate([evidence.expected[::thinning], explain(kept)[1]])


def _summarise(current: _OpenEpisode) -> None:
    """Rewrites the episode around the channels that now lead it."""
    episode, evidence = current.episode, current.evidence
    shares = (current.blame / max(current.blame.sum(), 1e-300)).round(3)
    leading = np.argsort(-shares, kind="stable")[: DRIVERS if shares.any() else 0]
    episode.drivers = [
        Driver(evidence.channels[column], float(shares[column]), *map(_rounded, current.at_peak[:, column]))
        for column in leading
    ]
    episode.evidence = Evidence(
        tuple(driver.channel for driver in episode.drivers),
        evidence.times,
        evidence.scores,
        evidence.actual[:, leading],
        evidence.expected[:, leading],
    )
    episode.summary = episode.drivers[0].summary if episode.drivers else UNEXPLAINED


def _rounded(value: float) -> float | None:
    return float(f"{value:.7g}") if np.isfinite(value) else None
