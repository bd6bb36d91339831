"""Fits detectors, and sets their limits on normal data that they were not fitted on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from offnominal_agent.config import Duration
from offnominal_agent.core.limits import Limits
from offnominal_agent.core.samples import DAY, SECOND, Times
from offnominal_agent.core.timestamps import iso_seconds
from offnominal_agent.errors import UserError
from offnominal_agent.text import listed
from offnominal_detectors.contract import (
    ALWAYS_FITTED,
    Array,
    Floats,
    Inputs,
    Options,
    Progress,
    State,
    silent,
)
from offnominal_detectors.ensemble import Member
from offnominal_detectors.vision.frames import assign_folds
from offnominal_training.calibration.contamination import bad_stretches, outside, remoteness
from offnominal_training.calibration.folds import Fitter, FrameFolds
from offnominal_training.calibration.thresholds import QUIET, banded, daily_limit, episode_limit, share_limit

OTHER_BUDGETS = np.array([0.1, 0.3, 3, 10])
_FRAME_SCREENINGS = 3
_SUSPECT_FRAME = 2
"""Times as high as the rest. It is stricter than for sensors, since a learned defect hides its like."""
_LABELLED_STILL_FLAGGED = 0.1
RAREST = 1e-12
"""Stands for a budget of nothing, which no finite limit can promise."""
MOST_EPISODES = (1 / (5 * QUIET), 1 / (20 * QUIET))
"""A step, of review and of alarm. A slow monitor could else meet its budget with one endless episode."""


@dataclass(frozen=True)
class Budget:
    """What a monitor may get wrong on normal data."""

    alarm: float
    review: float
    episodes: bool
    """True: both are episodes a step. False: both are shares of inputs, `review` on top of `alarm`."""


@dataclass(frozen=True)
class LongHistory:
    """For a series that adapts, and whose history covers days."""

    steps_a_day: float
    offsets: Array
    """For each usable input: the recent levels, against which a high score is judged again."""


@dataclass(frozen=True)
class Calibration:
    members: list[Member]
    limits: Limits
    other_budgets: list[tuple[float, float]]
    typical: float
    farthest: float | None
    fitted: int
    held_out: int
    supported: float
    """The lowest rate, in the budget's unit, that this history can show. Lower ones are extrapolated."""
    suspect: list[tuple[int, int]]
    """Inclusive ranges of indices into X: bad stretches, kept from the model and its limits."""
    notes: list[str] = field(default_factory=list)
    is_taught: bool = False
    highest: list[int] = field(default_factory=list)
    """The indices into X of the few inputs that scored highest, of those that were learned."""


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
    times: Array | None = None,
    device: str = "auto",
    long: LongHistory | None = None,
    frames: FrameFolds | None = None,
) -> Calibration:
    """`usable` holds the ascending indices of the inputs that may be used. X is never copied whole.

    Give the inputs' `times` where X is not in time order: a detector learns what drifts from that order.
    """
    window = X.shape[1] if inputs == "windows" else 1
    fewest = needed(inputs, window)
    if len(usable) < fewest:
        raise UserError(
            f"too little history: it gives {len(usable)} usable {inputs}, and at least {fewest} are needed. "
            "Record or supply more normal history"
        )
    fitter = Fitter(detectors, X, progress, times, device, (usable, long.offsets) if long else None)
    if inputs == "frames":
        trial = _in_folds(fitter, usable, frames or FrameFolds(assign_folds(len(X))))
    else:
        trial = _cross_validate(fitter, X, usable, window)
    centres, spreads = _scales(trial.scores)
    scaled = zip(detectors, trial.states, centres.tolist(), spreads.tolist(), strict=True)

    unseen, notes = _combined(trial.scores, trial.scores), list(trial.notes)
    rates = np.array([budget.alarm + budget.review, budget.alarm, *(budget.alarm * OTHER_BUDGETS)])
    if budget.episodes:
        seen = _combined(fitter.score(trial.states, trial.held), trial.scores)
        most_review, most_alarm = MOST_EPISODES
        bounded = np.clip(rates, RAREST, [most_review, *[most_alarm] * (len(rates) - 1)])
        review, alarm, *others = (episode_limit(unseen, seen, trial.held, rate) for rate in bounded)
        if long:
            alarm, *others = (daily_limit(unseen, seen, long.steps_a_day, rate) for rate in rates[1:])
            review = banded(review, alarm, float(np.median(unseen)))
    else:
        review, alarm, *others = (share_limit(unseen, share) for share in np.maximum(rates, RAREST))
    if frames and len(labelled := np.flatnonzero(frames.folds == ALWAYS_FITTED)):
        lift = _lift(_combined(fitter.score(trial.states, labelled), trial.scores), review, rates[0])
        review, alarm, *others = (limit + lift for limit in (review, alarm, *others))
        if lift:
            notes.append(f"The limits were raised by {lift:.3g}, so that the frames labelled normal pass.")
    progress(1.0)
    return Calibration(
        members=[Member(*member) for member in scaled],
        limits=_limits(review, alarm),
        other_budgets=[
            (multiple, _limits(min(review, other), other).alarm)
            for multiple, other in zip(OTHER_BUDGETS.tolist(), others, strict=True)
        ],
        typical=float(np.median(unseen)),
        farthest=float(_combined(fitter.score_far(trial.states, trial.held), trial.scores).min())
        if long
        else None,
        fitted=trial.fitted,
        held_out=len(trial.held),
        # The rule of three: no event in n trials shows a rate under 3/n, with 95% confidence.
        supported=3 / len(trial.held),
        suspect=trial.suspect,
        notes=notes,
        highest=trial.held[np.argsort(-unseen)[:3]].tolist(),
        is_taught=trial.is_taught,
    )


@dataclass(frozen=True)
class _Trial:
    """The final models, and the `scores` (detectors, inputs) of the inputs `held` out from fitting."""

    states: list[State]
    fitted: int
    held: Array
    scores: Floats
    suspect: list[tuple[int, int]]
    notes: list[str] = field(default_factory=list)
    is_taught: bool = False


def _in_folds(fitter: Fitter, usable: Array, frames: FrameFolds) -> _Trial:
    """Every frame is learned, unless it proves to be suspect."""

    def attempt(chosen: Array, suspect: list[tuple[int, int]]) -> _Trial:
        fits = fitter.fit_in_folds(chosen, frames)
        scores = np.stack([each.unseen for each in fits])
        is_held = ~np.isnan(scores).any(axis=0)
        states, notes = [each.state for each in fits], [note for each in fits for note in each.notes]
        is_taught = any(each.is_taught for each in fits)
        return _Trial(states, len(chosen), chosen[is_held], scores[:, is_held], suspect, notes, is_taught)

    trial = attempt(usable, [])
    # Alike defects excuse each other, so the next may show only once the first has gone.
    for _ in range(_FRAME_SCREENINGS):
        found = bad_stretches(_combined(trial.scores, trial.scores), trial.held, 1, _SUSPECT_FRAME)
        if not found:
            break
        suspect = sorted(trial.suspect + found)
        trial = attempt(usable[outside(usable, suspect, 0)], suspect)
    return trial


def _lift(labelled: Floats, review: float, share: float) -> float:
    """How far the limits must rise, for a detector that still flags the frames labelled normal."""
    if (labelled > review).mean() <= _LABELLED_STILL_FLAGGED:
        return 0.0
    is_a_look = len(labelled) >= needed("frames", 1)
    wanted = share_limit(labelled, max(share, RAREST)) if is_a_look else float(labelled.max())
    return max(wanted - review, 0.0)


def _cross_validate(fitter: Fitter, X: Array, usable: Array, window: int) -> _Trial:
    """Scores in folds, then fits on all that is not suspect."""
    readings = X if X.ndim == 2 else X[:, -1]
    suspect, held = _screen(remoteness(readings, usable), usable, window)
    scores = fitter.score_in_folds(held, gap=window - 1)
    subtle, held = _screen(_combined(scores, scores), held, window)
    if subtle:
        # The first models learned from these stretches, so their scores are too forgiving.
        scores = fitter.score_in_folds(held, gap=window - 1)
    fitted = fitter.thinned(held)
    return _Trial(fitter.fit(fitted), len(fitted), held, scores, sorted(suspect + subtle))


def _screen(scores: Floats, steps: Array, window: int) -> tuple[list[tuple[int, int]], Array]:
    """The bad stretches, and the steps that are clear of them. None, where they would leave too few."""
    suspect = bad_stretches(scores, steps, reach=QUIET if window > 1 else 3)
    clear = steps[outside(steps, suspect, window - 1)]
    enough = len(clear) >= max(len(steps) // 2, 4 * window)
    return (suspect, clear) if enough else ([], steps)


def _scales(scores: Floats) -> tuple[Floats, Floats]:
    """A centre and a spread for each detector that line up their upper tails. One alone needs none."""
    if len(scores) == 1:
        return np.zeros(1), np.ones(1)
    centres, uppers = np.quantile(scores, [0.5, 0.98], axis=1)
    return centres, np.where(uppers > centres, uppers - centres, 1.0)


def _combined(scores: Floats, held_out: Floats) -> Floats:
    """What the ensemble gives for its members' `scores`, once scaled on `held_out`."""
    centres, spreads = _scales(held_out)
    combined: Floats = ((scores - centres[:, None]) / spreads[:, None]).max(axis=0)
    return combined


def _limits(review: float, alarm: float) -> Limits:
    # Scores are rounded to float32 before a verdict, which must not lift a tied one over its limit.
    hair = 1e-6 * max(abs(review), abs(alarm)) or 1e-6
    return Limits(review + hair, max(review, alarm) + 2 * hair)


def findings(
    title: str, calibration: Calibration, budget: Budget, period: int, times: Times | None
) -> list[str]:
    """What a person should know about a calibration. `times` are those of its inputs."""
    limits = calibration.limits
    lines = [
        f"{title}Review above {limits.review:.4g} and alarm above {limits.alarm:.4g},"
        f" set on {calibration.held_out:,} held-out scores."
    ]
    if not budget.episodes and times is not None:
        a_day = DAY / period
        lines.append(
            f"At this pace, normal running gives about {budget.alarm * a_day:.3g} alarms and"
            f" {budget.review * a_day:,.0f} reviews a day. `alarm_rate` and `review_rate` set them."
        )
    if calibration.supported > budget.alarm:
        if budget.episodes:
            shown, asked = (
                f"one false alarm in {Duration(period / rate / SECOND)}"
                for rate in (calibration.supported, budget.alarm)
            )
        else:
            shown, asked = (
                f"{100 * rate:.2g}% false alarms" for rate in (calibration.supported, budget.alarm)
            )
        lines.append(f"This history can show no better than {shown}. The limit for {asked} is extrapolated.")
    if calibration.suspect and times is not None:
        named = [
            f"{iso_seconds(times[first])} to {iso_seconds(times[last])}"
            for first, last in calibration.suspect
        ]
        lines.append(
            f"These stretches do not look normal, and were left out, so the like will be flagged:"
            f" {listed(named, 5)}."
        )
    return lines
