"""Why a message can be refused, and the limits that it is held to."""

from typing import Literal, get_args

from offnominal_agent.core.message import Message

Reason = Literal[
    "empty",
    "not_text",
    "bad_json",
    "bad_influx",
    "bad_sparkplug",
    "bad_time",
    "bad_waveform",
    "no_channels",
    "no_asset",
    "ignored",
    "retained",
    "waiting_for_birth",
    "too_large",
    "too_deep",
    "too_many_channels",
    "too_many_assets",
    "unreadable",
]
REASONS: tuple[str, ...] = get_args(Reason)

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 16
MAX_NAME = 256
MAX_ITEMS = 250_000
"""Objects, lines or metrics in one message. Each takes far more memory than its text."""
MAX_MESSAGE_CELLS = 2**22
"""Rows times channels, of one message."""
MAX_BATCH_CELLS = 2**25
"""Rows times channels, of one call."""


class Refusal(Exception):
    """One message cannot be used."""

    def __init__(self, reason: Reason, cause: str) -> None:
        self.reason = reason
        self.cause = cause

    def example(self, message: Message) -> str:
        """One line that is safe to print, whatever the message holds."""
        shown = repr(message.payload[:60])[1:] + ("..." if len(message.payload) > 60 else "")
        line = f"{message.topic[:100]}: {self.cause[:240]} (payload {shown})"
        return "".join(letter if letter.isprintable() else "?" for letter in line)
