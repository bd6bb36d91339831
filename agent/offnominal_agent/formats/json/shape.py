"""The shape of a JSON document, with the part that each of its values plays."""

from typing import Any, Literal, NamedTuple

from offnominal_agent.formats.common.errors import MAX_DEPTH, MAX_NAME
from offnominal_agent.formats.common.fields import Fields
from offnominal_agent.formats.common.json_parse import Node
from offnominal_agent.formats.common.points import flags_among
from offnominal_agent.formats.common.quality_fields import QualityField, is_plainly_bad
from offnominal_agent.formats.common.timestamps import LATEST
from offnominal_agent.formats.json import clock, items, opcua
from offnominal_agent.formats.json.keys import BATCH_KEYS, Keys, is_about_the_message, keys_of

MAX_LEAVES = 5000

ReadingRole = Literal["reading", "small reading", "undated reading", "number", "fraction", "state"]
"""Each but the first keeps out the values that would give its key another part: a time's, or a flag's."""
TimeRole = Literal["time", "sure time", "inner time", "written time", "long time"]
"""Under a key such as `t`, only the value tells a "sure time" from a "small reading".
An "inner time" may also be a counter. A "long time" is a count of nanoseconds, which a float would round."""
UnusedRole = Literal["skipped", "moment", "date", "time of day", "no time"]
"""All but the first are times that are not taken, and whose kind decides which one is."""
Role = ReadingRole | TimeRole | UnusedRole


class Branch(NamedTuple):
    is_list: bool
    members: tuple[tuple[str, "Shape"], ...]


Shape = Branch | Role | type
"""A type stands for a label: a value that decides what the readings mean."""


class _Where(NamedTuple):
    depth: int = 0
    may_be_row: bool = True
    is_row: bool = True
    in_header: bool = False
    holds: Literal["anything", "labels", "fields", "data values"] = "anything"

    def below(self, **changes: Any) -> "_Where":
        return self._replace(depth=self.depth + 1, may_be_row=False, is_row=False)._replace(**changes)


def shape_of(document: Any, fields: Fields) -> Shape:
    """Raises ValueError for one that is too large, or whose shape does not settle what it means."""
    return _ShapeFinder(fields).find(document, _Where())


class _ShapeFinder:
    """A wrong guess at a value's part costs only speed, since `traced` tries each shape on the mapping.

    But a value that the mapping decides by must be a label, or have a role that keeps the decision the same.
    """

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._monitor = monitor = fields.monitor
        self._asset_key = monitor.asset_field and monitor.asset_field.rpartition(".")[2]
        self._room = MAX_LEAVES

    def find(self, value: Any, where: _Where, key: str = "") -> Shape:
        if where.holds == "labels" and type(value) is float:
            raise ValueError("its template would read a label of 7 as 7.0")
        if type(value) not in (dict, list):
            return type(value) if where.holds == "labels" else "reading"
        self._room -= len(value)
        if self._room < 0 or where.depth > MAX_DEPTH or (type(value) is list and self._fields.features):
            raise ValueError("it is more than a row")
        if type(value) is list:
            is_batch = not where.depth or key.lower() in BATCH_KEYS or self._stands_alone(value, where)
            holds = "labels" if where.holds == "labels" else "anything"
            inner = where.below(may_be_row=True, is_row=is_batch, holds=holds)
            return Branch(True, tuple((str(at), self.find(each, inner)) for at, each in enumerate(value)))
        if not all(0 < len(key) <= MAX_NAME for key in value):
            raise ValueError("a key is empty or too long")
        shapes = self._roles(value, where) if where.holds == "anything" else self._plain_roles(value, where)
        return Branch(False, tuple((key, shapes[key]) for key in value))

    def _stands_alone(self, records: list[Any], where: _Where) -> bool:
        if where.in_header or not records or type(records[0]) is not dict:
            return False
        keys = keys_of(records[0], self._fields)
        return keys.convention == "item" or bool(
            clock.time_in(records[0], keys.time, doubt=True, guess=False)
        )

    def _plain_roles(self, node: Node, where: _Where) -> dict[str, Shape]:
        flags = flags_among(tuple(node), self._fields) if where.holds == "fields" else ()
        shapes = {flag.key: self._flag(flag, node[flag.key], where) for flag in flags}
        if where.holds == "labels":
            return {key: self._label(value, where) for key, value in node.items()}
        return {key: shapes.get(key) or self._inner(key, value, where) for key, value in node.items()}

    def _roles(self, node: Node, where: _Where) -> dict[str, Shape]:
        keys = keys_of(node, self._fields)
        if keys.convention == "table":
            raise ValueError("it holds columns")
        shapes: dict[str, Shape] = dict(self._time_roles(node, keys, where))
        shapes |= {flag.key: self._flag(flag, node[flag.key], where) for flag in keys.flags}
        assets = node.keys() & {self._asset_key, self._monitor.asset_field}
        shapes |= {key: self._label(node[key], where) for key in node if key in assets}
        return {key: shapes.get(key) or self._member(node, keys, key, where) for key in node}

    def _member(self, node: Node, keys: Keys, key: str, where: _Where) -> Shape:
        value = node[key]
        if keys.convention in ("telegraf", "opcua"):
            if keys.convention == "opcua" and key.lower() in opcua.REMARKS:
                return "skipped"
            holds = {"fields": "fields", "Payload": "data values", "Messages": "anything"}.get(key, "labels")
            return self.find(value, where.below(holds=holds), key)
        is_a_type = key == "UaType" or (key == "Type" and "Body" in node)
        is_a_type |= key == "type" and keys.convention == "value"
        if is_a_type or key in (keys.plain_tag, keys.unit, *keys.tags):
            return self._label(value, where)
        if key in keys.sources and (keys.convention != "record" or where.may_be_row):
            is_label = keys.convention != "record" or items.is_a_name(key, value)
            return self._label(value, where) if is_label or type(value) is not float else self._number(key)
        return "skipped" if key in keys.remarks else self._inner(key, value, where)

    def _number(self, key: str) -> Shape:
        if items.is_a_name(key, 1):
            raise ValueError("a whole number would be a name")
        return "number"

    def _inner(self, key: str, value: Any, where: _Where) -> Shape:
        in_header = where.in_header or is_about_the_message(key)
        return self.find(value, where.below(in_header=in_header, holds="anything"), key)

    def _label(self, value: Any, where: _Where) -> Shape:
        return self.find(value, where.below(holds="labels"))

    def _flag(self, flag: QualityField, value: Any, where: _Where) -> Shape:
        flags = self._fields.flags
        if flag.certainty == "state" and not is_plainly_bad(value):
            if type(value) is list:
                return self._inner(flag.key, value, where)
            if type(value) is not dict:
                return "state"
            # It may be a status object, or a group of readings.
            inner = self._inner(flag.key, value, where)
            assert isinstance(inner, Branch)
            members = ((key, "state" if role == "reading" else role) for key, role in inner.members)
            return Branch(False, tuple(members))
        if type(value) in (int, float) and flags.holds_readings(flag):
            return "number" if flag.key in flags.settled else "fraction"
        return self._label(value, where)

    def _time_roles(self, node: Node, keys: Keys, where: _Where) -> dict[str, Role]:
        time = keys.time
        is_inner = not where.is_row and keys.convention == "record"
        in_header = is_inner and where.in_header and not time.is_set
        chosen = () if in_header else clock.time_in(node, time, doubt=is_inner, guess=where.is_row)
        named = [time.named] if time.named else []
        guessed = [*time.hinted, *time.unrelated]
        if len(chosen) > 1 or any(type(node[key]) in (dict, list) for key in (*named, *guessed)):
            raise ValueError("its time is in several parts, or may be a column")
        roles: dict[str, Role] = {key: clock.kind_of(node[key]) or "small reading" for key in guessed}
        is_simple = list(chosen) == named and not (time.is_set and time.spare)
        is_simple &= all(roles[key] == "small reading" for key in time.hinted)
        for key in (*named, *time.spare):
            is_a_reading = key == time.named and (is_inner or time.in_doubt)
            unused = clock.kind_of(node[key]) or ("small reading" if is_a_reading else "no time")
            roles[key] = "skipped" if in_header or (is_simple and key != time.named) else unused
        if where.may_be_row and (not chosen or chosen[0] in time.free):
            roles |= {key: "undated reading" for key in time.free if type(node[key]) not in (dict, list)}
        for key in chosen:
            is_sure = is_simple and not (time.in_doubt or is_inner or (where.depth and where.may_be_row))
            roles[key] = self._time_role(key, node[key], keys, where, is_sure=is_sure)
        return roles

    def _time_role(self, key: str, value: Any, keys: Keys, where: _Where, *, is_sure: bool) -> Role:
        if clock.says_utc(key) and self._monitor.timezone != "UTC":
            raise ValueError("its time is not in the monitor's zone")
        if type(value) in (int, float) and value >= LATEST:
            return "long time"
        if key in keys.time.free:
            return "written time"
        if is_sure:
            return "time"
        return "inner time" if where.depth and keys.convention == "record" else "sure time"
