"""The state of reading one message, which every format fills in.

It keeps apart the sources that share a topic and their field names, as Telegraf's and Influx's series do.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from offnominal_agent.core.samples import MAX_CHANNELS
from offnominal_agent.formats.common.content import Block, Content, Values, check_cells
from offnominal_agent.formats.common.errors import MAX_NAME, Refusal
from offnominal_agent.formats.common.fields import Fields
from offnominal_agent.formats.common.json_parse import dotted
from offnominal_agent.formats.common.timestamps import UNSET, stamp, stamps

Tags = dict[str, str]
Owners = dict[str, dict[str, Tags]]
"""By asset and field, the tags of the first series that sent it."""
MAX_TAGS = 64
_CONTAINER_ID = re.compile("[0-9a-f]{12}")
_NULL_DATES = ("0001-01-01", "1601-01-01")
"""What .NET and OPC UA write for no time."""
_SOURCE_MARK = "\n"
"""In front of a field's name among the owners, where its source and not its series owns it."""
MANY = 8
"""From this many alike rows on, it pays to read them as a block."""


def series_of(measurement: Any, labels: Mapping[str, Any]) -> Tags:
    tags = {key: str(value) for key, value in {"": measurement, **labels}.items() if value is not None}
    if len(tags) > MAX_TAGS or sum(map(len, tags)) + sum(map(len, tags.values())) > 16 * MAX_NAME:
        raise Refusal("too_large", f"a series has more than {MAX_TAGS} tags, or very long ones")
    # Telegraf in a container gets a new host name with each upgrade, and is still the same source.
    if _CONTAINER_ID.fullmatch(tags.get("host", "")):
        del tags["host"]
    return tags


def is_null_date(value: object) -> bool:
    return type(value) is str and value.startswith(_NULL_DATES)


def qualify(names: tuple[str, ...], series: Tags, owners: dict[str, Tags], mark: str = "") -> tuple[str, ...]:
    """The first series keeps a field's plain name. Another gets its differing tags in front: pump4.amps."""
    firsts = [owners.setdefault(mark + name, series) for name in names]
    if len(owners) > 5 * MAX_CHANNELS:
        raise Refusal(
            "too_many_channels", f"the topic has carried over {5 * MAX_CHANNELS:,} different fields"
        )
    if firsts.count(series) == len(names):
        return names
    return tuple(dotted(_difference(series, first), name) for name, first in zip(names, firsts, strict=True))


def _difference(series: Tags, first: Tags) -> str:
    keys = [key for key in sorted(series | first) if series.get(key) != first.get(key)]
    return ".".join(series.get(key) or f"no_{key}" for key in keys if key.lower() != "quality")


class Reader:
    __slots__ = ("_cells", "_owners", "claims", "contents", "fields", "is_trial", "received", "topic_asset")

    def __init__(self, fields: Fields, owners: Owners, topic_asset: str, received: int) -> None:
        self.fields = fields
        self.received = received
        self.is_trial = False
        self._cells = 0
        self._owners = owners
        self.topic_asset = topic_asset
        self.contents: defaultdict[str, Content] = defaultdict(Content)
        self.claims: Owners = {}
        """The owners as they will be if this message is accepted, for the assets that it changes."""

    def trial(self) -> "Reader":
        """A reader of the same message, whose rows go nowhere."""
        trial = Reader(self.fields, self._owners, self.topic_asset, self.received)
        trial.claims, trial.is_trial = self.claims, True
        return trial

    def keep_to_the_general_way(self) -> None:
        """Ends a trial, where what happens next depends on values that a plan would not look at."""
        if self.is_trial:
            raise Refusal("unreadable", "no plan can read it")

    def time(self, value: object) -> int:
        return UNSET if is_null_date(value) else stamp(value, self.fields.calendar, self.received)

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

    def qualified(self, asset: str, values: Values, series: Tags | None, source: Tags | None) -> Values:
        if series is None and source is None:
            return values
        names = tuple(values) if series is None else self.names(asset, series, tuple(values))
        return dict(zip(self.source_names(asset, source, names), values.values(), strict=True))

    def add_rows(
        self, asset: str, names: tuple[str, ...], times: Sequence[Any], cells: Sequence[Any]
    ) -> None:
        """Adds rows whose times and values, row after row in `cells`, are as the source wrote them."""
        content = self.contents[asset]
        if len(times) >= MANY:
            check_cells(len(times), len(names))
            when = stamps(times, self.fields.calendar, self.received)
            content.add_block(Block(when, names, self.fields.matrix(names, cells)))
            return
        for row, time in enumerate(times):
            numbers = map(self.fields.number, names, cells[row * len(names) :])
            content.add(self.time(time), dict(zip(names, numbers, strict=True)))

    def names(self, asset: str, series: Tags, names: tuple[str, ...], mark: str = "") -> tuple[str, ...]:
        """The names for the fields of one series, apart from those of any other."""
        if asset not in self.claims:
            owners = self._owners.get(asset, {})
            if all(map(owners.__contains__, map(mark.__add__, names) if mark else names)):
                return qualify(names, series, owners, mark)
            self.claims[asset] = dict(owners)
        return qualify(names, series, self.claims[asset], mark)

    def source_names(self, asset: str, source: Tags | None, names: tuple[str, ...]) -> tuple[str, ...]:
        """As `names`, for a device, machine or writer that a message names beside any series."""
        return self.names(asset, source, names, _SOURCE_MARK) if source else names
