"""Why a message can be refused."""

from offnominal_agent.core.message import Message
from offnominal_agent.text import printable

COMMON_REASONS = (
    *("empty", "not_text", "bad_time", "bad_waveform", "no_channels", "no_asset", "ignored", "retained"),
    *("too_large", "too_deep", "too_many_channels", "too_many_assets", "unreadable"),
)
"""Each format may add its own."""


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
