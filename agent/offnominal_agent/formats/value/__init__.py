"""A payload that is one bare value."""

from offnominal_agent.formats.common.errors import Refusal

MAX_VALUE_LETTERS = 1024


def text_of(payload: bytes) -> str:
    try:
        return payload.decode()
    except UnicodeDecodeError:
        raise Refusal("not_text", "it is not UTF-8 text") from None


def bare_value(text: str, *, any_text: bool) -> str:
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
