"""Fits detectors, and sets their limits on normal data that they were not fitted on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from offnominal_agent.core.decide import Limits
from offnominal_agent.errors import UserError
from offnominal_detectors import registry
from offnominal_detectors.contract import Array, Floats, Inputs, Options, Progress, State, silent
from offnominal_detectors.panel import Member
from offnominal_training.suspects import bad_stretches, outside
from offnominal_training.tails import QUIET, episode_limit, share_limit

FOLDS = 4
LONGEST_BLOCK = 5000
FRAMES_HELD_OUT = 0.3
MOST_FITTED = 50_000
MOST_COPIED_BYTES = 2**28
SCORED_BYTES = 2**24


@dataclass(frozen=True)
class Budget:
    """What a monitor may get wrong on normal data."""

    alarm: float
    review: float
    episodes: bool
    """True: both are episodes a step. False: both are shares of inputs, `review` on top of `alarm`."""


@dataclass(frozen=True)
class Calibration:
    members: list[Member]
    limits: Limits
    fitted: int
    held_out: int
    supported: float
    """The lowest rate, in the budget's unit, that this history can show. Lower ones are extrapolated."""
    suspect: list[tuple[int, int]]
    """Inclusive ranges of indices into X: bad stretches, kept from setting the limits."""


def needed(inputs: Inputs, window: int) -> int:
    """The fewest usable inputs that `calibrate` accepts."""
    return {"frames": 20, "vectors": 40, "windows": max(60, 4 * window)}[inputs]


def calibrate(
    detectors: Mapping[str, Options],
    inputs: Inputs,
    X: Array,
    usable: Array,
    budget: Budget,
    progress: Progress = silent,
) -> Calibration:
    """`usable` holds the ascending indices of the inputs that may be used. X is never copied whole."""
    window = X.shape[1] if inputs == "windows" else 1
    fewest = needed(inputs, window)
    if len(usable) < fewest:
        raise UserError(
            f"too little history: it gives {len(usable)} usable {inputs}, and at least {fewest} are needed. "
            "Record or supply more normal history"
        )
    fitter = _Fitter(detectors, X, progress, rounds=1 if inputs == "frames" else FOLDS + 1)
    reach = QUIET if inputs == "windows" else 3

    if inputs == "frames":
        split = round(len(usable) * (1 - FRAMES_HELD_OUT))
        fitted, held = usable[:split], usable[split:]
        states = fitter.fit(fitted)
        scores = fitter.score(states, held)
        suspect = bad_stretches(_combined(scores), held, reach)
        clear = outside(held, suspect, 0)
        held, scores = held[clear], scores[:, clear]
    else:
        held = usable
        scores = fitter.score_in_folds(held, gap=window - 1)
        suspect = bad_stretches(_combined(scores), held, reach)
        clear = outside(held, suspect, window // 2)
        if suspect and clear.sum() >= fewest // 2:
            # The first models learned from the bad stretches, so their scores are too forgiving.
            held = held[clear]
            fitter.expect(FOLDS + 1)
            scores = fitter.score_in_folds(held, gap=window - 1)
        else:
            suspect = []
        fitted = fitter.thinned(held)
        states = fitter.fit(fitted)

    centres, spreads = _scales(scores)
    combined = _combined(scores)
    rates = np.maximum([budget.alarm + budget.review, budget.alarm], 1e-12)
    if budget.episodes:
        # The final models have been told that all of this is normal, so their limits must cover it.
        seen = scores if inputs == "frames" else fitter.score(states, held)
        seen = ((seen - centres[:, None]) / spreads[:, None]).max(axis=0)
        review, alarm = (episode_limit(combined, seen, held, rate) for rate in rates)
    else:
        review, alarm = (share_limit(combined, rate) for rate in rates)
    scaled = zip(detectors, states, centres.tolist(), spreads.tolist(), strict=True)
    members = [Member(*member) for member in scaled]
    progress(1.0)
    return Calibration(
        members=members,
        limits=_limits(review, alarm),
        fitted=len(fitted),
        held_out=len(held),
        # The rule of three: no event in n trials shows a rate under 3/n, with 95% confidence.
        supported=3 / len(held),
        suspect=suspect,
    )


class _Fitter:
    """Fits and scores every detector on chosen inputs, and reports how far the whole job has come."""

    def __init__(self, detectors: Mapping[str, Options], X: Array, progress: Progress, rounds: int) -> None:
        self._detectors = detectors
        self._X = X
        self._progress = progress
        self._done = 0.0
        self.expect(rounds)

    def expect(self, rounds: int) -> None:
        """Spreads what is left of the progress bar over this many calls of `fit`."""
        self._each = (1 - self._done) / (rounds * len(self._detectors))

    def thinned(self, indices: Array) -> Array:
        """As many as are worth copying. Drawn at random, as a fixed stride could lock on to a machine's cycle."""
        most = min(MOST_FITTED, max(1000, MOST_COPIED_BYTES // self._X[0].nbytes))
        if len(indices) <= most:
            return indices
        return np.sort(np.random.default_rng(0).choice(indices, most, replace=False))

    def fit(self, indices: Array) -> list[State]:
        chosen = self._X[indices]
        states = []
        for name, options in self._detectors.items():
            try:
                states.append(registry.find(name).fit(chosen, options, self._report))
            except ValueError as error:
                raise UserError(f"cannot fit {name}: {error}") from error
            self._done += self._each
        return states

    def score(self, states: list[State], indices: Array) -> Floats:
        """(detectors, inputs)."""
        size = max(1, SCORED_BYTES // self._X[0].nbytes)
        scores = np.empty((len(states), len(indices)))
        for row, name, state in zip(scores, self._detectors, states, strict=True):
            scorer = registry.find(name).load(state)
            for start in range(0, len(indices), size):
                row[start : start + size] = scorer.score(self._X[indices[start : start + size]])
            if not np.isfinite(row).all():
                raise UserError(
                    f"{name} gave scores that are not finite on normal history. Use another detector"
                )
        return scores

    def score_in_folds(self, indices: Array, gap: int) -> Floats:
        """Each input is scored by models that saw nothing within `gap` steps of its block."""
        blocks = FOLDS * -(-len(indices) // (FOLDS * LONGEST_BLOCK))
        bounds = [(block[0], block[-1]) for block in np.array_split(indices, blocks)]
        scores = np.empty((len(self._detectors), len(indices)))
        for fold in range(FOLDS):
            held = ~outside(indices, bounds[fold::FOLDS], 0)
            states = self.fit(self.thinned(indices[outside(indices, bounds[fold::FOLDS], gap)]))
            scores[:, held] = self.score(states, indices[held])
        return scores

    def _report(self, share: float) -> None:
        self._progress(min(1.0, self._done + share * self._each))


def _scales(scores: Floats) -> tuple[Floats, Floats]:
    """A centre and a spread for each detector that line up their upper tails. One alone keeps its own scale."""
    if len(scores) == 1:
        return np.zeros(1), np.ones(1)
    centres, uppers = np.quantile(scores, [0.5, 0.98], axis=1)
    return centres, np.where(uppers > centres, uppers - centres, 1.0)


def _combined(scores: Floats) -> Floats:
    centres, spreads = _scales(scores)
    combined: Floats = ((scores - centres[:, None]) / spreads[:, None]).max(axis=0)
    return combined


def _limits(review: float, alarm: float) -> Limits:
    # Scores are rounded to float32 on their way to a verdict, which must not lift a tied one over its limit.
    hair = 1e-6 * max(abs(review), abs(alarm)) or 1e-6
    return Limits(review + hair, max(review, alarm) + 2 * hair)
