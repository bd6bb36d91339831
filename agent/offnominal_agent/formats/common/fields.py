"""What a monitor's settings make of a field's name and value."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.numbers import LARGEST, Notation, is_no_reading, meanings, quantity, sentinels
from offnominal_agent.core.readings import Unreadable, reading
from offnominal_agent.core.samples import ABSENT, MAX_CHANNELS, MISSING, SAMPLE_RATE, word_code
from offnominal_agent.core.words import word_reading
from offnominal_agent.formats.common.doubts import Doubts
from offnominal_agent.formats.common.errors import MAX_FIELDS, check_name
from offnominal_agent.formats.common.expected import Expected
from offnominal_agent.formats.common.json_parse import dotted
from offnominal_agent.formats.common.process_data import ProcessData
from offnominal_agent.formats.common.quality_fields import QualityFields
from offnominal_agent.formats.common.timestamps import Calendar
from offnominal_detectors.contract import Floats

T = TypeVar("T")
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
        self.doubts = Doubts()
        self.expected = Expected(monitor)
        self.flags = QualityFields(monitor, self.expected, self.doubts)
        self._sentinels = sentinels(monitor)
        self.process_data = ProcessData(monitor, self._sentinels, self.doubts)
        settings = (monitor.time_field, monitor.tag_field, monitor.value_field, monitor.quality_field)
        self.nested_settings = tuple(path for path in settings if path and "." in path)
        self._unit_changes = 0
        self._context = frozenset(monitor.context)
        self._channels: dict[str, str | None] = {}
        self._channel_maps: dict[tuple[str, ...], ChannelMap] = {}
        self._names_in_maps = 0

    @property
    def unread(self) -> dict[str, tuple[str, Unreadable]]:
        return self.doubts.unread

    @property
    def version(self) -> int:
        """Rises whenever a message may come to be read otherwise, which voids every plan."""
        return self.expected.changes + len(self.flags.settled) + self._unit_changes

    def expect(self, channels: Iterable[str], units: Mapping[str, str]) -> None:
        """Takes the channels and units of the monitor's models."""
        self.expected.use(channels)
        if not units.items() <= self.notation.units.items():
            self.notation.units.update(units)
            self._unit_changes += 1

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
        values[is_no_reading(values, self._sentinels) & (values != ABSENT)] = MISSING

    def unpacked(self, name: str, value: Any) -> dict[str, float] | None:
        """The channels in a field of process data. None for any other, or where its bytes are channels."""
        is_by_byte = type(value) is list and any(
            dotted(name, at) in self.expected for at in range(len(value))
        )
        return None if is_by_byte else self.process_data.read(name, value, is_wanted=bool(self.channel(name)))

    def in_unit(self, name: str, number: float, unit: Any, written: Any = None) -> float:
        """A reading that came with a field for its unit, in the unit of its channel."""
        if type(unit) is not str or not unit.strip() or not (channel := self.channel(name)):
            return number
        if (type(written) is str and quantity(written)[1]) or self.features:
            return number
        if channel not in self.notation.units and len(self.notation.units) >= MAX_FIELDS:
            return number
        try:
            scale = self.notation.scale(channel, unit.strip()[:_MAX_WORD_LETTERS])
        except Unreadable as doubt:
            self.unread.setdefault(channel, (unit, doubt))
            return MISSING
        return number if scale == 1 or number in self._sentinels else number * scale

    def _text(self, name: str, text: str) -> float:
        if not self.notation.commas and not math.isnan(number := reading(text)):
            return number
        if not (channel := self.channel(name)):
            return MISSING
        if channel in self._context and not meanings(text):
            number = word_reading(text, channel, self.monitor)
            if number == word_code(text):
                self.words.setdefault(number, text.strip()[:_MAX_WORD_LETTERS])
            return number
        self.doubts.notice_text(name, text)
        if channel in self.unread and text[:1].isalpha():
            return reading(text)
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


def remembered(study: Callable[[tuple[str, ...], Fields], T]) -> Callable[[tuple[str, ...], Fields], T]:
    """Caches what is made of a message's keys. Of very many or long keys, only the latest few sets."""
    small, large = lru_cache(maxsize=4096)(study), lru_cache(maxsize=8)(study)

    def cached(keys: tuple[str, ...], fields: Fields) -> T:
        return (small if len(keys) <= 256 and len("".join(keys)) <= 4096 else large)(keys, fields)

    return cached


def _number_off(prefix: str, count: int) -> tuple[str, ...]:
    return tuple([dotted(prefix, at) for at in range(count)])


_numbered = lru_cache(maxsize=64)(_number_off)
