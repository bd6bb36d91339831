"""The shape of a JSON document, with the part that each of its values plays."""

from typing import Any, Literal, NamedTuple

from offnominal_agent.formats.common.errors import MAX_DEPTH, MAX_NAME
from offnominal_agent.formats.common.fields import Fields
from offnominal_agent.formats.common.json_parse import Node
from offnominal_agent.formats.common.timestamps import LATEST
from offnominal_agent.formats.json import opcua
from offnominal_agent.formats.json.keys import REMARKS, Keys, keys_of, looks_like_time

MAX_LEAVES = 5000

Role = Literal["reading", "small reading", "time", "sure time", "long time", "skipped"]
"""Under a key such as `t`, only the value tells a "sure time" from a "small reading".
A "long time" is a count of nanoseconds, which a float would round."""


class Branch(NamedTuple):
    is_list: bool
    members: tuple[tuple[str, "Shape"], ...]


Shape = Branch | Role | type
"""A type stands for a label: a value that decides what the readings mean."""


def shape_of(document: Any, fields: Fields) -> Shape:
    """Raises ValueError for one that is too large, or whose shape does not settle what it means."""
    return _ShapeFinder(fields).find(document, 0)


class _ShapeFinder:
    """A wrong guess here costs only speed, since `traced` tries each shape on the general mapping."""

    def __init__(self, fields: Fields) -> None:
        self._monitor = monitor = fields.monitor
        self._reads_bursts = fields.features is not None
        self._asset_key = monitor.asset_field and monitor.asset_field.rpartition(".")[2]
        self._room = MAX_LEAVES

    def find(
        self, value: Any, depth: int, *, in_list: bool = False, is_label: bool = False, is_plain: bool = False
    ) -> Shape:
        if is_label and type(value) is float:
            raise ValueError("its template would read a label of 7 as 7.0")
        if type(value) not in (dict, list):
            return type(value) if is_label else "reading"
        self._room -= len(value)
        is_list = type(value) is list
        if self._room < 0 or depth > MAX_DEPTH or (is_list and self._reads_bursts):
            raise ValueError("it is more than a row")
        items = [(str(key), each) for key, each in (enumerate(value) if is_list else value.items())]
        if not all(0 < len(key) <= MAX_NAME for key, _ in items):
            raise ValueError("a key is empty or too long")
        if is_list or is_label or is_plain:
            members = [
                (key, self.find(each, depth + 1, in_list=is_list, is_label=is_label)) for key, each in items
            ]
        else:
            keys = keys_of(value, self._monitor.time_field)
            in_doubt = keys.time_in_doubt or in_list or (depth > 0 and keys.convention == "record")
            members = [(key, self._member(value, keys, key, depth, in_doubt)) for key in value]
        return Branch(is_list, tuple(members))

    def _member(self, node: Node, keys: Keys, key: str, depth: int, time_in_doubt: bool) -> Shape:
        value = node[key]
        if keys.convention == "table" or (key == keys.time and type(value) in (dict, list)):
            raise ValueError("it holds columns")
        if key == keys.time and type(value) in (int, float) and value >= LATEST:
            return "long time"
        if key == keys.time and time_in_doubt:
            return "sure time" if looks_like_time(value) else "small reading"
        if key == keys.time:
            return "time"
        is_one_value = keys.convention in ("value", "item")
        remarks = REMARKS if is_one_value else opcua.REMARKS if keys.convention == "opcua" else ()
        if key in keys.skipped or key.lower() in remarks:
            return "skipped"
        is_label = key in (self._asset_key, self._monitor.asset_field)
        if is_one_value:
            is_label |= key in (keys.name, keys.quality)
        elif keys.convention != "record":
            is_label |= key not in ("fields", "Payload", "Messages")
        is_plain = (keys.convention, key) in (("telegraf", "fields"), ("opcua", "Payload"))
        return self.find(value, depth + 1, is_label=is_label, is_plain=is_plain)
