"""The one mapping from a JSON document to readings."""

import re
from typing import Any, NamedTuple

import msgspec
import numpy as np

from offnominal_agent.core.decode.content import Block, Values, check_cells
from offnominal_agent.core.decode.fields import LARGEST
from offnominal_agent.core.decode.keys import Keys, is_good, keys_of
from offnominal_agent.core.decode.reader import Reader
from offnominal_agent.core.decode.refusal import MAX_DEPTH, MAX_ITEMS, Refusal
from offnominal_agent.core.decode.series import tags_of
from offnominal_agent.core.decode.stamps import UNSET, stamps
from offnominal_agent.core.samples import MAX_CHANNELS, MISSING

Node = dict[str, Any]
_BATCH_KEYS = frozenset(
    {"values", "metrics", "messages", "records", "samples", "readings", "rows", "data", "items"}
)
_MANY = 8
"""From this many alike records on, it pays to read them by column."""
_MAX_FIELDS = 50 * MAX_CHANNELS
"""In one object or vector, counting those that the monitor leaves out."""
_STRICT = msgspec.json.Decoder()
_ANY_EXPONENT = msgspec.json.Decoder(float_hook=float)
_TEXT_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|[-+]?(?:nan|inf(?:inity)?|ovf)', re.I | re.DOTALL)
_TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} levels deep"


def parse(payload: bytes) -> Any:
    if len(payload) > MAX_ITEMS and payload.count(b"{") + payload.count(b"[") > MAX_ITEMS:
        raise Refusal("too_large", f"it holds more than {MAX_ITEMS:,} objects; send smaller batches")
    try:
        try:
            return _STRICT.decode(payload)
        except msgspec.DecodeError:
            # Firmware prints a failed reading as NaN or inf, and sends a C string with its final zero.
            mended = _TEXT_OR_NAN.sub(lambda found: found[1] or b"null", payload.rstrip(b"\0"))
            return _ANY_EXPONENT.decode(mended)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refusal("bad_json", f"it is not valid JSON: {error}") from None
    except RecursionError:
        raise Refusal("too_deep", _TOO_DEEP) from None


class Place(NamedTuple):
    """What a node inherits from those around it."""

    name: str
    time: int = UNSET
    asset: Any = None
    depth: int = 0

    def inside(self, name: str) -> "Place":
        if self.depth >= MAX_DEPTH:
            raise Refusal("too_deep", _TOO_DEEP)
        return Place(name, self.time, self.asset, self.depth + 1)


def dotted(prefix: str, key: object) -> str:
    return f"{prefix}.{key}" if prefix else str(key)


def take(node: Node, path: str | None) -> Any:
    """Removes and returns the field with this name, dotted if it is nested. None if there is none."""
    if path is None or path in node:
        return node.pop(path or "", None) if path else None
    head, _, rest = path.partition(".")
    return take(node[head], rest) if rest and type(node.get(head)) is dict else None


class Mapping:
    """Walks one document. Each `_read` method adds rows; each `_collect` method adds to the caller's row."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._fields = reader.fields
        self._time_field = reader.fields.monitor.time_field
        self._asset_field = reader.fields.monitor.asset_field
        self._batches = 0

    def read(self, document: Any, tag: str) -> None:
        """`tag` goes in front of every name, and is empty unless the monitor has a topic per tag."""
        if type(document) is list and document and type(document[0]) in (dict, list):
            self._read_batch(document, Place(tag))
        else:
            self._read_row(document, Place(tag))

    def _read_row(self, node: Any, place: Place) -> None:
        values: Values = {}
        batches = self._batches
        if type(node) is dict:
            keys, place = self._enter(node, place)
            self._collect_object(node, keys, place, values)
        else:
            self._collect(node, place, values)
        if values:
            content = self._reader.contents[self._reader.asset(place.asset)]
            if self._batches > batches:
                content.envelope.update(values)
            else:
                content.add(place.time, values)

    def _enter(self, node: Node, place: Place) -> tuple[Keys, Place]:
        """Takes the asset and the time out of an object."""
        name, time, asset, depth = place
        if self._asset_field and (named := take(node, self._asset_field)) is not None:
            asset = named
        if self._time_field and "." in self._time_field and self._time_field not in node:
            time = self._reader.time(take(node, self._time_field)) or time
        keys = keys_of(node, self._time_field)
        key = keys.time_key(node)
        if (
            key is not None
            and type(node[key]) is not list
            and (depth == 0 or not _is_duration(node, key, keys, time))
        ):
            time = self._reader.time(node.pop(key)) or time
        return keys, Place(name, time, asset, depth)

    def _collect(self, node: Any, place: Place, values: Values) -> None:
        if type(node) is dict:
            keys, inner = self._enter(node, place)
            if inner[1:3] == place[1:3]:
                self._collect_object(node, keys, inner, values)
            else:
                own: Values = {}
                self._collect_object(node, keys, inner, own)
                if own:
                    self._reader.contents[self._reader.asset(inner.asset)].add(inner.time, own)
                    self._batches += place.time == UNSET
        elif type(node) is list:
            _check_width(node)
            for index, element in enumerate(node):
                self._collect(element, place.inside(dotted(place.name, index)), values)
        else:
            name = place.name or "value"
            values[name] = self._fields.number(name, node)

    def _collect_object(self, node: Node, keys: Keys, place: Place, values: Values) -> None:
        time_key = keys.time_key(node) if "t" in node else keys.time
        if time_key is not None and type(node.get(time_key)) is list:
            self._read_columns(node.pop(time_key), node, place, values)
        elif keys.shape == "record":
            self._collect_fields(node, keys.skipped, place, values)
        elif keys.shape in ("item", "wrapper"):
            self._collect_value(node, keys, place, values)
        elif keys.shape == "telegraf" and type(node["fields"]) is dict:
            self._read_telegraf(node, place)
        elif keys.shape == "opcua" and (
            type(node.get("Payload")) is dict or str(node.get("MessageType"))[:3] == "ua-"
        ):
            self._read_opcua(node, place)
        elif keys.shape == "table" and type(node["columns"]) is list:
            self._read_table(node, place)
        else:
            self._collect_fields(node, keys.skipped, place, values)

    def _collect_fields(self, node: Node, skipped: frozenset[str], place: Place, values: Values) -> None:
        _check_width(node)
        prefix = f"{place.name}." if place.name else ""
        for key, value in node.items():
            kind = type(value)
            if key in skipped:
                continue
            if kind is float and -LARGEST <= value <= LARGEST:
                values[prefix + key] = value
            elif kind is list and value and type(value[0]) is dict and key.lower() in _BATCH_KEYS:
                self._read_batch(value, place)
            elif kind is list and value and type(value[0]) is dict and self._is_timed(value[0]):
                self._read_batch(value, place.inside(prefix + key))
            elif kind is dict or kind is list:
                self._collect(value, place.inside(prefix + key), values)
            else:
                values[prefix + key] = self._fields.number(prefix + key, value)

    def _collect_value(self, node: Node, keys: Keys, place: Place, values: Values) -> None:
        """One tag's value, with its quality and perhaps its name."""
        name = place.name
        if keys.name is not None and (place.depth or not name):
            name = dotted(name, node[keys.name])
        if not name and keys.quality is None:
            self._collect_fields(node, keys.skipped, place, values)
            return
        own: Values = {}
        self._collect(node[keys.value or ""], place.inside(name or keys.value or ""), own)
        if keys.quality is not None and not is_good(keys.quality, node[keys.quality]):
            own = dict.fromkeys(own, MISSING)
        values.update(own)

    def _is_timed(self, node: Node) -> bool:
        return keys_of(node, self._time_field).time_key(node) is not None

    def _read_batch(self, records: list[Any], place: Place) -> None:
        place = place.inside(place.name)
        if len(records) < _MANY or not self._read_alike(records, place):
            for record in records:
                self._read_row(record, place)
        self._batches += 1

    def _read_alike(self, records: list[Any], place: Place) -> bool:
        """Reads flat records that share their keys by column. False, with nothing read, for any others."""
        return False

    def _read_columns(self, times: list[Any], node: Node, place: Place, beside: Values) -> None:
        """A list of times, and a list as long for each channel."""
        columns: dict[str, list[Any]] = {}
        self._find_columns(node, place, columns, beside)
        self._batches += 1
        if uneven := [name for name, column in columns.items() if len(column) != len(times)]:
            raise Refusal(
                "bad_time", f'there are {len(times)} times, but not as many values of "{uneven[0]}"'
            )
        if times and columns:
            check_cells(len(times), len(columns))
            values = np.column_stack([self._fields.numbers(name, column) for name, column in columns.items()])
            block = Block(stamps(times, self._fields.zone, self._reader.received), tuple(columns), values)
            self._reader.contents[self._reader.asset(place.asset)].add_block(block)

    def _find_columns(self, node: Node, place: Place, columns: dict[str, list[Any]], beside: Values) -> None:
        _check_width(node)
        for key, value in node.items():
            name = dotted(place.name, key)
            if type(value) is list:
                is_the_tag = place.name and len(node) == 1 and key in ("value", "values", "v")
                columns[place.name if is_the_tag else name] = value
            elif type(value) is dict:
                self._find_columns(
                    value, place.inside(place.name if key in _BATCH_KEYS else name), columns, beside
                )
            else:
                beside[name] = self._fields.number(name, value)

    def _read_table(self, node: Node, place: Place) -> None:
        """Names under `columns`, and a list for each row."""
        names = [str(name) for name in node["columns"]]
        rows = node.get("data") or node.get("values") or node.get("rows") or []
        if type(rows) is not list or any(type(row) is not list or len(row) != len(names) for row in rows):
            raise Refusal("bad_json", f"not every row has the {len(names)} values that `columns` names")
        self._read_batch([dict(zip(names, row, strict=True)) for row in rows], place)

    def _read_telegraf(self, node: Node, place: Place) -> None:
        tags = node["tags"] if type(node.get("tags")) is dict else {}
        asset = self._reader.asset(tags.pop(self._asset_field, place.asset))
        values: Values = {}
        self._collect_fields(node["fields"], frozenset(), place.inside(place.name), values)
        self._reader.add_series(asset, place.time, tags_of({"": node.get("name"), **tags}), values)
        self._batches += 1

    def _read_opcua(self, node: Node, place: Place) -> None:
        pass


def _is_duration(node: Node, key: str, keys: Keys, inherited: int) -> bool:
    return False


def _check_width(node: Node | list[Any]) -> None:
    if len(node) > _MAX_FIELDS:
        cause = f'it has {len(node):,} values for one time; if it is a burst, set kind = "waveform"'
        raise Refusal("too_many_channels", cause)
