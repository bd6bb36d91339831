"""Admits the readings of a batch of messages, within the limits on assets, channels and memory."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from offnominal_agent.core.decode.content import Block, Row, check_cells
from offnominal_agent.core.decode.fields import Fields
from offnominal_agent.core.decode.refusal import MAX_BATCH_CELLS, Refusal
from offnominal_agent.core.decode.table import Layout, Table
from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import ABSENT, MAX_CHANNELS, Flag, Samples, Times
from offnominal_detectors.contract import Floats

_RETAINED = int(Flag.RETAINED)
Known = dict[str, set[str]]
"""The channels that each asset has had so far."""


@dataclass(slots=True)
class Decoded:
    samples: dict[str, Samples] = field(default_factory=dict)
    """By asset, which is "" unless the monitor fans out."""
    refused: Counter[str] = field(default_factory=Counter)
    """Messages, by one of REASONS."""
    examples: dict[str, str] = field(default_factory=dict)
    """For each reason, a printable sentence about the first message refused for it."""
    publish: list[tuple[str, bytes]] = field(default_factory=list)
    """Topics and payloads to send: requests for a Sparkplug rebirth."""


class Batch:
    def __init__(self, fields: Fields, known: Known) -> None:
        self.decoded = Decoded()
        self._fields = fields
        self._known = known
        self._tables: dict[str, Table] = {}
        self._layouts: dict[tuple[str, ...], Layout] = {}
        self._cells = 0
        fields.words = {}

    def refuse(self, message: Message, refusal: Refusal) -> None:
        self.decoded.refused[refusal.reason] += 1
        if refusal.reason not in self.decoded.examples:
            self.decoded.examples[refusal.reason] = refusal.example(message)

    def add(self, message: Message, contents: Mapping[str, list[Row] | Block]) -> None:
        """Takes all that one message says, or raises and takes nothing."""
        if not any(contents.values()):
            raise Refusal("no_channels", "it holds no readings")
        kept = {asset: self._keep(content) for asset, content in contents.items()}
        sizes = {asset: (len(rows), channels) for asset, (rows, channels) in kept.items() if channels}
        if not sizes:
            raise Refusal("ignored", "the monitor's `channels` and `ignore` leave out all of its fields")
        if message.retained and [(rows, len(channels)) for rows, channels in sizes.values()] != [(1, 1)]:
            raise Refusal("retained", "it is the broker's stored copy of an old message")
        for rows, channels in sizes.values():
            check_cells(rows, len(channels))
        self._admit_some(sizes)
        flag = _RETAINED if message.retained else 0
        for asset in sizes:
            self._append(self._tables[asset], contents[asset], kept[asset][0], message.received, flag)

    def add_run(self, asset: str, layout: Layout, times: Times, received: Times, values: Floats) -> None:
        """Takes one row from each of several messages, or raises and takes none."""
        self._admit_some({asset: (len(times), dict.fromkeys(layout.channels))})
        self._tables[asset].add_rows(layout, times, received, 0, values)

    def finish(self) -> Decoded:
        self.decoded.samples = {asset: table.samples(self._fields) for asset, table in self._tables.items()}
        return self.decoded

    def _layout(self, names: Iterable[str]) -> Layout:
        key = tuple(names)
        layout = self._layouts.get(key)
        if layout is None:
            if len(self._layouts) > MAX_CHANNELS or len(key) > MAX_CHANNELS:
                self._layouts.clear()
            layout = self._layouts[key] = Layout.of(key, self._fields)
        return layout

    def _keep(self, content: list[Row] | Block) -> tuple[list[Layout], dict[str, None]]:
        """The layout of each row, and the channels that they feed."""
        if isinstance(content, Block):
            layout = self._layout(content.names)
            return [layout] * len(content.times), dict.fromkeys(layout.channels)
        layouts = [self._layout(row.values) for row in content]
        return layouts, {channel: None for layout in layouts for channel in layout.channels}

    def _admit_some(self, sizes: dict[str, tuple[int, dict[str, None]]]) -> None:
        """Makes room for the rows and channels of each asset, and drops those past `max_assets`."""
        room = self._fields.monitor.max_assets - len(self._known)
        for asset in list(sizes):
            if asset not in self._known and (room := room - 1) < 0:
                del sizes[asset]
                if not sizes:
                    cause = f'"{asset}" is one asset more than max_assets = {self._fields.monitor.max_assets}'
                    raise Refusal("too_many_assets", cause)
        growth = sum(self._growth(asset, *size) for asset, size in sizes.items())
        if self._cells + growth > MAX_BATCH_CELLS:
            raise Refusal(
                "too_large", f"with the messages around it, it makes over {MAX_BATCH_CELLS:,} values"
            )
        self._cells += growth
        for asset, (_, channels) in sizes.items():
            if asset not in self._tables:
                self._tables[asset] = Table()
                self._known.setdefault(asset, set())
            self._known[asset].update(channels)
            self._tables[asset].channels.update(channels)

    def _growth(self, asset: str, rows: int, channels: dict[str, None]) -> int:
        """How many cells the asset's table would gain."""
        table = self._tables.get(asset) or Table()
        if channels.keys() <= table.channels.keys():
            return rows * len(table.channels)
        known = self._known.get(asset, set())
        if len(known) + sum(channel not in known for channel in channels) > MAX_CHANNELS:
            cause = (
                f"it would bring the monitor over {MAX_CHANNELS:,} channels; name those wanted in `channels`"
            )
            raise Refusal("too_many_channels", cause)
        width = len(table.channels) + sum(channel not in table.channels for channel in channels)
        return (table.length + rows) * width - table.length * len(table.channels)

    def _append(
        self, table: Table, content: list[Row] | Block, layouts: list[Layout], received: int, flag: int
    ) -> None:
        if isinstance(content, Block):
            layout, times, values = layouts[0], content.times, content.values
            if layout.kept is not None:
                spoken = (layout.select(values) != ABSENT).any(axis=1)
                times, values = times[spoken], values[spoken]
            table.add_rows(layout, times, np.full(len(times), received), flag, values)
            return
        for layout, row in zip(layouts, content, strict=True):
            if layout.channels:
                table.add_row(layout, row.time, received, row.flag | flag, row.values.values())
