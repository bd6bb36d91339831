"""What a monitor asks of a detector. Built-ins and plug-ins meet the same contract.

A detector takes one of three kinds of input:

=========  ==================================  =============================================
windows    float64 (n, steps, channels)        oldest step first; the score is for the last
vectors    float64 (n, features)               always finite
frames     uint8 (n, h, w) or (n, h, w, 3)     the same size at fitting and at scoring
=========  ==================================  =============================================

Windows are finite at fitting. At scoring, NaN marks a dead sensor: the score must stay finite,
and a channel that is NaN anywhere in a window must not count against that window.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Inputs = Literal["windows", "vectors", "frames"]
Options = Mapping[str, Any]
Progress = Callable[[float], None]
"""Told the share of the work that is done, from 0 to 1."""
FEWEST_FAULTS = 4
"""With fewer labelled frames, none can be held out to show that the rest help."""
FOLDS = 4
ALWAYS_FITTED = -1
"""The fold of an input that is never held out."""


def silent(share: float) -> None:
    """The progress callback for callers that show none."""


def portion(progress: Progress, number: int, count: int) -> Progress:
    """The callback for one of `count` equal jobs, numbered from 0."""
    return lambda share: progress((number + share) / count)


@dataclass(frozen=True, slots=True)
class State:
    """All that a fitted detector needs for scoring: JSON values and plain arrays, never a pickle."""

    settings: dict[str, Any]
    arrays: dict[str, Array]


@dataclass(frozen=True, slots=True)
class FoldedFit:
    state: State
    """Fitted on every input."""
    unseen: Floats
    """Each input's score by a model that lacks its fold. NaN for one that was not scored."""
    notes: Sequence[str] = ()
    """For the fit report."""
    is_taught: bool = False
    """It has made use of labelled faults."""


@dataclass(frozen=True, slots=True)
class Explanation:
    """Why inputs scored as they did."""

    blame: Array
    """Non-negative. (n, channels) for windows and vectors; for frames, a heat map (n, h, w) of any size."""
    expected: Array | None = None
    """(n, channels): what each channel would have read had all been well, in its own units."""

    def checked(self, X: Array) -> "Explanation":
        """Raises ValueError unless it can be an explanation of X. NaN is no blame, for a dead channel."""
        blame, by_channel = np.asarray(self.blame, float), (len(X), X.shape[-1])
        if X.dtype == np.uint8:
            fits = blame.ndim == 3 and len(blame) == len(X) and blame.size > 0
        elif (fits := blame.shape == by_channel) and np.isnan(blame).any():
            dead = np.isnan(X).reshape(len(X), -1, X.shape[-1]).any(axis=1)
            blame = np.where(dead & np.isnan(blame), 0, blame)
        if not fits or not np.isfinite(blame).all() or (blame < 0).any():
            raise ValueError(
                "blame must be finite and not negative: a value a channel, or a heat map a frame"
            )
        if self.expected is not None and X.dtype != np.uint8 and np.shape(self.expected) != by_channel:
            raise ValueError("expected must have a value for each input and channel")
        return Explanation(blame, self.expected)


class Scorer(ABC):
    """A fitted detector. Scoring never changes it, and no score depends on the rest of the batch."""

    @abstractmethod
    def score(self, X: Array) -> Floats:
        """One finite score for each input. Higher is stranger."""

    def explain(self, X: Array) -> Explanation | None:
        """None leaves it to the monitor, which then names the channels that disagree with the rest."""
        return None

    def allowing(self, noise: Floats) -> "Scorer":
        """A scorer for readings that are rounded more coarsely than those it was fitted on.

        `noise` is the standard deviation that this adds to each channel. Only a detector that leans on
        near-exact relations needs to allow for it.
        """
        return self


class Detector(ABC):
    """A method, as registered under the `offnominal.detectors` entry point.

    Keep the module that defines it light, and import training libraries inside `fit`.
    """

    inputs: tuple[Inputs, ...]
    """What it takes. The first is what a monitor gives it by default."""
    folder_options: tuple[str, ...] = ()
    """The options that may name a folder. A monitor looks for it beside its config."""
    learns_faults: bool = False
    """Whether `fit_in_folds` can make use of frames that people have labelled as faults."""

    def frame_size(self, options: Options) -> int:
        """A monitor shrinks frames to the area of a square of this side, unless defects would be lost."""
        return 320

    def at_least(self, options: Options, size: int) -> Options:
        """The options with which it sees frames at this size, as a monitor's `smallest_defect` may ask."""
        return options

    def window(self, options: Options, history: int) -> int:
        """Steps in a window, given how many steps of history there are to fit on."""
        return 1

    def window_at(self, options: Options, history: int, seconds: float) -> int:
        """The same, for a detector whose window follows the time between steps."""
        return self.window(options, history)

    @abstractmethod
    def fit(self, X: Array, options: Options, progress: Progress = silent) -> State:
        """Learn from normal inputs in time order. Raises ValueError for unusable options or data."""

    def fit_in_folds(
        self, X: Array, folds: Array, faults: Array | None, options: Options, progress: Progress = silent
    ) -> FoldedFit | None:
        """For frames, which each have a fold. With None, the monitor calls `fit` once more for each fold."""
        return None

    @abstractmethod
    def load(self, state: State, device: str = "auto") -> Scorer:
        """`device` is "auto", "cpu" or a CUDA device. Detectors with no GPU path ignore it."""
