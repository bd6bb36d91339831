"""Admits the readings of a batch of messages, within the limits on assets, channels and memory.

Rows are kept as they came until they are asked for, and only then laid out as a table, which is far larger
if each row has few of the channels. So a batch is cut between messages into pieces of a bounded size.
"""

from collections import Counter, deque
from collections.abc import Collection, Container, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np

from offnominal_agent.core.message import Message
from offnominal_agent.core.numbers import is_meant_as_number
from offnominal_agent.core.readings import Unreadable
from offnominal_agent.core.samples import ABSENT, MAX_CHANNELS, Flag, Samples, Times
from offnominal_agent.formats.common.content import Block, Row, check_cells
from offnominal_agent.formats.common.errors import MAX_FANNED_CELLS, Refusal
from offnominal_agent.formats.common.fields import ChannelMap, Fields
from offnominal_agent.formats.common.row_buffer import RowBuffer
from offnominal_agent.text import printable
from offnominal_detectors.contract import Floats

Known = dict[str, set[str]]
"""The channels that each asset has had so far."""
_RETAINED = int(Flag.RETAINED)


@dataclass(slots=True)
class Decoded:
    samples: dict[str, Samples] = field(default_factory=dict)
    """By asset, which is "" unless the monitor fans out."""
    refused: Counter[str] = field(default_factory=Counter)
    """Messages, by one of REASONS."""
    examples: dict[str, str] = field(default_factory=dict)
    """For each reason, a printable sentence about the first message refused for it."""
    unread: dict[str, tuple[str, Unreadable]] = field(default_factory=dict)
    """By channel or flag, a value that was taken for missing because its meaning is in doubt, and why."""
    questions: dict[str, str] = field(default_factory=dict)
    """By field, a guess that cost no reading, and the setting that overrides it."""
    machines: dict[str, list[str]] = field(default_factory=dict)
    """By field, two machines that it has named, whose channels were therefore given different names."""
    publish: list[tuple[str, bytes]] = field(default_factory=list)
    """Topics and payloads to send: requests for a Sparkplug rebirth."""

    def remarks(self, numeric: Container[str] = ()) -> dict[str, str]:
        """By field, a printable sentence for each doubt. `numeric` are known to hold readings."""
        said = {
            name: f'"{name}" is taken as missing: {why}'
            for name, (text, why) in self.unread.items()
            if name in numeric or is_meant_as_number(text, why)
        }
        for name, (first, second) in self.machines.items():
            said[name] = (
                f'"{name}" names both "{first}" and "{second}", which are read as parts of one machine. '
                f'To watch each by itself, set asset_field = "{name}".'
            )
        return {name: printable(sentence) for name, sentence in (self.questions | said).items()}


class _Size(NamedTuple):
    rows: int
    channels: Collection[str]


class Batch:
    """Each `add` method takes all that it is given, or raises a Refusal and takes nothing."""

    def __init__(self, fields: Fields, known: Known, piece_cells: float) -> None:
        self.decoded = Decoded()
        self._piece_cells = piece_cells
        self._full: deque[tuple[Decoded, dict[str, RowBuffer]]] = deque()
        self._fields = fields
        self._known = known
        self._tables: dict[str, RowBuffer] = {}
        self._cells = 0
        fields.words = {}

    @property
    def is_empty(self) -> bool:
        return not self._tables

    def refuse(self, message: Message, refusal: Refusal, count: int = 1) -> None:
        self.decoded.refused[refusal.reason] += count
        if refusal.reason not in self.decoded.examples:
            self.decoded.examples[refusal.reason] = refusal.example(message)

    def add(self, message: Message, contents: Mapping[str, list[Row] | Block]) -> None:
        """One message. If only some of its assets are past `max_assets`, it is counted and the rest kept."""
        if not any(contents.values()):
            raise Refusal("no_channels", "it holds no readings")
        mappings = {asset: self._channel_maps(content) for asset, content in contents.items()}
        sizes = {asset: _size(contents[asset], mappings[asset]) for asset in contents}
        sizes = {asset: size for asset, size in sizes.items() if size.channels}
        if not sizes:
            raise _ignored()
        if message.retained and _cells(sizes) > 1:
            raise Refusal("retained", "it is the broker's stored copy of an old message")
        room = self._fields.monitor.max_assets - len(self._known)
        surplus = [asset for asset in sizes if asset not in self._known][max(room, 0) :]
        for asset in surplus:
            del sizes[asset]
        if _cells(sizes) > MAX_FANNED_CELLS:
            cause = f"its assets' rows times their channels come to over {MAX_FANNED_CELLS:,} values"
            raise Refusal("too_large", f"{cause}; send smaller batches")
        self._admit(sizes)
        flag = _RETAINED if message.retained else 0
        for asset in sizes:
            _append(self._tables[asset], contents[asset], mappings[asset], message.received, flag)
        if surplus:
            self.refuse(message, self._too_many_assets(surplus[0]))

    def add_row(
        self,
        asset: str,
        mapping: ChannelMap,
        time: int,
        message: Message,
        values: Collection[float],
        flag: int = 0,
    ) -> None:
        """A message of one row, which is a single value if it was retained."""
        flag |= _RETAINED if message.retained else 0
        self._table(asset, 1, mapping).add_row(mapping, time, message.received, flag, values)

    def add_run(self, asset: str, mapping: ChannelMap, times: Times, received: Times, values: Floats) -> None:
        """One row from each of several messages."""
        self._table(asset, len(times), mapping).add_rows(mapping, times, received, 0, values)

    def cut(self) -> None:
        """Ends a piece. What is added next starts another."""
        self._full.append((self.decoded, self._tables))
        self.decoded, self._tables, self._cells = Decoded(), {}, 0

    def pieces(self) -> Iterator[Decoded]:
        """Takes out those that have ended."""
        while self._full:
            decoded, tables = self._full.popleft()
            decoded.samples = {asset: table.samples(self._fields) for asset, table in tables.items()}
            doubts = self._fields.doubts
            if samples := decoded.samples.get(""):
                doubts.notice_numbers(samples)
            decoded.unread, doubts.unread = doubts.unread, {}
            decoded.questions, doubts.questions = doubts.questions, {}
            decoded.machines, doubts.machines = doubts.machines, {}
            yield decoded

    def _channel_maps(self, content: list[Row] | Block) -> list[ChannelMap]:
        if isinstance(content, Block):
            return [self._fields.channel_map(content.names)]
        return [self._fields.channel_map(tuple(row.values)) for row in content]

    def _table(self, asset: str, rows: int, mapping: ChannelMap) -> RowBuffer:
        """The asset's table, with room for the rows."""
        if not mapping.channels:
            raise _ignored()
        table = self._tables.get(asset)
        if table is not None and all(map(table.channels.__contains__, mapping.channels)):
            cells = self._cells + rows * len(table.channels)
            if cells <= self._piece_cells:
                self._cells = cells
                return table
        if asset not in self._known and len(self._known) >= self._fields.monitor.max_assets:
            raise self._too_many_assets(asset)
        self._admit({asset: _Size(rows, mapping.channels)})
        return self._tables[asset]

    def _admit(self, sizes: dict[str, _Size]) -> None:
        growth = sum([self._growth(asset, size) for asset, size in sizes.items()])
        if self._tables and self._cells + growth > self._piece_cells:
            self.cut()
            growth = _cells(sizes)
        self._cells += growth
        for asset, size in sizes.items():
            if asset not in self._tables:
                self._tables[asset] = RowBuffer()
            self._known.setdefault(asset, set()).update(size.channels)
            self._tables[asset].channels.update(dict.fromkeys(size.channels))

    def _growth(self, asset: str, size: _Size) -> int:
        """How many cells the asset's table would gain."""
        channels = set(size.channels)
        known = self._known.get(asset, ())
        if len(known) + len(channels.difference(known)) > MAX_CHANNELS:
            cause = f"it would make over {MAX_CHANNELS:,} channels; name those wanted in `channels`"
            raise Refusal("too_many_channels", cause)
        table = self._tables.get(asset)
        if table is None:
            return size.rows * len(channels)
        gained = len(channels.difference(table.channels))
        return size.rows * (len(table.channels) + gained) + table.length * gained

    def _too_many_assets(self, asset: str) -> Refusal:
        limit = self._fields.monitor.max_assets
        return Refusal(
            "too_many_assets", f'"{asset[:80]}" is past the first {limit} assets; raise max_assets'
        )


def _ignored() -> Refusal:
    return Refusal("ignored", "the monitor's `channels` and `ignore` leave out all of its fields")


def _cells(sizes: Mapping[str, _Size]) -> int:
    return sum(rows * len(channels) for rows, channels in sizes.values())


def _size(content: list[Row] | Block, mappings: list[ChannelMap]) -> _Size:
    rows = len(content.times) if isinstance(content, Block) else len(content)
    if len(mappings) == 1:
        size = _Size(rows, mappings[0].channels)
    else:
        size = _Size(rows, dict.fromkeys(chain.from_iterable(each.channels for each in mappings)))
    check_cells(rows, len(size.channels))
    return size


def _append(
    table: RowBuffer, content: list[Row] | Block, mappings: list[ChannelMap], received: int, flag: int
) -> None:
    if isinstance(content, Block):
        mapping, times, values = mappings[0], content.times, content.values
        if mapping.kept is not None:
            spoken = (mapping.select(values) != ABSENT).any(axis=1)
            times, values = times[spoken], values[spoken]
        table.add_rows(mapping, times, np.full(len(times), received), content.flag | flag, values)
        return
    for mapping, row in zip(mappings, content, strict=True):
        if mapping.channels:
            table.add_row(mapping, row.time, received, row.flag | flag, row.values.values())
