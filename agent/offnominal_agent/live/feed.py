"""What a worker asks of each monitor in the config, whatever it watches."""

from collections.abc import Collection, Sequence
from typing import Protocol

from offnominal_agent.core.message import Message
from offnominal_agent.live.ledger import Ledger
from offnominal_agent.store.database import Database
from offnominal_agent.store.status import MonitorStatus

HUNG = "it did not answer within `detector_timeout`, and is left alone for a while"


class Feed(Protocol):
    """One monitor of the config, with all of its assets. It is made from (config, name, database)."""

    @property
    def ledgers(self) -> Collection[Ledger]: ...

    def take(self, messages: Sequence[Message]) -> None:
        """Scores messages, in order."""

    def interrupt(self, received: int) -> None:
        """Messages may have been lost at this point."""

    def tick(self, online: bool) -> None:
        """The journal is empty, and time has passed."""

    def refresh(self, suspended: bool) -> None:
        """Takes up any new model. While suspended, the detector is not called and steps are `unknown`."""

    def save(self, database: Database, shelved: Collection[str]) -> None:
        """Writes all that it has made since the last call, inside the worker's transaction."""

    def statuses(self) -> list[MonitorStatus]: ...
