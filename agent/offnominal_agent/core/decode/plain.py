"""Tells the text formats apart, and reads a bare value."""

import re

from offnominal_agent.core.decode.reader import Reader
from offnominal_agent.core.decode.refusal import Refusal
from offnominal_agent.core.decode.stamps import UNSET

MAX_VALUE_LETTERS = 1024
_NUMBER = re.compile(r"[-+]?(\d++\.?\d*+(e[-+]?\d++)?|\.\d++(e[-+]?\d++)?|nan|inf(inity)?)", re.I)


def text_of(payload: bytes) -> str:
    try:
        return payload.decode()
    except UnicodeDecodeError:
        raise Refusal("not_text", "it is not UTF-8 text") from None


def read_value(text: str, tag: str, is_tag_topic: bool, reader: Reader) -> None:
    """Only on a tag's own topic is any text a reading. Elsewhere it is more likely a broken message."""
    text = text.strip().rstrip("\0").strip('"')
    if len(text) > MAX_VALUE_LETTERS:
        raise Refusal("too_large", f"a bare value is longer than {MAX_VALUE_LETTERS:,} characters")
    if not is_tag_topic and not text:
        raise Refusal("empty", "it is empty")
    if not is_tag_topic and not _NUMBER.fullmatch(text):
        raise Refusal(
            "no_channels", 'it is not a number, JSON or line protocol; for a switch, set format = "value"'
        )
    reader.contents[reader.asset(None)].add(UNSET, {tag: reader.fields.number(tag, text)})
