"""What a monitor's settings make of a field's name and value."""

from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.decode.refusal import MAX_NAME, Refusal
from offnominal_agent.core.readings import reading
from offnominal_agent.core.samples import ABSENT, MAX_CHANNELS, MISSING, word_code
from offnominal_detectors.contract import Floats

LARGEST = 1e30
"""Controllers send the largest float32, or the like, for a failed input."""
ADVANTECH_SENTINEL = 9999.9999
_MAX_WORD_LETTERS = 100


class Fields:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.zone = ZoneInfo(monitor.timezone)
        self.words: dict[float, str] = {}
        """The text of the modes and run states seen since this was last emptied."""
        self.sentinels = (ADVANTECH_SENTINEL, *monitor.missing)
        self._context = frozenset(monitor.context)
        self._channels: dict[str, str | None] = {}

    def channel(self, name: str) -> str | None:
        """`Monitor.channel_for`, remembered."""
        try:
            return self._channels[name]
        except KeyError:
            if len(name) > MAX_NAME:
                raise Refusal("too_large", f"a field's name is longer than {MAX_NAME} characters") from None
            if len(self._channels) > 10 * MAX_CHANNELS:
                self._channels.clear()
            channel = self._channels[name] = self.monitor.channel_for(name)
            return channel

    def number(self, name: str, value: Any) -> float:
        """A finite reading or MISSING."""
        if type(value) is str:
            return self._text(name, value)
        if isinstance(value, int | float) and -LARGEST <= value <= LARGEST:
            return float(value)
        return MISSING

    def numbers(self, name: str, values: Sequence[Any]) -> Floats:
        """`number` of each value."""
        try:
            numbers = np.fromiter(values, np.float64, len(values))
        except (ValueError, TypeError, OverflowError):
            return np.array([self.number(name, value) for value in values])
        numbers[np.isinf(numbers)] = MISSING
        return numbers

    def mark_missing(self, values: Floats) -> None:
        """Turns sentinels and absurd magnitudes into MISSING, in place."""
        unusable = (values > LARGEST) & (values != ABSENT)
        unusable |= values < -LARGEST
        for sentinel in self.sentinels:
            if sentinel != ABSENT:
                unusable |= values == sentinel
        values[unusable] = MISSING

    def _text(self, name: str, text: str) -> float:
        is_context = bool(self._context) and self.channel(name) in self._context
        number = reading(text, words=is_context)
        if is_context and number == word_code(text):
            self.words.setdefault(number, text.strip()[:_MAX_WORD_LETTERS])
        return number
