"""Sparkplug B. Only `messages` and what it uses need protobuf."""

import re
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from offnominal_agent.core.message import Message
from offnominal_agent.core.topics import SPARKPLUG
from offnominal_agent.formats.common.batch import Batch
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.format import Decoding, Format
from offnominal_agent.formats.sparkplug.addresses import Addresses
from offnominal_agent.formats.sparkplug.births import Births, EdgeNode

if TYPE_CHECKING:
    from offnominal_agent.formats.sparkplug.messages import MessageReader

_SPARKPLUG_TOPIC = f"{SPARKPLUG}/"
_HOST_STATE = re.compile(rf"{SPARKPLUG}/STATE/[^/]*")
_TEXT_START = re.compile(rb"[-{\[0-9]")
"""No Sparkplug payload starts so, and a replayed file's does."""


class Sparkplug(Format):
    reasons = ("bad_sparkplug", "waiting_for_birth")

    def __init__(self, decoding: Decoding, saved: Mapping[str, Any], *, is_chosen: bool) -> None:
        super().__init__(decoding, saved, is_chosen=is_chosen)
        self._addresses = Addresses(decoding.routes)
        self._births = Births(msgspec.convert(saved.get("nodes", {}), dict[str, EdgeNode]))

    def recognises(self, message: Message, payload: bytes) -> bool:
        if self.is_chosen or not message.topic.startswith(_SPARKPLUG_TOPIC):
            return self.is_chosen
        return not _TEXT_START.match(message.payload) or _HOST_STATE.fullmatch(message.topic) is not None

    def read(self, message: Message, payload: bytes, batch: Batch) -> None:
        if address := self._addresses[message.topic]:
            _reader()(self.decoding.fields, self._addresses, self._births, batch, message, address).read()
        elif _HOST_STATE.fullmatch(message.topic):
            raise Refusal("ignored", "it is the state of a Sparkplug host")

    def state(self) -> tuple[int, dict[str, Any]]:
        return self._births.version, {"nodes": self._births.nodes}

    def forget(self) -> None:
        """A birth with new aliases may be among what was lost."""
        self._births.distrust()

    def requests(self, now: int) -> list[tuple[str, bytes]]:
        """A node whose values do not change would never send the data that prompts a request."""
        if not self._births.distrusted:
            return []
        from offnominal_agent.formats.sparkplug.messages import rebirth_requests

        return rebirth_requests(self._births, sorted(self._births.distrusted), now)

    def release(self, asset: str) -> None:
        """Its node's next death would otherwise mark its channels as missing."""
        for name, node in self._births.nodes.items():
            for device, source in node.sources.items():
                if source.spoken and self._addresses.route(name, device).asset == asset:
                    self._births.put(node, device, replace(source, spoken={}))


@cache
def _reader() -> type["MessageReader"]:
    """Few monitors need protobuf."""
    from offnominal_agent.formats.sparkplug.messages import MessageReader

    return MessageReader
