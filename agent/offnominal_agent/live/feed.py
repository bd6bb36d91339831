"""What a worker asks of each monitor in the config, whatever it watches."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Generic, Protocol, TypeVar

from offnominal_agent.config import Config
from offnominal_agent.core.message import Message
from offnominal_agent.live.ledger import Ledger
from offnominal_agent.store.database import Database
from offnominal_agent.store.status import MonitorStatus

HUNG = "it crashed or outlasted `detector_timeout`, and is left alone for a while"


class Watch(Protocol):
    """One pipeline: a monitor, or one asset of a wildcard monitor."""

    ledger: Ledger

    def save(self, database: Database, shelved: bool) -> None: ...

    def status(self) -> MonitorStatus: ...


W = TypeVar("W", bound=Watch)


class Feed(ABC, Generic[W]):
    """One monitor of the config, with all of its assets."""

    def __init__(self, config: Config, name: str, database: Database, reasons: Sequence[str]) -> None:
        self._config, self._name, self._database = config, name, database
        self._suspended = False
        self._whole = self._restore(name)
        self._watches = {"": self._whole}
        # Messages are counted on the whole, before it is known which asset they are about.
        self.ledger = self._whole.ledger
        self._tally = self.ledger.books.tally
        self._tally.refused = dict.fromkeys(reasons, 0) | self._tally.refused

    @property
    def ledgers(self) -> Collection[Ledger]:
        return [watch.ledger for watch in self._watches.values()]

    @abstractmethod
    def take(self, messages: Sequence[Message]) -> None:
        """Scores messages, in order."""

    def interrupt(self, received: int) -> None:
        """Messages may have been lost at this point."""

    def tick(self, online: bool) -> None:
        """The journal is empty, and time has passed."""

    def refresh(self, suspended: bool) -> None:
        """Takes up any new model. While suspended, the detector is not called and steps are `unknown`."""
        self._suspended = suspended
        for watch in self._watches.values():
            self._serve(watch)

    def save(self, database: Database, shelved: Collection[str]) -> None:
        """Writes all that it has made since the last call, inside the worker's transaction."""
        self.ledger.books.assets = [asset for asset in self._watches if asset]
        for watch in self._watches.values():
            if watch.ledger.unsaved:
                watch.save(database, watch.ledger.name in shelved or self._name in shelved)

    def statuses(self) -> list[MonitorStatus]:
        whole, *assets = (watch.status() for watch in self._watches.values())
        if assets:
            whole.state, whole.detail = "assets", f"{len(assets)} assets"
        return [whole, *assets]

    @abstractmethod
    def _restore(self, name: str) -> W:
        """The watch of this name as it was last saved, or a new one."""

    @abstractmethod
    def _serve(self, watch: W) -> None:
        """Gives a watch its current model."""

    def _watch(self, asset: str) -> W:
        if asset not in self._watches:
            self._watches[asset] = self._restore(f"{self._name}.{asset}")
            self._serve(self._watches[asset])
        return self._watches[asset]

    def _recall_assets(self) -> None:
        """An asset that has gone silent must still be shown after a restart."""
        for asset in self.ledger.books.assets:
            self._watch(asset)
