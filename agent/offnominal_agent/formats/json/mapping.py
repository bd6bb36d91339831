"""The one mapping from a JSON document to readings."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from offnominal_agent.core.samples import MISSING
from offnominal_agent.formats.common.bursts import Bursts
from offnominal_agent.formats.common.content import Block, Values, check_cells
from offnominal_agent.formats.common.errors import MAX_DEPTH, Refusal, check_name, check_width, too_deep
from offnominal_agent.formats.common.fields import Fields
from offnominal_agent.formats.common.json_parse import Node, dotted, take
from offnominal_agent.formats.common.plan import Form, Label, Plan, Plans
from offnominal_agent.formats.common.reader import MANY, Reader, Tags, field_names, series_of
from offnominal_agent.formats.common.timestamps import UNSET, stamps
from offnominal_agent.formats.json import columnar, opcua
from offnominal_agent.formats.json.columnar import Parsed
from offnominal_agent.formats.json.keys import Keys, is_good, keys_of
from offnominal_agent.formats.json.template import Template, Typed, template_for, traced, typed

_BATCH_KEYS = {"values", "metrics", "messages", "records", "samples", "readings", "rows", "data", "items"}
_BATCH_KEYS |= {"tags"}


class Place(NamedTuple):
    """What a node inherits from those around it."""

    name: str
    depth: int = 0
    time: int = UNSET
    asset: Any = None
    series: Tags | None = None
    rate: float | None = None

    def inside(self, name: str) -> "Place":
        if self.depth >= MAX_DEPTH:
            raise too_deep()
        check_name(name)
        return Place(name, self.depth + 1, *self[2:])


class DocumentMapper:
    """Walks one document. A `_read` method adds rows, and a `_collect` method adds to its caller's row."""

    def __init__(self, reader: Reader, plans: Plans, parsed: Parsed | None = None) -> None:
        self.read_by_column: tuple[list[Any], Template] | None = None
        """The last list that a template has read, and that template."""
        self._reader = reader
        self._plans = plans
        self._parsed = parsed
        self._bursts = Bursts(reader.fields, reader.fields.features) if reader.fields.features else None
        self._fields = reader.fields
        self._monitor = reader.fields.monitor
        self._inner_rows = 0

    def read(self, document: Any, tag: str) -> None:
        """`tag` goes in front of every name, and is empty unless the monitor has a topic per tag."""
        first = type(document[0]) if type(document) is list and document else None
        if first is dict or (first is list and not self._bursts):
            self._read_batch(document, Place(tag))
        else:
            self._read_row(document, Place(tag))
        if self._bursts:
            self._bursts.finish()

    def _read_row(self, node: Any, place: Place) -> None:
        values: Values = {}
        before = self._inner_rows
        if type(node) is dict:
            keys, place = self._enter(node, place, is_row=True)
            self._collect_object(node, keys, place, values)
        else:
            self._collect(node, place, values)
        if self._inner_rows == before:
            self._add(place, values)
        elif values and (place.asset is not None or not self._monitor.asset_field):
            self._reader.contents[self._reader.asset(place.asset)].envelope.update(values)

    def _add(self, place: Place, values: Values) -> None:
        if values:
            asset = self._reader.asset(place.asset)
            self._reader.contents[asset].add(place.time, self._reader.qualified(asset, values, place.series))

    def _enter(self, node: Node, place: Place, *, is_row: bool) -> tuple[Keys, Place]:
        """Takes the asset, the time and the sample rate out of an object."""
        check_width(len(node))
        name, depth, time, asset, series, rate = place
        asset_field, time_field = self._monitor.asset_field, self._monitor.time_field
        if asset_field and (named := take(node, asset_field)) is not None:
            asset = named
        if time_field and time_field not in node:
            time = self._reader.time(take(node, time_field)) or time
        if self._bursts:
            rate = self._bursts.take_rate(node) or rate
        keys = keys_of(node, time_field)
        key = keys.time_key(node, doubt=not is_row and keys.convention == "record")
        if key is None and keys.time is not None:
            keys = keys._replace(
                time=None, convention="record" if keys.convention == "value" else keys.convention
            )
        elif key is not None and type(node[key]) is not list:
            time = self._reader.time(node.pop(key)) or time
        return keys, Place(name, depth, time, asset, series, rate)

    def _collect(self, node: Any, place: Place, values: Values) -> None:
        check_width(len(values))
        if type(node) is list:
            self._collect_list(node, place, values)
        elif type(node) is not dict:
            values[place.name] = self._fields.number(place.name, node)
        else:
            keys, inner = self._enter(node, place, is_row=False)
            own = values if (inner.time, inner.asset) == (place.time, place.asset) else {}
            self._collect_object(node, keys, inner, own)
            if own and own is not values:
                self._add(inner, own)
                # Readings beside it that have no time of their own are taken to be of the same moment.
                self._inner_rows += place.time == UNSET

    def _collect_list(self, node: list[Any], place: Place, values: Values) -> None:
        if self._bursts and self._bursts.holds_samples(node):
            values.update(self._bursts.read(place.name, node, place.rate))
            return
        check_width(len(node))
        names = self._fields.positions(place.name, len(node))
        if {dict, list}.isdisjoint(map(type, node)):
            values.update(zip(names, self._fields.matrix(names, node).ravel().tolist(), strict=True))
            return
        for name, element in zip(names, node, strict=True):
            self._collect(element, place.inside(name), values)

    def _collect_object(self, node: Node, keys: Keys, place: Place, values: Values) -> None:
        if keys.time in node:
            self._read_columns(node.pop(keys.time or ""), node, place, values)
        elif keys.convention == "value" and (place.name or keys.quality):
            self._collect_value(node, keys, place.name or keys.value or "", place, values)
        elif keys.convention == "item" and _names_its_tag(node, keys, place):
            name = dotted(place.name, node[keys.name or ""])
            self._collect_value(node, keys, name, place, values)
            self._collect_fields({key: node[key] for key in keys.others}, place.inside(name), values)
        elif keys.convention == "telegraf" and type(node["fields"]) is dict:
            self._read_telegraf(node, place)
        elif keys.convention == "opcua" and opcua.is_opcua(node):
            self._read_opcua(node, place)
        elif keys.convention == "table" and type(node["columns"]) is list:
            self._read_table(node, place)
        else:
            for key in keys.skipped:
                node.pop(key, None)
            self._collect_fields(node, place, values)

    def _collect_fields(self, node: Node, place: Place, values: Values) -> None:
        prefix = f"{place.name}." if place.name else ""
        number = self._fields.number
        for key, value in node.items():
            name = prefix + key
            kind = type(value)
            if kind is not dict and kind is not list:
                values[name] = number(name, value)
            elif kind is dict or not value or type(value[0]) is not dict:
                self._collect(value, place.inside(name), values)
            elif key.lower() in _BATCH_KEYS:
                self._read_batch(value, place)
            elif self._stands_alone(value[0]):
                self._read_batch(value, place.inside(name))
            else:
                self._collect(value, place.inside(name), values)

    def _collect_value(self, node: Node, keys: Keys, name: str, place: Place, values: Values) -> None:
        own: Values = {}
        self._collect(node[keys.value or ""], place.inside(name), own)
        is_usable = keys.quality is None or is_good(keys.quality, node[keys.quality])
        values.update(own if is_usable else dict.fromkeys(own, MISSING))

    def _stands_alone(self, node: Node) -> bool:
        """Whether a list's element says when or what it is. If not, its position names it."""
        keys = keys_of(node, self._monitor.time_field)
        return keys.convention == "item" or keys.time_key(node, doubt=True) is not None

    def _read_batch(self, records: list[Any], place: Place) -> None:
        place = place.inside(place.name)
        if not self._read_alike(records, place):
            for record in records:
                self._read_row(record, place)
        self._inner_rows += 1

    def _read_alike(self, records: list[Any], place: Place) -> bool:
        """False, with nothing read, where the records must be read one by one."""
        if self._parsed and self._parsed.stand_in is records:
            batch: Typed | None = self._parsed.batch
        else:
            batch = typed(records, self._fields) if len(records) >= MANY else None
        if batch is None:
            return False
        reader, plans, timeless = self._reader, self._plans, place._replace(time=UNSET)
        context = reader.topic_asset, repr(timeless)

        def read(trial: Reader, example: Any) -> None:
            DocumentMapper(trial, plans)._read_row(example, timeless)

        def plan_for(label: Label) -> Plan | None:
            if (context, label) in plans:
                return plans[context, label]
            return plans.remember((context, label), traced(batch.template, label, reader, read), reader)

        blocks = columnar.blocks_of(batch, plan_for, place.time, reader)
        if blocks is None:
            return False
        are_samples = keys_of(records[0], self._monitor.time_field).convention in ("record", "value")
        for asset, block in blocks.items():
            self._add_block(asset, block, place, are_samples=are_samples)
        self.read_by_column = records, batch.template
        return True

    def _add_block(self, asset: str, block: Block, place: Place, *, are_samples: bool = True) -> None:
        """For a waveform monitor, each column of samples is a burst."""
        if not (self._bursts and are_samples):
            self._reader.contents[asset].add_block(block)
            return
        row: Values = {}
        for name, samples in zip(block.names, block.values.T, strict=True):
            row |= self._bursts.features(name, samples, place.rate)
        self._reader.contents[asset].add(int(block.times[0]), row)

    def _add_columns(self, times: list[Any], columns: dict[str, list[Any]], place: Place) -> None:
        check_cells(len(times), len(columns))
        values = np.column_stack([self._fields.numbers(name, column) for name, column in columns.items()])
        own = stamps(times[:1] if self._bursts else times, self._fields.calendar, self._reader.received)
        block = Block(np.where(own == UNSET, place.time, own), tuple(columns), values)
        self._add_block(self._reader.asset(place.asset), block, place)

    def _read_columns(self, times: list[Any], node: Node, place: Place, beside: Values) -> None:
        """A list of times, and a list as long for each channel."""
        columns: dict[str, list[Any]] = {}
        self._find_columns(node, place, columns, beside)
        self._inner_rows += 1
        if uneven := [name for name, column in columns.items() if len(column) != len(times)]:
            raise Refusal(
                "bad_time", f'there are {len(times)} times, but not as many values of "{uneven[0]}"'
            )
        if times and columns:
            self._add_columns(times, columns, place)

    def _find_columns(self, node: Node, place: Place, columns: dict[str, list[Any]], beside: Values) -> None:
        check_width(len(node) + len(columns))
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
        asset = tags.pop(self._monitor.asset_field, place.asset)
        series = series_of(node.get("name"), tags)
        check_width(len(node["fields"]))
        named = dict(zip(field_names("", series, node["fields"]), node["fields"].values(), strict=True))
        values: Values = {}
        self._collect_fields(named, place, values)
        self._add(place._replace(asset=asset, series=series), values)

    def _read_opcua(self, node: Node, place: Place) -> None:
        """A network message, or one of the data set messages inside it."""
        source = {key: node[key] for key in ("PublisherId", "DataSetWriterId") if key in node}
        place = place._replace(series=series_of(None, (place.series or {}) | source))
        if node.get("MessageType") in opcua.WITHOUT_READINGS:
            raise Refusal("ignored", "it is an OPC UA message without readings")
        inner = node.get("Messages", [])
        messages = inner if type(inner) is list else [inner]
        if messages and not (
            opcua.has_payload(messages[0]) and self._read_alike(messages, place.inside(place.name))
        ):
            for message in filter(opcua.has_payload, messages):
                self._read_row(message, place.inside(place.name))
        if opcua.has_payload(node):
            self._read_data_set(node, place)

    def _read_data_set(self, message: Node, place: Place) -> None:
        rows: defaultdict[int, Values] = defaultdict(dict)
        last_written, time = None, place.time
        for key, value, written in opcua.data_values(message):
            if written != last_written:
                last_written, time = written, self._reader.time(written) or place.time
            name = dotted(place.name, key)
            if type(value) in (dict, list):
                self._collect(value, place._replace(time=time).inside(name), rows[time])
            else:
                rows[time][name] = self._fields.number(name, value)
        # A field whose status is bad often has no time, and is taken to be as new as the others.
        if UNSET in rows and len(rows) > 1:
            untimed = rows.pop(UNSET)
            rows[max(rows)].update(untimed)
        for time, values in rows.items():
            self._add(place._replace(time=time), values)


def form_of(document: Any, fields: Fields) -> Form | None:
    """The quick way through messages that are shaped like this one."""
    template = template_for(document, fields)
    if template is None:
        return None

    def plan(label: Label, tag: str, reader: Reader) -> Plan | None:
        return traced(
            template, label, reader, lambda trial, example: DocumentMapper(trial, Plans()).read(example, tag)
        )

    return Form(template.parse, template.label, template.time, template.row, plan)


def _names_its_tag(node: Node, keys: Keys, place: Place) -> bool:
    if type(node[keys.name or ""]) is not str:
        return False
    # A whole message with an `id` or further fields is more likely a part with its serial number.
    is_kepware = keys.value == "v" or keys.quality is not None
    return place.depth > 0 or (not keys.others and (is_kepware or (keys.name or "").lower() != "id"))
