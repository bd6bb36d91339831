"""All that a retrain needs, in a form that can travel to another machine."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from offnominal_agent.config import Monitor
from offnominal_agent.core.decide import Codes
from offnominal_agent.core.model import Model
from offnominal_detectors.contract import Array, Progress
from offnominal_training.retrain.clips import Clip

Judging = Callable[[Clip], Codes]
"""A model's verdict on each step of a clip."""


@dataclass(frozen=True, slots=True)
class Trials:
    """Stretches of equal length, end to end: as they were recorded, and with a made-up fault in each."""

    clean: Clip
    faulty: Clip
    marked: Array
    """For each trial, whether its fault is one of the larger ones."""


@dataclass(frozen=True, slots=True)
class Wear:
    """For each way to wear, as many trials as for the next, from slight to gross, end to end."""

    worn: Clip
    ways: list[str]
    length: int
    """Of a trial."""
    growth: float
    """How many times further wear goes unseen, for each trial that is missed."""


class Subject(Protocol):
    """What differs between sensors and cameras."""

    def fit(
        self, history: list[Clip], lessons: list[Clip], notes: list[str], progress: Progress
    ) -> Model: ...

    def under(self, monitor: Monitor) -> "Subject":
        """The same, with other settings."""

    def judging(self, model: Model) -> Judging: ...

    def trials(self, normal: Clip, anchor: Model) -> Trials | None:
        """None if no stretch of `normal` is long enough."""

    def wear(self, reference: Clip, history: Clip, anchor: Model) -> Wear | None:
        """None where wear cannot be made up."""


@dataclass(frozen=True, slots=True)
class Material:
    monitor: Monitor
    current: Model
    subject: Subject
    reference: Clip
    history: Clip
    """Recorded since the reference period, clear of all episodes but those labelled normal."""
    flagged: Clip
    """What episodes with no label hold. It is never learned."""
    normal: dict[int, Clip] = field(default_factory=dict)
    faults: dict[int, Clip] = field(default_factory=dict)
    """Both by episode."""
