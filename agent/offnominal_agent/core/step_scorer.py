"""Scores and explains the steps of one buffer."""

from collections.abc import Callable, Iterator

import numpy as np

from offnominal_agent.core.limits import Codes, Reason, Verdict
from offnominal_agent.core.rounding import rounding
from offnominal_agent.core.run_lengths import any_in_row, any_true, as_slice, run_length
from offnominal_agent.core.score_buffer import ScoreBuffer, mended, padded, windows
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.core.steps import Steps
from offnominal_agent.errors import describe_error
from offnominal_detectors.contract import Array, Floats

_REVIEW = int(Verdict.REVIEW)
Edit = Callable[[Floats], Floats]
"""Changes a detector's inputs."""


class StepScorer:
    """Steps are given as ascending indices into the buffer. What `explain` raises goes into `failures`."""

    def __init__(self, loaded: LoadedModel, buffer: ScoreBuffer) -> None:
        self.loaded, self.buffer = loaded, buffer
        self.failures: list[str] = []
        self.is_whole = False
        """Whether no reading is missing, once `unscorable` has looked."""
        self.readings = buffer.values
        """The watched channels, less the effect of any conditions."""
        if loaded.conditions:
            self.readings = buffer.values[:, : loaded.watched].copy()
            for mode, conditions in loaded.conditions.items():
                if len(at := np.flatnonzero(buffer.modes == mode)):
                    self.readings[at] -= conditions.effect(buffer.values[at, loaded.watched :])

    def by_mode(self, at: Array) -> Iterator[tuple[float, Array]]:
        """Each mode among the steps, and the positions in `at` that have it."""
        if self.loaded.is_modeless:
            yield from [(0.0, np.arange(len(at)))] if len(at) else ()
            return
        for mode in self.loaded.limits:
            if len(rows := (self.buffer.modes[at] == mode).nonzero()[0]):
                yield mode, rows

    def unscorable(self, steps: Steps) -> Codes:
        """Why each of the steps, which end the buffer, cannot be scored."""
        model, modes, end = self.loaded.model, list(self.loaded.limits), len(self.buffer)
        first, window, reasons = end - len(steps.times), model.window, steps.reasons.copy()
        if not self.loaded.is_modeless:
            reasons[(reasons == 0) & ~np.isin(steps.modes, modes)] = Reason.UNKNOWN_MODE
        if self.loaded.conditions:
            known = run_length(~any_in_row(self.new_conditions()), window)[first:]
            reasons[(reasons == 0) & (known < np.minimum(steps.ages, window))] = Reason.UNKNOWN_CONDITIONS
        if first < window or steps.ages.min() < window:
            ages = np.minimum(steps.ages, np.arange(first + 1, end + 1))
            reasons[(reasons == 0) & (ages < model.least_age)] = Reason.WARMING_UP
        dead = np.isnan(self.readings)
        self.is_whole = not any_true(dead)
        if not self.is_whole:
            lately = run_length(~dead, window)[first:] < np.minimum(steps.ages, window)[:, None]
            reasons[(reasons == 0) & (2 * lately.sum(axis=1) > dead.shape[1])] = Reason.BAD_INPUT
        return reasons

    def new_conditions(self) -> Array:
        """(steps, conditions): where a condition lies beyond what the history of its mode held."""
        buffer, loaded = self.buffer, self.loaded
        new = np.zeros((len(buffer), len(loaded.model.layout.conditions)), bool)
        for mode, conditions in loaded.conditions.items():
            new |= conditions.are_new(buffer.values[:, loaded.watched :]) & (buffer.modes == mode)[:, None]
        return new

    def score(self, at: Array) -> Array:
        """Fills in the buffer's scores and verdicts, and returns the steps that are flagged."""
        buffer = self.buffer
        flagged = at[:0]
        for mode, rows in self.by_mode(at):
            steps = at if len(rows) == len(at) else at[rows]
            scores, verdicts = self._scored(mode, steps)
            place = as_slice(steps)
            buffer.scores[place], buffer.verdicts[place] = scores, verdicts
            if any_true(verdicts >= _REVIEW):
                flagged = self.flagged(at)
        if len(flagged) and (rounded := self._rounding(flagged)) is not None:
            flagged = self.retry(flagged, np.zeros_like(rounded))
        return flagged

    def _scored(
        self,
        mode: float,
        at: Array,
        offsets: Floats | None = None,
        noise: Floats | None = None,
        edit: Edit | None = None,
    ) -> tuple[Floats, Codes]:
        loaded, ages = self.loaded, self.buffer.ages
        inputs = self._inputs(mode, at, offsets)
        scores, verdicts = loaded.score(edit(inputs) if edit else inputs, mode, noise)
        if ages is None or mode not in loaded.padding or ages[at].min() >= loaded.model.window:
            return scores, verdicts
        factors = loaded.padding[mode][np.minimum(ages[at], loaded.model.window)]
        lowered = self.score_of(at, self.severity(at, scores) / factors).astype(np.float32)
        scores = np.where(factors > 1, lowered, scores)
        return scores, loaded.limits[mode].verdicts(scores)

    def flagged(self, at: Array) -> Array:
        flagged: Array = at[self.buffer.verdicts[at] >= _REVIEW]
        return flagged

    def retry(self, at: Array, offsets: Floats, trust: float = 1.0) -> Array:
        """Scores again with these offsets, and keeps the lower score. Returns the steps still flagged.

        A step is explained with them from now on if its severity is under `trust` times what it was.
        """
        buffer = self.buffer
        offsets = np.where(np.isnan(self.offsets(at)), np.nan, offsets)
        scores = self.scores_with(at, offsets)
        lower = scores < buffer.scores[at]
        explains = self.severity(at, scores) < trust * self.severity(at)
        if any_true(offsets[explains]):
            buffer.offsets = np.zeros_like(self.readings) if buffer.offsets is None else buffer.offsets
        if buffer.offsets is not None:
            buffer.offsets[at[explains]] = offsets[explains]
        self.assign(at[lower], scores[lower])
        return self.flagged(at)

    def offsets(self, at: Array) -> Floats:
        kept = self.buffer.offsets
        return np.zeros((len(at), self.loaded.watched)) if kept is None else kept[at]

    def scores_with(self, at: Array, offsets: Floats, edit: Edit | None = None) -> Floats:
        """With no channel left there is nothing to be strange. Where the detector fails, the score stands."""
        scores: Floats = self.marks(at)[0].copy()
        for mode, noise, rows in self._alike(at, any_in_row(~np.isnan(offsets + self.readings[at]))):
            try:
                scores[rows] = self._scored(mode, at[rows], offsets[rows], noise, edit)[0]
            except Exception as error:  # A plug-in may raise anything.
                self.failures.append(describe_error(error))
                scores[rows] = self.buffer.scores[at[rows]]
        return scores

    def assign(self, at: Array, scores: Floats) -> None:
        self.buffer.scores[at] = scores = scores.astype(np.float32).astype(float)
        self.buffer.verdicts[at] = self._verdicts(at, scores)

    def lifted(self, at: Array, floors: Floats) -> tuple[Floats, Codes]:
        """Scores and verdicts, at least so far from the review limit to the alarm limit, or beyond."""
        typical, review, alarm = self.marks(at)
        least = np.where(
            floors > 1, alarm + (floors - 1) * (alarm - typical), review + floors * (alarm - review)
        )
        least = np.where((floors > 1) | (review < alarm), least, np.nan)
        scores = np.fmax(self.buffer.scores[at], least).astype(np.float32).astype(float)
        return scores, self._verdicts(at, scores)

    def _verdicts(self, at: Array, scores: Floats) -> Codes:
        verdicts = np.zeros(len(at), np.uint8)
        for mode, rows in self.by_mode(at):
            verdicts[rows] = self.loaded.limits[mode].verdicts(scores[rows])
        return verdicts

    def severity(self, at: Array, scores: Floats | None = None) -> Floats:
        """One scale for every mode and detector: 0 at the typical score, and 1 at the alarm limit."""
        typical, _, alarm = self.marks(at)
        severity: Floats = ((self.buffer.scores[at] if scores is None else scores) - typical) / (
            alarm - typical
        )
        return severity

    def review_severity(self, at: Array) -> Floats:
        return self.severity(at, self.marks(at)[1])

    def score_of(self, at: Array, severity: Floats) -> Floats:
        typical, _, alarm = self.marks(at)
        scores: Floats = typical + severity * (alarm - typical)
        return scores

    def marks(self, at: Array) -> Floats:
        """(3, steps): the typical score, the review limit and the alarm limit."""
        if self.loaded.is_modeless:
            return np.repeat(self.loaded.marks[0], len(at), axis=1)
        marks = np.full((3, len(at)), np.nan)
        for mode, rows in self.by_mode(at):
            marks[:, rows] = self.loaded.marks[mode]
        return marks

    def explain(self, at: Array, offsets: Floats | None = None) -> tuple[Floats, Floats]:
        """Each channel's share of the blame, and its expected value. 0 and NaN where there is none."""
        buffer, loaded, offsets = self.buffer, self.loaded, self.offsets(at) if offsets is None else offsets
        blame, expected = np.zeros(offsets.shape), np.full(offsets.shape, np.nan)
        if not len(at):
            return blame, expected
        ages = loaded.model.window if buffer.ages is None else buffer.ages[at]
        scored = (buffer.verdicts[at] > 0) & (at + 1 >= np.minimum(ages, loaded.model.window))
        for mode, noise, rows in self._alike(at, scored):
            failed = len(self.failures)
            told = loaded.explain(self._inputs(mode, at[rows], offsets[rows]), self.failures, mode, noise)
            if len(self.failures) > failed:
                continue
            if told is None or told.expected is None:
                latest = self.readings[at[rows]] - offsets[rows]
                blame[rows], expected[rows] = loaded.relations[mode].explain(latest)
            else:
                expected[rows] = told.expected
            if told is not None:
                blame[rows] = told.blame
        if any_true(offsets):
            blame[np.isnan(offsets)] = 0
            expected += np.nan_to_num(offsets)
        if loaded.conditions:
            expected += buffer.values[at, : loaded.watched] - self.readings[at]
        return blame / np.maximum(blame.sum(axis=1, keepdims=True), 1e-300), expected

    def parts(self, at: Array, shares: Floats | None = None) -> Floats:
        """Each channel's part of the severity. Their squares add up to its square."""
        shares = self.explain(at)[0] if shares is None else shares
        lengths = np.linalg.norm(shares, axis=1, keepdims=True)
        even = np.where(lengths > 0, shares / np.maximum(lengths, 1e-300), shares.shape[1] ** -0.5)
        parts: Floats = even * self.severity(at)[:, None]
        return parts

    def windows_of(self, values: Floats, at: Array) -> Floats:
        """(steps, window, columns), of values that have a row for each step of the buffer."""
        window, ages = self.loaded.model.window, self.buffer.ages
        if ages is not None and ages[at].min() < window:
            rows, positions = padded(ages, window)
            values, at = values[rows], positions[at]
        return windows(values, window)[as_slice(at, 1 - window)]

    def _inputs(self, mode: float, at: Array, offsets: Floats | None = None) -> Floats:
        loaded, is_moved = self.loaded, offsets is not None and any_true(offsets)
        if loaded.model.inputs == "vectors":
            return loaded.relations[mode].filled(self.readings[at] - (0 if offsets is None else offsets))
        chosen = self.windows_of(self.readings, at)
        if not self.is_whole:
            lost = np.isnan(self.readings[max(at[0] - loaded.model.window + 1, 0) : at[-1] + 1])
            chosen = mended(chosen) if any_true(lost[:-1] & ~lost[1:]) else chosen
        return chosen - offsets[:, None] if offsets is not None and is_moved else chosen

    def _rounding(self, at: Array) -> Floats | None:
        places = self.loaded.model.layout.places
        found = None if places is None else rounding(places, self.buffer.values[:, : places.shape[1]], at)
        return None if found is None else self.loaded.noise_of_rounding(found)

    def _alike(self, at: Array, wanted: Array) -> Iterator[tuple[float, Floats | None, Array]]:
        """The wanted positions in `at`, in groups that share a mode and the noise that rounding adds."""
        for mode, rows in self.by_mode(at):
            if not len(rows := rows[wanted[rows]]):
                continue
            if (noise := self._rounding(at[rows])) is None:
                yield mode, None, rows
                continue
            patterns, which = np.unique(noise, axis=0, return_inverse=True)
            for number, pattern in enumerate(patterns):
                yield mode, pattern if pattern.any() else None, rows[which == number]
