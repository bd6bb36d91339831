"""Why a message can be refused, and the limits that it is held to."""

from offnominal_agent.core.message import Message
from offnominal_agent.text import printable

COMMON_REASONS = (
    *("empty", "not_text", "bad_time", "bad_waveform", "no_channels", "no_asset", "ignored", "retained"),
    *("too_large", "too_deep", "too_many_channels", "too_many_assets", "unreadable"),
)
"""Each format may add its own."""
MAX_BYTES = 16 * 2**20
MAX_DEPTH = 16
MAX_NAME = 256
MAX_FIELDS = 20_000
"""In one object, vector or line, counting those that the monitor leaves out."""
MAX_ITEMS = 250_000
"""Objects, lines or metrics in one message. Each takes far more memory than its text."""
MAX_LOOSE_VALUES = 2**20
"""Of one message, outside the regular batches that are read as arrays."""
MAX_MESSAGE_CELLS = 2**23
"""Rows times channels, of one message."""
MAX_FANNED_CELLS = 2**25
"""The same, summed over the assets of one message."""


class Refusal(Exception):
    """One message cannot be used."""

    def __init__(self, reason: str, cause: str) -> None:
        self.reason = reason
        self.cause = cause

    def example(self, message: Message) -> str:
        """One line that is safe to print, whatever the message holds."""
        shown = repr(message.payload[:60])[1:] + ("..." if len(message.payload) > 60 else "")
        line = f"{message.topic[:100]}: {self.cause[:240]} (payload {shown})"
        return printable(line)


def too_deep() -> Refusal:
    return Refusal("too_deep", f"it is nested more than {MAX_DEPTH} levels deep")


def check_width(fields: int) -> None:
    if fields > MAX_FIELDS:
        cause = f'it has {fields:,} values for one time; if it is a burst, set kind = "waveform"'
        raise Refusal("too_many_channels", cause)


def check_items(payload: bytes, *marks: bytes) -> None:
    """Counts the items by the bytes that start them, before any is parsed."""
    if len(payload) > MAX_ITEMS and sum(map(payload.count, marks)) > MAX_ITEMS:
        raise Refusal("too_large", f"it holds more than {MAX_ITEMS:,} items; send smaller batches")


def check_name(name: str) -> None:
    if len(name) > MAX_NAME:
        raise Refusal("too_large", f"a name is longer than {MAX_NAME} characters")
