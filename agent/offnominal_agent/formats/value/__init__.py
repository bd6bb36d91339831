"""A payload that is one bare value."""

from offnominal_agent.core.message import Message
from offnominal_agent.formats.common.batch import Batch
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.common.timestamps import UNSET
from offnominal_agent.formats.format import Format

MAX_VALUE_LETTERS = 1024


class BareValue(Format):
    def recognises(self, message: Message, payload: bytes) -> bool:
        return True

    def read(self, message: Message, payload: bytes, batch: Batch) -> None:
        fields, route = self.decoding.fields, self.decoding.routes[message.topic]
        may_be_packed = fields.process_data.may_be_in(route.tag)
        value = _bare_value(text_of(payload), any_text=bool(route.prefix) or self.is_chosen or may_be_packed)
        if fields.monitor.asset_field is not None:
            raise Refusal("no_asset", "a bare value cannot name its asset; check asset_field")
        if may_be_packed and (found := fields.unpacked(route.tag, value)):
            batch.add_row(route.asset, fields.channel_map(tuple(found)), UNSET, message, found.values())
            return
        batch.add_row(
            route.asset, fields.channel_map((route.tag,)), UNSET, message, (fields.number(route.tag, value),)
        )


def text_of(payload: bytes) -> str:
    try:
        return payload.decode()
    except UnicodeDecodeError:
        raise Refusal("not_text", "it is not UTF-8 text") from None


def _bare_value(text: str, *, any_text: bool) -> str:
    """Only on a tag's own topic is any text a reading. Elsewhere it is more likely a broken message."""
    text = text.rstrip("\0").strip().strip('"')
    if len(text) > MAX_VALUE_LETTERS:
        raise Refusal("too_large", f"a bare value is longer than {MAX_VALUE_LETTERS:,} characters")
    if any_text:
        return text
    if not text:
        raise Refusal("empty", "it is empty")
    try:
        float(text)
    except ValueError:
        cause = 'it is not a number, JSON or line protocol; for a switch, set format = "value"'
        raise Refusal("no_channels", cause) from None
    return text
