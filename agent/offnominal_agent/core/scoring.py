"""Cuts steps into a detector's inputs, and gives each step a score and a verdict."""

from dataclasses import dataclass

import numpy as np

from offnominal_agent.config import Monitor
from offnominal_agent.core.limits import Codes, Limits, Reason
from offnominal_agent.core.model import Model, ModeModel, Relations
from offnominal_agent.core.run_lengths import any_true, ffill_index
from offnominal_agent.core.samples import Times
from offnominal_agent.core.steps import Steps
from offnominal_detectors.contract import Array, Floats
from offnominal_detectors.ensemble import MaxEnsemble


@dataclass(frozen=True, slots=True)
class ScoreBuffer:
    """Consecutive steps with their scores."""

    times: Times
    values: Floats
    modes: Floats
    scores: Floats
    verdicts: Codes

    @classmethod
    def empty(cls, channels: int) -> "ScoreBuffer":
        none = np.zeros(0)
        return cls(none.astype(np.int64), np.zeros((0, channels)), none, none, none.astype(np.uint8))

    def __len__(self) -> int:
        return len(self.times)

    def followed_by(self, steps: Steps) -> "ScoreBuffer":
        """A longer track, whose new steps are not yet scored."""
        return ScoreBuffer(
            np.concatenate([self.times, steps.times]),
            np.concatenate([self.values, steps.values]),
            np.concatenate([self.modes, steps.modes]),
            np.concatenate([self.scores, np.full(len(steps.times), np.nan)]),
            np.concatenate([self.verdicts, np.zeros(len(steps.times), np.uint8)]),
        )

    def last(self, count: int) -> "ScoreBuffer":
        parts: tuple[Array, ...] = (self.times, self.values, self.modes, self.scores, self.verdicts)
        return ScoreBuffer(*[part[-count:].copy() for part in parts])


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
    panel: MaxEnsemble
    limits: Limits
    relations: Relations


class LoadedModel:
    """A model's detectors, loaded and ready to score."""

    def __init__(self, monitor: Monitor, model: Model) -> None:
        self.model = model
        self._modes = {baseline.mode: self._load(monitor, baseline) for baseline in model.mode_models}

    @staticmethod
    def _load(monitor: Monitor, baseline: ModeModel) -> _Mode:
        assert baseline.relations is not None
        panel = MaxEnsemble(baseline.members, monitor.device)
        return _Mode(panel, baseline.limits.folded(monitor.reject), baseline.relations)

    def limits(self, mode: float) -> Limits | None:
        return self._modes[mode].limits if mode in self._modes else None

    def reasons(self, buffer: ScoreBuffer, steps: Steps) -> Codes:
        """Why each of the steps, which end the track, cannot be scored."""
        first, window = len(buffer) - len(steps.times), self.model.window
        reasons = steps.reasons.copy()
        if len(self._modes) > 1 or any_true(steps.modes != self.model.mode_models[0].mode):
            reasons[(reasons == 0) & ~np.isin(steps.modes, list(self._modes))] = Reason.UNKNOWN_MODE
        if first < window or steps.ages.min() < window:
            ages = np.minimum(steps.ages, np.arange(first + 1, len(buffer) + 1))
            reasons[(reasons == 0) & (ages < window)] = Reason.WARMING_UP
        dead = np.isnan(buffer.values)
        if any_true(dead):
            seen = np.cumsum(dead, axis=0)
            seen[window:] -= seen[:-window].copy()
            mostly_dead = 2 * (seen[first:] > 0).sum(axis=1) > dead.shape[1]
            reasons[(reasons == 0) & mostly_dead] = Reason.BAD_INPUT
        return reasons

    def score(self, buffer: ScoreBuffer, at: Array) -> None:
        """Fills in the track's scores and verdicts at these steps."""
        for mode, _, steps in self._by_mode(buffer, at):
            scores = rounded(mode.panel.score(self._inputs(mode, buffer, steps)))
            if any_true(np.isnan(scores)):
                raise ValueError("it gave a score that is not a number")
            buffer.scores[steps] = scores
            buffer.verdicts[steps] = mode.limits.verdicts(scores)

    def explain(self, buffer: ScoreBuffer, at: Array) -> tuple[Floats, Floats]:
        """Each channel's share of the blame, and its expected value: 0 and NaN at a step with no score."""
        blame = np.zeros((len(at), buffer.values.shape[1]))
        expected = np.full_like(blame, np.nan)
        scored = np.flatnonzero((buffer.verdicts[at] > 0) & (at >= self.model.window - 1))
        for mode, chosen, steps in self._by_mode(buffer, at[scored]):
            rows = scored[chosen]
            told = mode.panel.explain(self._inputs(mode, buffer, steps))
            if told is None or told.expected is None:
                blame[rows], expected[rows] = mode.relations.explain(buffer.values[steps])
            else:
                expected[rows] = told.expected
            if told is not None:
                blame[rows] = told.blame
        return blame / np.maximum(blame.sum(axis=1, keepdims=True), 1e-300), expected

    def _by_mode(self, buffer: ScoreBuffer, at: Array) -> list[tuple[_Mode, Array, Array]]:
        modes = buffer.modes[at]
        groups = ((mode, modes == code) for code, mode in self._modes.items())
        return [(mode, chosen, at[chosen]) for mode, chosen in groups if any_true(chosen)]

    def _inputs(self, mode: _Mode, buffer: ScoreBuffer, steps: Array) -> Floats:
        if self.model.inputs == "vectors":
            return mode.relations.filled(buffer.values[steps])
        every = windows(buffer.values, self.model.window)
        first, last = int(steps[0]) - self.model.window + 1, int(steps[-1]) - self.model.window + 1
        chosen = (
            every[first : last + 1] if last - first + 1 == len(steps) else every[steps - steps[0] + first]
        )
        lost = np.isnan(buffer.values[first : steps[-1] + 1])
        return _mended(chosen) if any_true(lost) and any_true(lost[:-1] & ~lost[1:]) else chosen


def _mended(windows: Floats) -> Floats:
    """Bridges the dropouts of a channel that is back, so that one that flickers is still watched."""
    steps = windows.swapaxes(0, 1)
    known = ~np.isnan(steps)
    before = ffill_index(known)
    after = len(steps) - 1 - ffill_index(known[::-1])[::-1]
    left, right = (np.take_along_axis(steps, side, axis=0) for side in (before, after))
    left = np.where(np.isnan(left), right, left)
    position = np.arange(len(steps))[:, None, None]
    line = left + (right - left) * (position - before) / np.maximum(after - before, 1)
    mendable = known[-1] & (2 * known.sum(axis=0) > len(steps))
    return np.where(mendable & ~known, line, steps).swapaxes(0, 1)
