"""The state of reading one message, which every format fills in."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from offnominal_agent.formats.common.content import Block, Content, Values, check_cells
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.common.fields import Fields
from offnominal_agent.formats.common.limits import MAX_NAME
from offnominal_agent.formats.common.series import Owners, Tags, qualify
from offnominal_agent.formats.common.timestamps import stamp, stamps

MANY = 8
"""From this many alike rows on, it pays to read them as a block."""


class Reader:
    __slots__ = ("_cells", "_owners", "claims", "contents", "fields", "received", "topic_asset")

    def __init__(self, fields: Fields, owners: Owners, topic_asset: str, received: int) -> None:
        self.fields = fields
        self.received = received
        self._cells = 0
        self._owners = owners
        self.topic_asset = topic_asset
        self.contents: defaultdict[str, Content] = defaultdict(Content)
        self.claims: Owners = {}
        """The owners as they will be if this message is accepted, for the assets that it changes."""

    def trial(self) -> "Reader":
        """A reader of the same message, whose rows go nowhere."""
        trial = Reader(self.fields, self._owners, self.topic_asset, self.received)
        trial.claims = self.claims
        return trial

    def time(self, value: object) -> int:
        return stamp(value, self.fields.zone, self.received)

    def asset(self, named: Any) -> str:
        """The asset, given the value of `asset_field` or None."""
        field = self.fields.monitor.asset_field
        if field is None:
            return self.topic_asset
        if type(named) not in (str, int) or not 0 < len(str(named)) <= MAX_NAME:
            raise Refusal("no_asset", f'no field or tag "{field}" names the asset; check asset_field')
        return f"{self.topic_asset}/{named}" if self.topic_asset else str(named)

    def count_cells(self, cells: int) -> None:
        """A sparse block is far larger than its text, so the limit holds for all of a message's together."""
        self._cells += cells
        check_cells(self._cells, 1)

    def qualified(self, asset: str, values: Values, series: Tags | None) -> Values:
        if series is None:
            return values
        return dict(zip(self.names(asset, series, tuple(values)), values.values(), strict=True))

    def add_rows(
        self, asset: str, names: tuple[str, ...], times: Sequence[Any], cells: Sequence[Any]
    ) -> None:
        """Adds rows whose times and values, row after row in `cells`, are as the source wrote them."""
        content = self.contents[asset]
        if len(times) >= MANY:
            check_cells(len(times), len(names))
            when = stamps(times, self.fields.zone, self.received)
            content.add_block(Block(when, names, self.fields.matrix(names, cells)))
            return
        for row, time in enumerate(times):
            numbers = map(self.fields.number, names, cells[row * len(names) :])
            content.add(self.time(time), dict(zip(names, numbers, strict=True)))

    def names(self, asset: str, series: Tags, names: tuple[str, ...]) -> tuple[str, ...]:
        """The names for the fields of one series, apart from those of any other."""
        if asset not in self.claims:
            owners = self._owners.get(asset, {})
            if all(map(owners.__contains__, names)):
                return qualify(names, series, owners)
            self.claims[asset] = dict(owners)
        return qualify(names, series, self.claims[asset])
