"""What a payload format is, and what it is given to work with."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from offnominal_agent.core.message import Message
from offnominal_agent.formats.common.batch import Batch, Known
from offnominal_agent.formats.common.fields import Fields
from offnominal_agent.formats.common.plan import Routes
from offnominal_agent.formats.common.reader import Owners, Reader
from offnominal_agent.formats.common.shape_cache import ShapeCache


class Decoding:
    """What the formats of one monitor share."""

    def __init__(self, fields: Fields, routes: Routes, known: Known, owners: Owners) -> None:
        self.fields, self.routes, self.known, self.owners = fields, routes, known, owners
        self.shapes = ShapeCache(fields, routes, owners)
        self.claims = 0
        """Rises whenever `owners` changes."""

    def reader(self, message: Message) -> Reader:
        """Takes the rows of one message."""
        return Reader(self.fields, self.owners, self.routes[message.topic].asset, message.received)

    def accept(self, reader: Reader, message: Message, batch: Batch) -> bool:
        """Adds what a reader has taken to the batch. Returns whether that was just one row."""
        is_one_row = [each.lone_row() is not None for each in reader.contents.values()] == [True]
        batch.add(message, {asset: each.finish(message.received) for asset, each in reader.contents.items()})
        for asset, owners in reader.claims.items():
            if asset in self.known:
                self.owners[asset] = owners
                self.claims += 1
        return is_one_row


class Format(ABC):
    """One for each monitor. `payload` is the message's, with no byte order mark or white space in front.

    A binary format reads `message.payload`, where those bytes are data.
    """

    reasons: ClassVar[tuple[str, ...]] = ()
    """For refusing a message, beside the common ones."""

    def __init__(self, decoding: Decoding, saved: Mapping[str, Any], *, is_chosen: bool) -> None:
        """`saved` holds the last `state`. `is_chosen` says that the monitor's `format` names this one."""
        self.decoding, self.is_chosen = decoding, is_chosen

    @abstractmethod
    def recognises(self, message: Message, payload: bytes) -> bool: ...

    @abstractmethod
    def read(self, message: Message, payload: bytes, batch: Batch) -> None:
        """Raises Refusal for a message that cannot be used."""

    def state(self) -> tuple[int, dict[str, Any]]:
        """What must survive a restart, under keys of its own, and a count that rises when that changes."""
        return 0, {}

    def forget(self) -> None:  # noqa: B027
        """Messages may have been lost."""

    def requests(self, now: int) -> list[tuple[str, bytes]]:
        """The topics and payloads that would bring back what it has forgotten."""
        return []

    def release(self, asset: str) -> None:  # noqa: B027
        """The asset has left, and must not come back unless it speaks."""
