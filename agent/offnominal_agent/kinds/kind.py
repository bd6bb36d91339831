"""What the agent and training ask of a kind of monitor."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Generic, TypeVar

from offnominal_agent.config import Monitor
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.episodes.tracker import EpisodeRule
from offnominal_agent.core.samples import SECOND
from offnominal_agent.core.scoring import LoadedModel, Scores
from offnominal_detectors import registry
from offnominal_detectors.contract import Inputs

if TYPE_CHECKING:
    from offnominal_agent.kinds.runner import MonitorRunner, WorkerContext
    from offnominal_agent.sinks.mqtt.replay import Sending
    from offnominal_agent.store.database import Database
B = TypeVar("B")


class Kind(ABC):
    """Bound to one monitor's settings. The defaults suit steps that each stand alone, as parts do."""

    name: ClassVar[str]
    """As in the config, and of its folder here and in training."""
    takes: ClassVar[tuple[Inputs, ...]]
    """The forms in which it can give its data to a detector, best first."""
    worker: ClassVar[str] = "sensors"
    """The process that scores it."""
    is_slow: ClassVar[bool] = False
    """One input is so much work that its worker gets every core, and takes a few inputs at a time."""
    is_awaited: ClassVar[bool] = True
    """A line may act on every verdict, so each is published unless the config says otherwise."""

    about: ClassVar[str]
    detector: ClassVar[str] = "rapp"
    suggestions: ClassVar[tuple[tuple[str, str | int, str], ...]] = ()
    """These three are what `init` writes. A suggestion is a key, a value and when to set it."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor

    @classmethod
    def recognises(cls, payload: bytes) -> bool:
        """Whether `init` should give this kind to a source that sends such payloads."""
        return False

    @property
    def is_continuous(self) -> bool:
        """Its steps are instants of one process, so neighbours rise and fall together."""
        return False

    @property
    def judges_parts(self) -> bool:
        """Each step is a part, and a flagged one says little of the machine that made it."""
        return not self.is_continuous

    def episode_rule(self, period: int) -> EpisodeRule:
        """For steps that are so far apart."""
        return EpisodeRule(self.monitor.delay or 1, self.monitor.clear_after or 3)

    @property
    def publishes_verdicts(self) -> bool:
        return self.is_awaited if self.monitor.publish_verdicts is None else self.monitor.publish_verdicts

    def inputs(self) -> Inputs:
        """The form that all of the monitor's detectors take."""
        detectors = self.monitor.detectors
        for inputs in self.takes:
            if all(inputs in registry.find(name).inputs for name in detectors):
                return inputs
        raise ValueError(f'kind = "{self.name}" does not suit detector {" and ".join(detectors)}')

    @abstractmethod
    def pipeline(self, *, explains: bool = True) -> "Pipeline[Any]":
        """Unless it `explains`, it makes no episodes of the machine, which is quicker."""

    @abstractmethod
    def runner(self, context: "WorkerContext", name: str) -> "MonitorRunner[Any]": ...

    @abstractmethod
    def replay(self, path: Path, asset: str, modes: Sequence[float] = ()) -> Iterator["Sending"]:
        """A history file as the plant would have sent it. `modes` are those that its model knows."""

    @abstractmethod
    def export(self, database: "Database", name: str, out: BinaryIO) -> None:
        """Writes what has been recorded, as CSV."""


@dataclass(slots=True)
class Outcome(Scores):
    episodes: list[Episode] = field(default_factory=list)
    """Opened, changed or closed. One that is still open is changed in place by later batches."""
    failure: str | None = None
    """What the detector raised."""


class Pipeline(ABC, Generic[B]):
    """The one path from data to verdicts and episodes, for the daemon and for files alike.

    Its outcome does not depend on how the stream is cut into batches, which are of type B.
    """

    def __init__(self, kind: Kind, explains: bool) -> None:
        self.kind, self.monitor, self.explains = kind, kind.monitor, explains
        self.rule = kind.episode_rule(SECOND)
        self.loaded: LoadedModel | None = None
        self.suspension: str | None = None
        """Why the detector must not be called, while it must not."""

    def use(self, loaded: LoadedModel | None) -> list[Episode]:
        """Scores with this model from now on. Returns the episodes that cannot carry over to it."""
        self.loaded = loaded
        if loaded:
            self.rule = self.kind.episode_rule(loaded.model.layout.period)
        return []

    @property
    @abstractmethod
    def open_episodes(self) -> list[Episode]: ...

    @property
    def awaited(self) -> set[int]:
        """The ids of the episodes whose labels act at once."""
        return set()

    def answer(self, labels: Mapping[int, str | None]) -> list[Episode]:
        """Acts on their labels. Returns the episodes that this has opened, changed or closed."""
        return []

    @abstractmethod
    def feed(self, batch: B) -> Outcome:
        """Takes at least one row or frame."""

    @abstractmethod
    def batches(self, history: Iterable[Any]) -> Iterator[B]:
        """A whole file's contents, in pieces that are cheap to feed."""
