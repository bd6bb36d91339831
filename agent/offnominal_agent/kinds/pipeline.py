"""The one path from a kind's data to verdicts and episodes, for the daemon and for files alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.scoring import LoadedModel, Scores
from offnominal_agent.kinds.kind import Kind

B = TypeVar("B")


@dataclass(slots=True)
class Outcome(Scores):
    episodes: list[Episode] = field(default_factory=list)
    """Opened, changed or closed. One that is still open is changed in place by later batches."""
    failure: str | None = None
    """What the detector raised."""


class Pipeline(ABC, Generic[B]):
    """Its outcome does not depend on how the stream is cut into batches, which are of type B."""

    def __init__(self, kind: Kind, explains: bool) -> None:
        self.monitor, self.rule, self.explains = kind.monitor, kind.episode_rule, explains
        self.loaded: LoadedModel | None = None
        self.suspension: str | None = None
        """Why the detector must not be called, while it must not."""

    def use(self, loaded: LoadedModel | None) -> list[Episode]:
        """Scores with this model from now on. Returns the episodes that cannot carry over to it."""
        self.loaded = loaded
        return []

    @property
    @abstractmethod
    def open_episodes(self) -> list[Episode]: ...

    @abstractmethod
    def feed(self, batch: B) -> Outcome:
        """Takes at least one row or frame."""

    @abstractmethod
    def batches(self, history: Iterable[Any]) -> Iterator[B]:
        """A whole file's contents, in pieces that are cheap to feed."""
