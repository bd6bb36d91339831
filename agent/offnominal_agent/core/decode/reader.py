"""The state of reading one message, which every format's reader fills in."""

from collections import defaultdict
from typing import Any

from offnominal_agent.core.decode.content import Content, Values
from offnominal_agent.core.decode.fields import Fields
from offnominal_agent.core.decode.refusal import MAX_NAME, Refusal
from offnominal_agent.core.decode.series import Owners, Tags, qualify
from offnominal_agent.core.decode.stamps import stamp


class Reader:
    __slots__ = ("claims", "contents", "fields", "owners", "received", "topic_asset")

    def __init__(self, fields: Fields, owners: Owners, topic_asset: str, received: int) -> None:
        self.fields = fields
        self.owners = owners
        self.topic_asset = topic_asset
        self.received = received
        self.contents: defaultdict[str, Content] = defaultdict(Content)
        self.claims: Owners = {}
        """`owners` as it will be if this message is accepted, for the assets that it changes."""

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

    def add_series(self, asset: str, time: int, tags: Tags, values: Values) -> None:
        """Adds readings whose field names other series on the topic may use too."""
        owners = self.claims.get(asset) or self.owners.get(asset, {})
        if asset not in self.claims and not values.keys() <= owners.keys():
            owners = self.claims[asset] = dict(owners)
        elif asset in self.claims:
            owners = self.claims[asset]
        self.contents[asset].add(time, qualify(values, tags, owners))
