"""What a worker asks of each monitor in the config, whatever it watches."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from offnominal_agent.config import Config
from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import SECOND
from offnominal_agent.kinds.stats import MonitorStats, Outbox
from offnominal_agent.queries.status import MonitorStatus
from offnominal_agent.runtime.watchdog.guard import Guard
from offnominal_agent.store.database import Database

DEFAULT_STALE_AFTER = 300 * SECOND
_HUNG = "it crashed or outlasted `detector_timeout`, and is left alone for a while"


@dataclass(frozen=True)
class WorkerContext:
    """What the feeds of one worker share."""

    config: Config
    database: Database
    guard: Guard = field(default_factory=Guard)
    news: Outbox = field(default_factory=Outbox)


class AssetRunner(Protocol):
    """One pipeline: a monitor, or one asset of a wildcard monitor."""

    stats: MonitorStats

    def save(self, database: Database, shelved: bool) -> None: ...

    def status(self) -> MonitorStatus: ...


W = TypeVar("W", bound=AssetRunner)


class MonitorRunner(ABC, Generic[W]):
    """One monitor of the config, with all of its assets."""

    def __init__(self, context: WorkerContext, name: str, reasons: Sequence[str]) -> None:
        self._context, self._name, self._monitor = context, name, context.config.monitors[name]
        self._guard = context.guard
        self._suspension: str | None = None
        self._refused_poison = False
        self._whole = self._restore(name)
        self._assets = {"": self._whole}
        # Messages are counted on the whole, before it is known which asset they are about.
        self.stats = self._whole.stats
        self._tally = self.stats.books.tally
        self._tally.refused = dict.fromkeys(reasons, 0) | self._tally.refused

    @property
    def unsaved(self) -> bool:
        return any(asset_runner.stats.unsaved for asset_runner in self._assets.values())

    def take(self, messages: Sequence[Message]) -> None:
        """Scores messages in order, or refuses them if they are known to end the process."""
        if self._name not in self._guard.poisoned:
            with self._guard.heartbeat.running(self._name):
                self._take(messages)
            return
        self._tally.received += len(messages)
        cause = f"one of {len(messages)} messages crashed the worker each time it was read"
        self.stats.refuse({"unreadable": len(messages)}, {"unreadable": cause})
        self._refused_poison = True

    def interrupt(self, received: int) -> None:
        """Messages may have been lost at this point."""

    def tick(self, online: bool) -> None:
        """The journal is empty, and time has passed."""

    def refresh(self) -> None:
        """Takes up any new model. While suspended, the detector is not called and steps are `unknown`."""
        self._suspension = _HUNG if self._guard.is_suspended(self._name) else None
        for asset_runner in self._assets.values():
            self._serve(asset_runner)

    def save(self, shelved: Collection[str]) -> None:
        """Writes all that it has made since the last call, inside the worker's transaction."""
        self.stats.books.assets = [asset for asset in self._assets if asset]
        for asset_runner in self._assets.values():
            if asset_runner.stats.unsaved:
                asset_runner.save(
                    self._context.database, asset_runner.stats.name in shelved or self._name in shelved
                )
        if self._refused_poison:
            self._guard.poisoned.discard(self._name)

    def statuses(self) -> list[MonitorStatus]:
        whole, *assets = (asset_runner.status() for asset_runner in self._assets.values())
        if assets:
            whole.state, whole.detail = "assets", f"{len(assets)} assets"
        return [whole, *assets]

    @abstractmethod
    def _take(self, messages: Sequence[Message]) -> None: ...

    @abstractmethod
    def _restore(self, name: str) -> W:
        """The watch of this name as it was last saved, or a new one."""

    @abstractmethod
    def _serve(self, asset_runner: W) -> None:
        """Gives a watch its current model."""

    def _asset(self, asset: str) -> W:
        if asset not in self._assets:
            self._assets[asset] = self._restore(f"{self._name}.{asset}")
            self._serve(self._assets[asset])
        return self._assets[asset]

    def _recall_assets(self) -> None:
        """An asset that has gone silent must still be shown after a restart."""
        for asset in self.stats.books.assets:
            self._asset(asset)
