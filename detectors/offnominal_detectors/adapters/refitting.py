"""Stores another library's model as its training rows, and fits it again on loading: there is no pickle."""

import inspect
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

import numpy as np

from offnominal_detectors.contract import Array, Detector, Floats, Options, Progress, Scorer, State, silent
from offnominal_detectors.vectors import centre_and_spread, checked, standardised

MOST_ROWS = 10_000
"""Every load pays for a fit, so longer history is sampled."""

Score = Callable[[Floats], Floats]


class Library(ABC):
    classes: tuple[str, ...]
    """The only names that are ever imported, whatever a config or a bundle says. The first is the default."""
    presets: dict[str, Any]
    """Given to each class that takes them, unless the options say otherwise."""

    @abstractmethod
    def train(self, model: Any, rows: Floats) -> Score:
        """Fits on standardised rows. In what it returns, higher is stranger."""


class Adapter(Detector):
    inputs = ("vectors",)

    def __init__(self, library: Library) -> None:
        self._library = library

    def fit(self, X: Array, options: Options, progress: Progress = silent) -> State:
        X = checked(X)
        if len(X) < 2:
            raise ValueError(f"fitting needs at least 2 rows, and there are {len(X)}")
        name = options.get("class", self._library.classes[0])
        try:
            parameters = json.loads(json.dumps({key: options[key] for key in options if key != "class"}))
        except TypeError as error:
            raise ValueError(f"the options of {name} must be numbers, text or lists: {error}") from error

        centre, spread = centre_and_spread(X)
        # Shuffled, because an online detector remembers only its last rows.
        sample = np.random.default_rng(0).permutation(len(X))[:MOST_ROWS]
        rows = standardised(X[sample], centre, spread)
        score = self._train(name, parameters, rows)

        probe = _probe(rows)
        alone = _one_by_one(score, probe)
        if np.ptp(alone) == 0:
            raise ValueError(f"{name} scores all rows the same after these {len(rows)}: give it more history")
        # Some, such as ECOD, rank a row among the rest of its batch.
        settings = {"class": name, "parameters": parameters, "one_by_one": not _agree(score(probe), alone)}
        progress(1.0)
        return State(settings, {"rows": rows, "centre": centre, "spread": spread, "probe_scores": alone})

    def load(self, state: State, device: str = "auto") -> Scorer:
        name, rows = state.settings["class"], np.array(state.arrays["rows"])
        score = self._train(name, state.settings["parameters"], rows)
        if not _agree(_one_by_one(score, _probe(rows)), state.arrays["probe_scores"]):
            raise ValueError(f"{name} no longer scores as when it was fitted, as after an upgrade: fit again")
        return _Refitted(score, state)

    def _train(self, name: str, parameters: dict[str, Any], rows: Floats) -> Score:
        if name not in self._library.classes:
            raise ValueError(f"class {name!r} is not supported. Known: {', '.join(self._library.classes)}")
        try:
            kind = resolve_name(name)
        except (ImportError, AttributeError) as error:
            package = name.partition(".")[0]
            raise ValueError(f"{name} does not import ({error}): pip install -U {package}") from error
        signature = inspect.signature(kind).parameters
        known = [key for key, parameter in signature.items() if parameter.kind != parameter.VAR_KEYWORD]
        if unknown := sorted(set(parameters) - set(known)):
            raise ValueError(f'{name} has no option "{unknown[0]}". Known: {", ".join(known)}')
        presets = {key: value for key, value in self._library.presets.items() if key in known}
        try:
            score = self._library.train(kind(**presets | parameters), rows)
            first = score(rows[:1])
        except Exception as error:
            raise ValueError(f"{name} cannot work with these options and rows: {error}") from error
        if not np.isfinite(first).all():
            raise ValueError(f"{name} gives no finite score on these rows: drop constant features")
        return score


class _Refitted(Scorer):
    def __init__(self, score: Score, state: State) -> None:
        self._score = score
        self._one_by_one = state.settings["one_by_one"]
        self._centre, self._spread = state.arrays["centre"], state.arrays["spread"]

    def score(self, X: Array) -> Floats:
        rows = standardised(checked(X, len(self._centre)), self._centre, self._spread)
        scores = _one_by_one(self._score, rows) if self._one_by_one or not len(rows) else self._score(rows)
        # A density with bounded support is 0 for a far row.
        return scores.clip(-1e30, 1e30)


def _probe(rows: Floats) -> Floats:
    return np.vstack([rows[:5], 2 * rows[:3] - 1, rows[:2] + 10])


def _one_by_one(score: Score, rows: Floats) -> Floats:
    return np.array([score(row[None])[0] for row in rows], dtype=np.float64)


def _agree(first: Floats, second: Floats) -> bool:
    return np.allclose(first, second, rtol=1e-6, atol=1e-9)
