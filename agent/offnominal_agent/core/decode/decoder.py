"""Reads each message of one monitor in the format that it turns out to have."""

from codecs import BOM_UTF8
from collections.abc import Sequence

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.decode.batch import Batch, Decoded, Known
from offnominal_agent.core.decode.documents import Mapping, parse
from offnominal_agent.core.decode.fields import Fields
from offnominal_agent.core.decode.plain import read_value, text_of
from offnominal_agent.core.decode.reader import Reader
from offnominal_agent.core.decode.refusal import MAX_BYTES, Refusal
from offnominal_agent.core.decode.series import Owners
from offnominal_agent.core.message import Message
from offnominal_agent.core.topics import Topics


class Decoder:
    def __init__(self, monitor: Monitor, state: bytes = b"") -> None:
        self._monitor = monitor
        self._topics = Topics(monitor)
        self._fields = Fields(monitor)
        self._known: Known = {}
        self._owners: Owners = {}

    def decode(self, messages: Sequence[Message]) -> Decoded:
        batch = Batch(self._fields, self._known)
        for message in messages:
            try:
                self._read(message, batch)
            except Refusal as refusal:
                batch.refuse(message, refusal)
            except Exception as error:
                batch.refuse(message, Refusal("unreadable", repr(error)))
        return batch.finish()

    def state(self) -> bytes:
        return b""

    def forget(self) -> None:
        self._owners = self._owners

    def _read(self, message: Message, batch: Batch) -> None:
        if message.oversized or len(message.payload) > MAX_BYTES:
            raise Refusal("too_large", f"it is larger than {MAX_BYTES // 2**20} MiB")
        tag = self._topics.tag(message.topic)
        per_tag = self._topics.topic_per_tag
        reader = Reader(self._fields, self._owners, self._topics.asset(message.topic), message.received)
        payload = message.payload.removeprefix(BOM_UTF8).lstrip()
        if payload[:1] in (b"{", b"["):
            Mapping(reader).read(parse(payload), tag if per_tag else "")
        else:
            read_value(text_of(payload), tag, per_tag or self._monitor.format == "value", reader)
        batch.add(message, {asset: each.finish(message.received) for asset, each in reader.contents.items()})
        self._owners.update(reader.claims)
