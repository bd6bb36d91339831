"""Cuts a sensor monitor's steps into a detector's inputs, and keeps each step's score and verdict."""

from dataclasses import dataclass

import numpy as np

from offnominal_agent.core.limits import Codes, Reason
from offnominal_agent.core.run_lengths import any_true, ffill_index
from offnominal_agent.core.samples import Times
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.core.steps import Steps
from offnominal_detectors.contract import Array, Floats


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


def unscorable(loaded: LoadedModel, buffer: ScoreBuffer, steps: Steps) -> Codes:
    """Why each of the steps, which end the buffer, cannot be scored."""
    first, window, modes = len(buffer) - len(steps.times), loaded.model.window, list(loaded.limits)
    reasons = steps.reasons.copy()
    if len(modes) > 1 or any_true(steps.modes != modes[0]):
        reasons[(reasons == 0) & ~np.isin(steps.modes, modes)] = Reason.UNKNOWN_MODE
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


def score_steps(loaded: LoadedModel, buffer: ScoreBuffer, at: Array) -> None:
    """Fills in the buffer's scores and verdicts at these steps."""
    for mode in loaded.limits:
        if len(steps := at[buffer.modes[at] == mode]):
            inputs = _inputs(loaded, mode, buffer, steps)
            buffer.scores[steps], buffer.verdicts[steps] = loaded.score(inputs, mode)


def explain_steps(
    loaded: LoadedModel, buffer: ScoreBuffer, failures: list[str], at: Array
) -> tuple[Floats, Floats]:
    """Each channel's share of the blame, and its expected value. 0 and NaN where there is none."""
    blame = np.zeros((len(at), buffer.values.shape[1]))
    expected = np.full_like(blame, np.nan)
    scored = (buffer.verdicts[at] > 0) & (at >= loaded.model.window - 1)
    for mode, relations in loaded.relations.items():
        rows = np.flatnonzero(scored & (buffer.modes[at] == mode))
        if not len(rows):
            continue
        failed = len(failures)
        told = loaded.explain(_inputs(loaded, mode, buffer, at[rows]), failures, mode)
        if len(failures) > failed:
            continue
        if told is None or told.expected is None:
            blame[rows], expected[rows] = relations.explain(buffer.values[at[rows]])
        else:
            expected[rows] = told.expected
        if told is not None:
            blame[rows] = told.blame
    return blame / np.maximum(blame.sum(axis=1, keepdims=True), 1e-300), expected


def _inputs(loaded: LoadedModel, mode: float, buffer: ScoreBuffer, steps: Array) -> Floats:
    if loaded.model.inputs == "vectors":
        return loaded.relations[mode].filled(buffer.values[steps])
    window = loaded.model.window
    every = windows(buffer.values, window)
    first, last = int(steps[0]) - window + 1, int(steps[-1]) - window + 1
    chosen = every[first : last + 1] if last - first + 1 == len(steps) else every[steps - steps[0] + first]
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
