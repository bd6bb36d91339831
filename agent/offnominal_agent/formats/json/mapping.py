"""The one mapping from a JSON document to readings."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from offnominal_agent.core.samples import MISSING
from offnominal_agent.formats.common.bursts import Bursts
from offnominal_agent.formats.common.content import Block, Values
from offnominal_agent.formats.common.errors import Refusal, check_width
from offnominal_agent.formats.common.fields import Fields
from offnominal_agent.formats.common.json_parse import Node, dotted
from offnominal_agent.formats.common.plan import Form, Label, Plan, Plans
from offnominal_agent.formats.common.points import flags_among, point_of
from offnominal_agent.formats.common.quality_fields import QualityField
from offnominal_agent.formats.common.reader import MANY, Reader, series_of
from offnominal_agent.formats.common.timestamps import UNSET
from offnominal_agent.formats.json import clock, columnar, columns, items, opcua, replies, senml
from offnominal_agent.formats.json.columnar import Parsed
from offnominal_agent.formats.json.entering import enter, is_counter
from offnominal_agent.formats.json.keys import BATCH_KEYS, Keys, is_about_the_message, keys_of
from offnominal_agent.formats.json.place import Place
from offnominal_agent.formats.json.template import Template, Typed, template_for, traced, typed

_OF_SAMPLES = ("record", "value", "item")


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
        self._has_met_opcua = False

    def read(self, document: Any, tag: str) -> None:
        """`tag` goes in front of every name, and is empty unless the monitor has a topic per tag."""
        first = type(document[0]) if type(document) is list and document else None
        if first is dict or (first is list and not self._bursts):
            self._read_batch(document, Place(tag))
        else:
            self._read_row(document, Place(tag))
        if self._bursts:
            self._bursts.finish()
        if self._has_met_opcua and not self._reader.contents:
            raise Refusal("ignored", "it is an OPC UA message without readings")

    def _read_row(self, node: Any, place: Place) -> None:
        values: Values = {}
        before = self._inner_rows
        if type(node) is dict:
            keys, place, times = enter(node, place, self._reader, self._bursts, is_row=True)
            if keys.sources and keys.convention == "record":
                place = self._take_machine(node, keys, place)
            self._collect_object(node, keys, place, times, values, is_row=True)
        else:
            self._collect(node, place, values)
        if self._inner_rows == before:
            self._add(place, values)
        elif values and (place.asset is not None or not self._monitor.asset_field):
            asset = self._reader.asset(place.asset)
            self._reader.contents[asset].envelope.update(
                self._reader.qualified(asset, values, None, place.source)
            )

    def _take_machine(self, node: Node, keys: Keys, place: Place) -> Place:
        machine = items.machine_of(node, keys)
        for key in machine:
            if dotted(place.name, key) not in self._fields.expected:
                del node[key]
        if not machine or self._reader.topic_asset:
            return place
        for key, name in machine.items():
            self._fields.doubts.notice_machine(key, name)
        return place._replace(source=series_of(None, (place.source or {}) | machine))

    def _add(self, place: Place, values: Values) -> None:
        if values:
            asset = self._reader.asset(place.asset)
            values = dict.fromkeys(values, MISSING) if place.is_bad else values
            self._reader.contents[asset].add(
                place.time, self._reader.qualified(asset, values, place.series, place.source)
            )

    def _collect(self, node: Any, place: Place, values: Values) -> None:
        check_width(len(values))
        if type(node) is not dict:
            if self._collect_process_data(place.name, node, values):
                return
            if type(node) is list:
                self._collect_list(node, place, values)
            else:
                values[place.name] = self._fields.number(place.name, node)
        elif len(node) < 3 and replies.is_reply(node, place.name):
            self._collect_reply(node, place, values)
        else:
            keys, inner, times = enter(node, place, self._reader, self._bursts, is_row=False)
            own = values if (inner.time, inner.asset) == (place.time, place.asset) else {}
            self._collect_object(node, keys, inner, times, own, is_row=False)
            if own and own is not values:
                self._add(inner, own)
                # Readings beside it that have no time of their own are taken to be of the same moment.
                self._inner_rows += place.time == UNSET

    def _collect_process_data(self, name: str, value: Any, values: Values) -> bool:
        """False, with nothing added, unless that is what it is."""
        if not self._fields.process_data.may_be_in(name):
            return False
        self._reader.keep_to_the_general_way()
        found = self._fields.unpacked(name, value)
        values.update(found or ())
        return found is not None

    def _collect_reply(self, node: Node, place: Place, values: Values) -> None:
        self._reader.keep_to_the_general_way()
        fields, is_good = replies.opened(node, place.name, self._fields)
        if fields is None:
            self._collect(None, place, values)
            return
        own: Values = {}
        self._collect_fields(fields, place if is_good else place._replace(is_bad=True), own)
        values.update(own if is_good else dict.fromkeys(own, MISSING))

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

    def _collect_object(
        self, node: Node, keys: Keys, place: Place, times: list[Any] | None, values: Values, *, is_row: bool
    ) -> None:
        convention = keys.convention
        if times is not None:
            self._read_columns(times, node, keys, place, values)
        elif convention == "item" and (
            naming := items.naming_of(node, keys, place, self._reader, is_row=is_row)
        ):
            unused = {*keys.remarks, *keys.tags, *keys.sources, keys.plain_tag}
            inner = place if naming.prefix == place.name else place._replace(name=naming.prefix)
            self._collect_record(node, keys, inner, values, naming.value, unused)
        elif convention == "value" and (tag := items.type_as_tag(node, keys, place, self._reader)):
            self._collect_record(node, keys, place, values, tag, keys.remarks)
        elif convention == "value" and keys.time.named not in node:
            field = dotted(place.name, keys.value)
            name = self._fields.expected.either(place.name, field) if place.name else None
            self._collect_record(node, keys, place, values, name, keys.remarks)
        elif convention == "telegraf" and type(node["fields"]) is dict:
            self._read_telegraf(node, place)
        elif convention == "opcua" and opcua.is_opcua(node):
            self._read_opcua(node, place)
        elif convention == "table" and type(node["columns"]) is list:
            self._read_batch(columns.records_in(node), place)
        elif keys.flags or keys.value or keys.remarks:
            field = dotted(place.name, keys.value)
            is_the_tag = keys.value and self._fields.expected.either(field, place.name) != field
            unused = set(keys.remarks) if convention == "record" else set()
            self._collect_record(node, keys, place, values, place.name if is_the_tag else None, unused)
        else:
            self._collect_fields(node, place, values)

    def _collect_fields(self, node: Node, place: Place, values: Values) -> None:
        prefix = f"{place.name}." if place.name else ""
        number, has_table = self._fields.number, self._fields.process_data.has_table
        for key, value in node.items():
            name = prefix + key
            kind = type(value)
            if kind is not dict and kind is not list:
                if not ((kind is str or has_table) and self._collect_process_data(name, value, values)):
                    values[name] = number(name, value)
            elif is_about_the_message(key):
                self._collect(value, place.inside(name)._replace(in_header=True), values)
            elif kind is dict or not value or type(value[0]) is not dict:
                self._collect(value, place.inside(name), values)
            elif key.lower() in BATCH_KEYS:
                self._read_batch(value, place)
            elif self._stands_alone(value, name, place):
                self._read_batch(value, place.inside(name))
            else:
                self._collect(value, place.inside(name), values)

    def _collect_record(
        self,
        node: Node,
        keys: Keys,
        place: Place,
        values: Values,
        name: str | None,
        unused: Collection[str | None],
    ) -> None:
        """An object with flags or a value. `name` is the value's, unless it is named after its key."""
        flags, spoiled = self._judge(keys.flags, node) if keys.flags else ((), ())
        unit = node.get(keys.unit) if keys.unit else None
        for key, value in node.items():
            if key != keys.value and (
                key in flags or key in unused or (key == keys.unit and type(value) is str)
            ):
                if dotted(place.name, key) in self._fields.expected:
                    self._collect_fields({key: value}, place, values)
                continue
            is_bad = key in spoiled or None in spoiled
            inner = place._replace(is_bad=True) if is_bad else place
            own: Values = {}
            if key != keys.value:
                self._collect_fields({key: value}, inner, own)
            elif opcua.is_event(value):
                self._has_met_opcua = True
            else:
                self._collect_value(node, key, name, inner, own)
                if unit:
                    own = {each: self._fields.in_unit(each, own[each], unit, value) for each in own}
            values.update(dict.fromkeys(own, MISSING) if is_bad else own)

    def _collect_value(self, node: Node, key: str, name: str | None, place: Place, values: Values) -> None:
        value = node[key]
        if opcua.is_typed_as_status(node):
            value = None
        elif type(value) is dict and opcua.is_status(value):
            value = {"Value": None} | {each: value[each] for each in value if each.endswith("Timestamp")}
        if name is None:
            self._collect_fields({key: value}, place, values)
        else:
            self._collect(value, place.inside(name), values)

    def _judge(self, flags: Iterable[QualityField], node: Node) -> tuple[list[str], list[str | None]]:
        """The keys that turn out to be flags, and those that they spoil, with None for all."""
        found, spoiled = [], []
        for flag in flags:
            value = node[flag.key]
            # A trial's floats are made up, and must settle nothing.
            is_made_up = self._reader.is_trial and type(value) is float
            if not is_made_up and (verdict := self._fields.flags.verdict(flag, value)) is not None:
                found.append(flag.key)
                spoiled += [] if verdict else [flag.target]
        return found, spoiled

    def _stands_alone(self, records: list[Any], name: str, place: Place) -> bool:
        """Whether a list's elements say when or what they are. If not, their positions name them."""
        first = records[0]
        keys = keys_of(first, self._fields)
        if keys.plain_tag:
            return True
        if chosen := clock.time_in(first, keys.time, doubt=True, guess=False):
            is_a_record = keys.convention == "record"
            return not (
                place.in_header or (is_a_record and is_counter(first, keys, chosen[0], place, self._reader))
            )
        has_tags = (keys.convention == "item" and not self._bursts) or self._is_senml(records)
        return has_tags and not self._fields.expected.has_any_under(f"{name}.0")

    def _is_senml(self, records: list[Any]) -> bool:
        if not (records and senml.has_its_labels(records[0])):
            return False
        self._reader.keep_to_the_general_way()
        return senml.is_pack(records)

    def _read_batch(self, records: list[Any], place: Place) -> None:
        place = place.inside(place.name)
        if self._is_senml(records):
            self._read_senml(records, place)
        elif not self._read_alike(records, place):
            for record in records:
                self._read_row(record, place)
        self._inner_rows += 1

    def _read_senml(self, pack: list[Any], place: Place) -> None:
        fields, asset = self._fields, self._reader.asset(place.asset)
        field = dotted(place.name, "v")
        for tag, value, unit, time in senml.resolved(pack, self._reader):
            name = dotted(place.name, tag) if tag else place.name or "v"
            if fields.expected.keeps_field_name(asset, field, name, is_likely_alone=False):
                name = field
            number = fields.in_unit(name, fields.number(name, value), unit, value)
            self._add(place._replace(time=time or place.time), {name: number})

    def _read_alike(self, records: list[Any], place: Place) -> bool:
        """False, with nothing read, where the records must be read one by one."""
        if self._parsed and self._parsed.stand_in is records:
            batch: Typed | None = self._parsed.batch
        else:
            batch = typed(records, self._fields) if len(records) >= MANY else None
        if batch is None:
            return False
        reader, plans, timeless = self._reader, self._plans, place._replace(time=UNSET, row_time=UNSET)
        context = reader.topic_asset, repr(timeless), self._fields.version

        def read(trial: Reader, example: Any) -> None:
            DocumentMapper(trial, plans)._read_row(example, timeless)

        def plan_for(label: Label) -> Plan | None:
            if (context, label) in plans:
                return plans[context, label]
            return plans.remember((context, label), traced(batch.template, label, reader, read), reader)

        blocks = columnar.blocks_of(batch, plan_for, place.time, reader)
        if blocks is None:
            return False
        keys = keys_of(records[0], self._fields)
        are_samples = not keys.plain_tag and keys.convention in _OF_SAMPLES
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

    def _read_columns(self, times: list[Any], node: Node, keys: Keys, place: Place, beside: Values) -> None:
        self._inner_rows += 1
        if block := columns.block_in(times, node, keys, place, beside, self._reader):
            asset = self._reader.asset(place.asset)
            names = self._reader.source_names(asset, place.source, block.names)
            self._add_block(asset, block._replace(names=names), place)

    def _read_telegraf(self, node: Node, place: Place) -> None:
        tags = node["tags"] if type(node.get("tags")) is dict else {}
        asset = tags.pop(self._monitor.asset_field, place.asset)
        fields = node["fields"]
        check_width(len(fields))
        keys = tuple(fields)
        series, names, is_good = point_of(node.get("name"), tags, keys, "", self._fields)
        flags, spoiled = self._judge(flags_among(keys, self._fields), fields)
        named = dict(zip(names, fields.values(), strict=True))
        for key, name in zip(keys, names, strict=True) if flags else ():
            if key in flags and dotted(place.name, name) not in self._fields.expected:
                named.pop(name, None)
            elif key in spoiled:
                named[name] = None
        is_bad = place.is_bad or not is_good or None in spoiled
        values: Values = {}
        self._collect_fields(named, place, values)
        self._add(place._replace(asset=asset, series=series, is_bad=is_bad), values)

    def _read_opcua(self, node: Node, place: Place) -> None:
        """A network message, or one of the data set messages inside it."""
        self._has_met_opcua = True
        if not opcua.holds_readings(node):
            return
        series = {key: node[key] for key in ("PublisherId", "DataSetWriterId") if key in node}
        place = place._replace(series=series_of(None, (place.series or {}) | series))
        if "DataSetWriterName" in node and "DataSetWriterId" not in node:
            place = place._replace(source=series_of(node["DataSetWriterName"], place.source or {}))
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
        for key, value, written in opcua.data_values(message, self._fields.flags):
            if written != last_written:
                last_written, time = written, self._reader.time(written) or place.time
            name = dotted(place.name, key)
            if type(value) in (dict, list, str) or self._fields.process_data.has_table:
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
