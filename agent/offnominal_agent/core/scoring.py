"""Cuts steps into a detector's inputs, and gives each step a score and a verdict."""

from dataclasses import dataclass

import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.decide import Codes, Limits, Reason
from offnominal_agent.core.model import Baseline, Model, Relations
from offnominal_agent.core.samples import Times
from offnominal_agent.core.steps import Steps
from offnominal_agent.core.streaks import latest, some
from offnominal_detectors.contract import Array, Floats
from offnominal_detectors.panel import Panel


@dataclass(frozen=True, slots=True)
class Track:
    """Consecutive steps with their scores."""

    times: Times
    values: Floats
    modes: Floats
    scores: Floats
    verdicts: Codes

    @classmethod
    def empty(cls, channels: int) -> "Track":
        none = np.zeros(0)
        return cls(none.astype(np.int64), np.zeros((0, channels)), none, none, none.astype(np.uint8))

    def __len__(self) -> int:
        return len(self.times)

    def followed_by(self, steps: Steps) -> "Track":
        """A longer track, whose new steps are not yet scored."""
        return Track(
            np.concatenate([self.times, steps.times]),
            np.concatenate([self.values, steps.values]),
            np.concatenate([self.modes, steps.modes]),
            np.concatenate([self.scores, np.full(len(steps.times), np.nan)]),
            np.concatenate([self.verdicts, np.zeros(len(steps.times), np.uint8)]),
        )

    def last(self, count: int) -> "Track":
        parts: tuple[Array, ...] = (self.times, self.values, self.modes, self.scores, self.verdicts)
        return Track(*[part[-count:].copy() for part in parts])


def windows(values: Floats, length: int) -> Floats:
    """(windows, steps, channels) as a view. Window i ends at step i + length - 1."""
    # sliding_window_view would cost a tenth of the time that a small batch takes.
    values = np.ascontiguousarray(values)
    shape, row = (len(values) - length + 1, length, values.shape[1]), values.shape[1] * values.itemsize
    return np.ndarray(shape, values.dtype, values.data.toreadonly(), strides=(row, row, values.itemsize))


def rounded(scores: Floats) -> Floats:
    """The last digits of a matrix product depend on the size of the batch; a score must not."""
    return np.minimum(np.maximum(scores, -1e38), 1e38).astype(np.float32).astype(np.float64)


@dataclass(frozen=True, slots=True)
class _Mode:
    panel: Panel
    limits: Limits
    relations: Relations


class Judge:
    """A model's detectors, loaded and ready to score."""

    def __init__(self, monitor: Monitor, model: Model) -> None:
        self.model = model
        self._modes = {baseline.mode: self._load(monitor, baseline) for baseline in model.baselines}

    @staticmethod
    def _load(monitor: Monitor, baseline: Baseline) -> _Mode:
        assert baseline.relations is not None
        panel = Panel(baseline.members, monitor.device)
        return _Mode(panel, baseline.limits.folded(monitor.reject), baseline.relations)

    def limits(self, mode: float) -> Limits | None:
        return self._modes[mode].limits if mode in self._modes else None

    def reasons(self, track: Track, steps: Steps) -> Codes:
        """Why each of the steps, which end the track, cannot be scored."""
        first, window = len(track) - len(steps.times), self.model.window
        reasons = steps.reasons.copy()
        if len(self._modes) > 1 or some(steps.modes != self.model.baselines[0].mode):
            reasons[(reasons == 0) & ~np.isin(steps.modes, list(self._modes))] = Reason.UNKNOWN_MODE
        if first < window or steps.ages.min() < window:
            ages = np.minimum(steps.ages, np.arange(first + 1, len(track) + 1))
            reasons[(reasons == 0) & (ages < window)] = Reason.WARMING_UP
        dead = np.isnan(track.values)
        if some(dead):
            seen = np.cumsum(dead, axis=0)
            seen[window:] -= seen[:-window].copy()
            mostly_dead = 2 * (seen[first:] > 0).sum(axis=1) > dead.shape[1]
            reasons[(reasons == 0) & mostly_dead] = Reason.BAD_INPUT
        return reasons

    def score(self, track: Track, at: Array) -> None:
        """Fills in the track's scores and verdicts at these steps."""
        for mode, _, steps in self._by_mode(track, at):
            scores = rounded(mode.panel.score(self._inputs(mode, track, steps)))
            if some(np.isnan(scores)):
                raise ValueError("it gave a score that is not a number")
            track.scores[steps] = scores
            track.verdicts[steps] = mode.limits.verdicts(scores)

    def explain(self, track: Track, at: Array) -> tuple[Floats, Floats]:
        """Each channel's share of the blame, and its expected value: 0 and NaN at a step with no score."""
        blame = np.zeros((len(at), track.values.shape[1]))
        expected = np.full_like(blame, np.nan)
        scored = np.flatnonzero((track.verdicts[at] > 0) & (at >= self.model.window - 1))
        for mode, chosen, steps in self._by_mode(track, at[scored]):
            rows = scored[chosen]
            told = mode.panel.explain(self._inputs(mode, track, steps))
            if told is None or told.expected is None:
                blame[rows], expected[rows] = mode.relations.explain(track.values[steps])
            else:
                expected[rows] = told.expected
            if told is not None:
                blame[rows] = told.blame
        return blame / np.maximum(blame.sum(axis=1, keepdims=True), 1e-300), expected

    def _by_mode(self, track: Track, at: Array) -> list[tuple[_Mode, Array, Array]]:
        modes = track.modes[at]
        groups = ((mode, modes == code) for code, mode in self._modes.items())
        return [(mode, chosen, at[chosen]) for mode, chosen in groups if some(chosen)]

    def _inputs(self, mode: _Mode, track: Track, steps: Array) -> Floats:
        if self.model.inputs == "vectors":
            return mode.relations.filled(track.values[steps])
        every = windows(track.values, self.model.window)
        first, last = int(steps[0]) - self.model.window + 1, int(steps[-1]) - self.model.window + 1
        chosen = (
            every[first : last + 1] if last - first + 1 == len(steps) else every[steps - steps[0] + first]
        )
        lost = np.isnan(track.values[first : steps[-1] + 1])
        return _mended(chosen) if some(lost) and some(lost[:-1] & ~lost[1:]) else chosen


def _mended(windows: Floats) -> Floats:
    """Bridges the dropouts of a channel that is back, so that one that flickers is still watched."""
    steps = windows.swapaxes(0, 1)
    known = ~np.isnan(steps)
    before = latest(known)
    after = len(steps) - 1 - latest(known[::-1])[::-1]
    left, right = (np.take_along_axis(steps, side, axis=0) for side in (before, after))
    left = np.where(np.isnan(left), right, left)
    position = np.arange(len(steps))[:, None, None]
    line = left + (right - left) * (position - before) / np.maximum(after - before, 1)
    mendable = known[-1] & (2 * known.sum(axis=0) > len(steps))
    return np.where(mendable & ~known, line, steps).swapaxes(0, 1)
