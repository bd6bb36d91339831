"""JSON documents: one general mapping, and templates that repeat what it did, many times faster."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from offnominal_agent.core.message import Message
from offnominal_agent.formats.common.batch import Batch
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.common.json_parse import parse
from offnominal_agent.formats.common.plan import Plans
from offnominal_agent.formats.common.reader import Reader
from offnominal_agent.formats.format import Decoding, Format
from offnominal_agent.formats.json.columnar import Envelope, envelope_of
from offnominal_agent.formats.json.mapping import DocumentMapper, form_of


class Json(Format):
    reasons = ("bad_json",)

    def __init__(self, decoding: Decoding, saved: Mapping[str, Any], *, is_chosen: bool) -> None:
        super().__init__(decoding, saved, is_chosen=is_chosen)
        self._plans = Plans()
        self._envelope: Envelope | None = None

    def recognises(self, message: Message, payload: bytes) -> bool:
        return payload[:1] in (b"{", b"[")

    def read(self, message: Message, payload: bytes, batch: Batch) -> None:
        decoding, prefix = self.decoding, self.decoding.routes[message.topic].prefix
        version = decoding.fields.version
        reader = self._read_known_batch(payload, prefix, message) or self._read_document(
            payload, prefix, message
        )
        if decoding.fields.version != version:
            # What its later rows have shown holds for its earlier ones too.
            reader = self._read_document(payload, prefix, message)
        if decoding.accept(reader, message, batch) and not decoding.fields.features:
            decoding.shapes.notice(message, lambda: form_of(parse(payload), decoding.fields))

    def _read_document(self, payload: bytes, prefix: str, message: Message) -> Reader:
        reader, document = self.decoding.reader(message), parse(payload)
        # The mapping takes keys out as it goes.
        whole = document.copy() if type(document) is dict else document
        mapping = DocumentMapper(reader, self._plans)
        mapping.read(document, prefix)
        if mapping.read_by_column:
            self._envelope = envelope_of(whole, *mapping.read_by_column) or self._envelope
        return reader

    def _read_known_batch(self, payload: bytes, prefix: str, message: Message) -> Reader | None:
        """None unless it is wrapped as the last batch was, and its records are read as those were."""
        parsed = self._envelope and self._envelope.parse(payload)
        if not parsed:
            return None
        reader = self.decoding.reader(message)
        mapping = DocumentMapper(reader, self._plans, parsed)
        with suppress(Refusal):
            mapping.read(parsed.document, prefix)
            if mapping.read_by_column and mapping.read_by_column[0] is parsed.stand_in:
                return reader
        return None
