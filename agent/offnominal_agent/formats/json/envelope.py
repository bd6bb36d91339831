"""Parses a batch's records straight into their template, once one such batch has been seen."""

from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from offnominal_agent.formats.common.limits import check_items
from offnominal_agent.formats.common.reader import MANY
from offnominal_agent.formats.json.template import Template, Typed, TypedRecord


class Parsed(NamedTuple):
    document: Any
    stand_in: list[Any]
    """What the document holds in place of the batch: its first record alone, to show its shape."""
    batch: Typed


class Envelope:
    """A list of records, bare or under `key` in an object with these keys."""

    def __init__(self, keys: tuple[str, ...], key: str, template: Template) -> None:
        self._keys, self._key, self._template = keys, key, template
        fields = [
            (f"f{at}", template.many if each == key else Any, msgspec.field(name=each))
            for at, each in enumerate(keys)
        ]
        whole = msgspec.defstruct("Envelope", fields, bases=(TypedRecord,)) if keys else template.many
        self._decode = msgspec.json.Decoder(whole).decode

    def parse(self, payload: bytes) -> Parsed | None:
        """None if it does not fit."""
        check_items(payload, b"{", b"[")
        try:
            whole = self._decode(payload)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return None
        fields = dict(zip(self._keys, msgspec.structs.astuple(whole), strict=True)) if self._keys else {}
        records = fields[self._key] if fields else whole
        if len(records) < MANY:
            return None
        stand_in = msgspec.json.decode(msgspec.json.encode(records[:1]))
        document = fields | {self._key: stand_in} if fields else stand_in
        return Parsed(document, stand_in, Typed(self._template, records))


def envelope_of(document: Any, records: list[Any], template: Template) -> Envelope | None:
    """None unless the records are the whole document, or directly inside it."""
    if document is records:
        return _compiled((), "", template)
    holders = [key for key, value in document.items() if value is records] if type(document) is dict else []
    try:
        return _compiled(tuple(document), holders[0], template) if holders else None
    except (ValueError, TypeError):
        return None


_compiled = lru_cache(maxsize=256)(Envelope)
