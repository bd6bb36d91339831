"""What a monitor's settings make of a field's name and value."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core import quality
from offnominal_agent.core.numbers import LARGEST, Notation, meanings, sentinels
from offnominal_agent.core.readings import Unreadable, reading
from offnominal_agent.core.samples import ABSENT, MAX_CHANNELS, MISSING, SAMPLE_RATE, word_code
from offnominal_agent.core.words import word_reading
from offnominal_agent.formats.common.errors import MAX_FIELDS, check_name
from offnominal_agent.formats.common.json_parse import dotted
from offnominal_agent.formats.common.timestamps import Calendar
from offnominal_detectors.contract import Floats

_MAX_WORD_LETTERS = 100

Features = Callable[[Floats], dict[str, float]]
"""Turns a burst of samples into named readings. Raises ValueError for one that it cannot use."""


class ChannelMap(NamedTuple):
    """Which of a row's fields are kept, and as which channels."""

    channels: tuple[str, ...]
    kept: tuple[int, ...] | None
    """None where all are."""

    def select(self, values: Floats) -> Floats:
        return values if self.kept is None else values[:, self.kept]


class Fields:
    def __init__(self, monitor: Monitor, features: Features | None = None) -> None:
        self.monitor, self.features = monitor, features
        self.calendar = Calendar.of(monitor)
        self.words: dict[float, str] = {}
        """The text of the modes and run states in the current batch."""
        self.notation = Notation(monitor)
        self.unread: dict[str, tuple[str, Unreadable]] = {}
        """By channel, the first value of the current batch that was taken for missing in doubt, and why."""
        self._sentinels = sentinels(monitor)
        self._context = frozenset(monitor.context)
        self._channels: dict[str, str | None] = {}
        self._channel_maps: dict[tuple[str, ...], ChannelMap] = {}
        self._names_in_maps = 0

    def channel(self, name: str) -> str | None:
        """`Monitor.channel_for`, remembered."""
        if name not in self._channels:
            check_name(name)
            if len(self._channels) > MAX_FIELDS:
                self._channels.clear()
            is_rate = name == SAMPLE_RATE and self.features is not None
            self._channels[name] = name if is_rate else self.monitor.channel_for(name)
        return self._channels[name]

    def channel_map(self, names: tuple[str, ...]) -> ChannelMap:
        mapping = self._channel_maps.get(names)
        if mapping is None:
            position = {channel: at for at, channel in enumerate(map(self.channel, names)) if channel}
            mapping = ChannelMap(
                tuple(position), None if len(position) == len(names) else tuple(position.values())
            )
            self._names_in_maps += len(names)
            if self._names_in_maps > MAX_FIELDS:
                self._channel_maps.clear()
                self._names_in_maps = len(names)
            self._channel_maps[names] = mapping
        return mapping

    def positions(self, prefix: str, count: int) -> tuple[str, ...]:
        """Names for the elements of a list. `channels` names those of a bare one, if it has as many."""
        named = self.monitor.channels
        if not prefix and len(named) == count and not any(map(self.channel, _numbered("", count))):
            return named
        return _numbered(prefix, count) if count <= MAX_CHANNELS else _number_off(prefix, count)

    def number(self, name: str, value: Any) -> float:
        """A finite reading or MISSING."""
        kind = type(value)
        if kind is float or kind is int or kind is bool:
            return float(value) if -LARGEST <= value <= LARGEST else MISSING
        return self._text(name, value) if kind is str else MISSING

    def numbers(self, name: str, values: Sequence[Any]) -> Floats:
        """`number` of each value."""
        numbers = self._if_numeric(values)
        if numbers is None:
            texts = dict.fromkeys(value for value in values if type(value) is str)
            read = {text: self._text(name, text) for text in texts}
            numbers = np.array(
                [read[value] if type(value) is str else self.number(name, value) for value in values]
            )
        return numbers

    def matrix(self, names: Sequence[str], cells: Sequence[Any]) -> Floats:
        """`number` of each cell, where the cells run row after row."""
        numbers = self._if_numeric(cells)
        if numbers is not None:
            return numbers.reshape(-1, len(names) or 1)
        return np.column_stack([self.numbers(name, cells[at :: len(names)]) for at, name in enumerate(names)])

    def each_number(self, names: Iterable[str], cells: Sequence[Any]) -> Floats:
        """`number` of each cell, where each has a name of its own."""
        numbers = self._if_numeric(cells)
        return np.fromiter(map(self.number, names, cells), np.float64) if numbers is None else numbers

    def mark_missing(self, values: Floats) -> None:
        """Turns sentinels and absurd magnitudes into MISSING, in place."""
        unusable = values > LARGEST
        unusable &= values != ABSENT
        unusable |= values < -LARGEST
        for sentinel in self._sentinels:
            unusable |= values == sentinel
        values[unusable] = MISSING

    def is_good(self, flag: str, value: Any) -> bool:
        """What the field of this name says of the readings that it stands beside."""
        try:
            return quality.is_good(flag, value, self.monitor)
        except Unreadable as doubt:
            self.unread.setdefault(flag, (str(value), doubt))
            return False

    def _text(self, name: str, text: str) -> float:
        if not self.notation.commas and not math.isnan(number := reading(text)):
            return number
        if (channel := self.channel(name)) is None:
            return MISSING
        if channel in self._context and not meanings(text):
            number = word_reading(text, channel, self.monitor)
            if number == word_code(text):
                self.words.setdefault(number, text.strip()[:_MAX_WORD_LETTERS])
            return number
        try:
            return self.notation.read(channel, text)
        except Unreadable as doubt:
            self.unread.setdefault(channel, (text, doubt))
            return MISSING

    def _if_numeric(self, values: Sequence[Any]) -> Floats | None:
        if self.notation.commas and str in map(type, values):
            return None
        try:
            numbers = np.fromiter(values, np.float64, len(values))
        except (ValueError, TypeError, OverflowError):
            return None
        numbers[np.isinf(numbers)] = MISSING
        return numbers


def _number_off(prefix: str, count: int) -> tuple[str, ...]:
    return tuple([dotted(prefix, at) for at in range(count)])


_numbered = lru_cache(maxsize=64)(_number_off)
