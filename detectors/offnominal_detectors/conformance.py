"""Checks that a detector meets the contract. Call `check` from a plug-in's tests."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from offnominal_detectors import registry
from offnominal_detectors.contract import Array, Detector, Inputs, Options, Scorer, State

_CHANNELS = 5
_HISTORY = 600
_TESTED = 24


class NotConforming(AssertionError):
    """Its message has a line for each rule that the detector breaks."""


@dataclass(frozen=True, slots=True)
class _Case:
    """Simulated inputs of one kind."""

    kind: Inputs
    history: Array
    normal: Array
    faulty: Array
    extreme: Array


def check(detector: Detector | str, options: Options | None = None) -> None:
    """Fits a detector, or the one registered under a name, on each kind of input that it takes.

    Raises NotConforming. An error from the detector itself passes through, with its traceback.
    """
    detector = registry.find(detector) if isinstance(detector, str) else detector
    options = options or {}
    kinds = getattr(detector, "inputs", ())
    if not kinds or not set(kinds) <= {"windows", "vectors", "frames"}:
        raise NotConforming(f'`inputs` must be a tuple of "windows", "vectors" or "frames", not {kinds!r}')
    broken: list[str] = []
    for kind in kinds:
        cases = _frames() if kind == "frames" else [_readings(kind, detector.window(options, _HISTORY))]
        broken += [f"{kind}: {rule}" for case in cases for rule in _broken_rules(detector, options, case)]
    if broken:
        raise NotConforming("\n".join(dict.fromkeys(broken)))


def _readings(kind: Inputs, steps: int) -> _Case:
    """Channels in unlike units that follow two shared causes. In a fault, three leave their range."""
    random = np.random.default_rng(0)
    count = _HISTORY + 2 * steps + _TESTED
    causes = random.normal(size=(count, 2)) @ random.uniform(0.4, 0.8, (2, _CHANNELS))
    units = np.geomspace(0.1, 100, _CHANNELS)
    rows = (causes + random.normal(0, 0.4, causes.shape) + 20) * units
    inputs = rows if kind == "vectors" else sliding_window_view(rows, steps, axis=0).transpose(0, 2, 1)
    normal = inputs[-_TESTED:].copy()
    return _Case(kind, inputs[:_HISTORY].copy(), normal, normal + units * [8, -8, 8, 0, 0], normal[:4] * 1e9)


def _frames() -> list[_Case]:
    """A bright L on a shaded ground, in grey and in colour. In a fault it is upside down and speckled."""
    random = np.random.default_rng(0)
    scene = np.tile(np.linspace(30, 90, 64), (48, 1))
    scene[8:36, 12:20] = scene[28:36, 12:44] = 210
    cases = []
    for picture in (scene, scene[..., None] * [1.0, 0.8, 0.6]):
        frames = (picture + random.normal(0, 3, (48, *picture.shape))).clip(0, 255).astype(np.uint8)
        history, normal = frames[:40], frames[40:]
        faulty = normal[:, ::-1].copy()
        faulty[:, 8:32, 36:60] = random.integers(0, 256, faulty[:, 8:32, 36:60].shape)
        extreme = np.stack([np.zeros_like(normal[0]), np.full_like(normal[0], 255)])
        cases.append(_Case("frames", history, normal, faulty, extreme))
    return cases


def _broken_rules(detector: Detector, options: Options, case: _Case) -> Iterator[str]:
    try:
        detector.fit(case.history.copy(), {**options, "no_such_option": 1})
    except ValueError:
        pass
    else:
        yield "fit must raise ValueError for an unknown option"

    shares: list[float] = []
    history = case.history.copy()
    state = detector.fit(history, options, shares.append)
    if not np.array_equal(history, case.history):
        yield "fit must not change its input"
    if not all(0 <= share <= 1 for share in shares):
        yield "progress must stay between 0 and 1"
    stored = _stored(state)
    if stored is None:
        yield "the state must hold only JSON values and NumPy arrays of numbers"
        return

    scorer = detector.load(stored, "cpu")
    mixed = np.concatenate([case.normal, case.faulty, case.extreme])
    given = mixed.copy()
    scores = scorer.score(given)
    if not _one_finite_each(scores, mixed):
        yield "score must give an array with one finite float for each input, however extreme"
        return
    if not np.array_equal(given, mixed):
        yield "score must not change its input"
    if not _agree(detector.load(state, "cpu").score(mixed.copy()), scores):
        yield "the state must give the same scores each time it is stored and loaded"
    yield from _scoring_rules(scorer, case, mixed, scores)
    yield from _explaining_rules(scorer, case)
    if case.kind == "windows":
        yield from _dead_sensor_rules(scorer, case)


def _stored(state: State) -> State | None:
    """The state as a bundle gives it back, if a bundle can hold it."""
    arrays = state.arrays
    if not all(isinstance(array, np.ndarray) and array.dtype.kind in "biuf" for array in arrays.values()):
        return None
    try:
        settings = json.loads(json.dumps(state.settings, allow_nan=False))
    except (TypeError, ValueError):
        return None
    return State(settings, {name: array.copy() for name, array in arrays.items()})


def _scoring_rules(scorer: Scorer, case: _Case, mixed: Array, scores: Array) -> Iterator[str]:
    count = len(case.normal)
    normal, faulty = scores[:count], scores[count : 2 * count]
    if (faulty[:, None] > normal).mean() < 0.9:
        yield "plain faults must score higher than normal inputs"
    alone = np.concatenate([scorer.score(one[None].copy()) for one in mixed[::-3]])
    if not _agree(scorer.score(mixed.copy()), scores):
        yield "scoring must not change the scorer"
    elif not _agree(alone, scores[::-3]) or not _agree(scorer.score(case.normal.copy()), normal):
        yield "a score must not depend on the rest of its batch"


def _explaining_rules(scorer: Scorer, case: _Case) -> Iterator[str]:
    why = scorer.explain(case.faulty.copy())
    try:
        if why is not None:
            why.checked(case.faulty)
    except ValueError as error:
        yield str(error)


def _dead_sensor_rules(scorer: Scorer, case: _Case) -> Iterator[str]:
    dead, dying, blank = case.normal.copy(), case.normal.copy(), np.full_like(case.normal, np.nan)
    dead[:, :, 0] = np.nan
    dying[:, :, 0] *= 100
    dying[:, 0, 0] = np.nan
    windows = np.concatenate([dead, dying, blank, case.normal])
    scores = scorer.score(windows)
    if not _one_finite_each(scores, windows):
        yield "a window with NaN must get a finite score"
        return
    *with_nan, among = scores.reshape(4, -1)
    normal = scorer.score(case.normal.copy())
    if max(np.median(some) for some in with_nan) > normal.max():
        yield "a channel that is NaN anywhere in a window must not count against it"
    if not _agree(among, normal):
        yield "NaN in one window must not change the score of another"


def _one_finite_each(scores: object, inputs: Array) -> bool:
    if not isinstance(scores, np.ndarray) or scores.dtype.kind != "f":
        return False
    return scores.shape == (len(inputs),) and bool(np.isfinite(scores).all())


def _agree(first: Array, second: Array) -> bool:
    """To within what single precision gives when sums are taken in another order."""
    return np.allclose(first, second, rtol=1e-4, atol=1e-5 * np.median(np.abs(second)))
