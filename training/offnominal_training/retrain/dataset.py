"""All that a retrain needs, in a form that can travel to another machine."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from offnominal_agent.config import Monitor
from offnominal_agent.core.limits import Codes
from offnominal_agent.core.model import Model
from offnominal_detectors.contract import Array, Progress
from offnominal_training.data.segments import Segment

Predictor = Callable[[Segment], Codes]
"""A model's verdict on each step of a clip."""


@dataclass(frozen=True, slots=True)
class Trials:
    """Stretches of equal length, end to end: as they were recorded, and with a made-up fault in each."""

    clean: Segment
    faulty: Segment
    marked: Array
    """For each trial, whether its fault is one of the larger ones."""


@dataclass(frozen=True, slots=True)
class Wear:
    """For each way to wear, as many trials as for the next, from slight to gross, end to end."""

    worn: Segment
    ways: list[str]
    length: int
    """Of a trial."""
    growth: float
    """How many times further wear goes unseen, for each trial that is missed."""


class Trainer(Protocol):
    """What differs between sensors and cameras."""

    def fit(
        self, history: list[Segment], labelled_episodes: list[Segment], notes: list[str], progress: Progress
    ) -> Model: ...

    def under(self, monitor: Monitor) -> "Trainer":
        """The same, with other settings."""

    def predictor(self, model: Model) -> Predictor: ...

    def trials(self, normal: Segment, reference_model: Model) -> Trials | None:
        """None if no stretch of `normal` is long enough."""

    def wear(self, reference: Segment, history: Segment, reference_model: Model) -> Wear | None:
        """None where wear cannot be made up."""


@dataclass(frozen=True, slots=True)
class RetrainData:
    monitor: Monitor
    current: Model
    trainer: Trainer
    reference: Segment
    history: Segment
    """Recorded since the reference period, clear of all episodes but those labelled normal."""
    flagged: Segment
    """What episodes with no label hold. It is never learned."""
    normal: dict[int, Segment] = field(default_factory=dict)
    faults: dict[int, Segment] = field(default_factory=dict)
    """Both by episode."""
