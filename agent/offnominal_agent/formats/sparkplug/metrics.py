"""The readings in the metrics of one Sparkplug B message: one by one, or by column where it is regular."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from operator import methodcaller
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from offnominal_agent.core.samples import MISSING, Flag
from offnominal_agent.formats.common.bursts import MIN_SAMPLES, Bursts
from offnominal_agent.formats.common.content import Block, Content, Row, Values, numbered, pivot
from offnominal_agent.formats.common.errors import MAX_DEPTH, Refusal, check_name, check_width, too_deep
from offnominal_agent.formats.common.fields import Fields
from offnominal_agent.formats.common.json_parse import dotted
from offnominal_agent.formats.common.timestamps import stamp, stamps
from offnominal_agent.formats.sparkplug.births import Publisher
from offnominal_agent.formats.sparkplug.schema import Columns
from offnominal_detectors.contract import Array

SESSION = "bdSeq"
NOT_READINGS = (SESSION, "Node Control/", "Device Control/")
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_DATE_TIME = 13
_ARRAYS = dict(enumerate(("<i1", "<i2", "<i4", "<i8", "<u1", "<u2", "<u4", "<u8", "<f4", "<f8"), start=22))
_BOOLEANS = "bits"
_ARRAYS[32] = _BOOLEANS
_HISTORICAL = int(Flag.HISTORICAL)
_HOLDERS = dict.fromkeys((1, 2, 3, 5, 6, 7), "int_value") | dict.fromkeys((4, 8), "long_value")
_is_no_reading = methodcaller("startswith", NOT_READINGS)
_holder_of = methodcaller("WhichOneof", "value")
_BY_EXCEPTION, _HISTORICAL = int(Flag.REPORT_BY_EXCEPTION), int(Flag.HISTORICAL)


def waiting(cause: str) -> Refusal:
    way_out = "restart the node, or set request_rebirth = true"
    return Refusal("waiting_for_birth", f"waiting for birth, since {cause}; {way_out}")


class MetricReader:
    def __init__(self, fields: Fields, source: Publisher, prefix: str, *, is_birth: bool) -> None:
        """A birth is written into `source`. Data only reads it."""
        self.content = Content()
        self.spoken: dict[str, None] = {}
        self._fields = fields
        self._source = source
        self._prefix = f"{prefix}." if prefix else ""
        self._is_birth = is_birth
        self._bursts = Bursts(fields, fields.features) if fields.features else None

    def read(self, payload: Any, received: int, flag: int) -> None:
        row: Values = {}
        moment = (0, False)
        for name, metric, outer in self._named(payload.metrics):
            is_historical = outer.is_historical
            # A birth states how things are now, though a value may have last changed days ago.
            own_time = outer.timestamp if is_historical or not self._is_birth else 0
            if (own_time, is_historical) != moment or name in row:
                self._add(row, moment, payload.timestamp, received, flag)
                row, moment = {}, (own_time, is_historical)
            self._collect(name, metric, row)
        self._add(row, moment, payload.timestamp, received, flag)

    def add_block(self, block: Block) -> None:
        self.spoken.update(dict.fromkeys(block.names))
        self.content.add_block(block)

    def _add(self, row: Values, moment: tuple[int, bool], sent: int, received: int, flag: int) -> None:
        if row:
            named = {self._prefix + name: value for name, value in row.items()} if self._prefix else row
            self.spoken.update(dict.fromkeys(named))
            time = stamp(moment[0] or sent, self._fields.calendar, received)
            self.content.add(time, named, flag | _HISTORICAL if moment[1] else flag)

    def _named(
        self, metrics: Iterable[Any], folder: str = "", outer: Any = None, depth: int = 0
    ) -> Iterable[tuple[str, Any, Any]]:
        """Each reading's name, its metric, and the outermost metric around it."""
        if depth > MAX_DEPTH:
            raise too_deep()
        aliases, types = self._source.aliases, self._source.types
        for metric in metrics:
            if name := metric.name:
                if type(name) is not str:
                    raise Refusal("bad_sparkplug", "a metric's name is not UTF-8")
                name = folder + name
                check_name(name)
            elif not (metric.HasField("alias") and (name := aliases.get(metric.alias))):
                raise waiting(f"alias {metric.alias} has no name yet")
            if self._is_birth:
                types[name] = metric.datatype
                if metric.HasField("alias"):
                    aliases[metric.alias] = name
            if not metric.HasField("template_value"):
                if not name.startswith(NOT_READINGS):
                    yield name, metric, outer or metric
            elif not metric.template_value.is_definition:
                yield from self._named(metric.template_value.metrics, f"{name}/", outer or metric, depth + 1)

    def _collect(self, name: str, metric: Any, row: Values) -> None:
        holder = metric.WhichOneof("value")
        if (
            holder is None
            or metric.is_null
            or (metric.HasField("properties") and not _is_good(metric.properties, self._fields))
        ):
            parts = self._array_parts.get(name) if self._source.types.get(name) in _ARRAYS else None
            row.update(dict.fromkeys(parts or [name], MISSING))
            return
        value = getattr(metric, holder)
        if holder in ("int_value", "long_value"):
            value = whole_number(value, self._type(name, metric))
        elif holder == "bytes_value" and (datatype := self._type(name, metric)) in _ARRAYS:
            row.update(self._array(name, value, _ARRAYS[datatype]))
            return
        elif holder == "string_value" and (found := self._fields.unpacked(name, value)):
            row.update(found)
            return
        row[name] = self._fields.number(self._prefix + name, value)

    def _type(self, name: str, metric: Any) -> int:
        datatype: int | None = self._source.types.get(name) or metric.datatype
        if not datatype:
            raise waiting(f'the type of "{name}" is not known yet')
        return datatype

    def _array(self, name: str, packed: bytes, element: str) -> Values:
        elements = _elements(packed, element)
        if elements is None:
            raise Refusal("bad_sparkplug", f'the array "{name}" is cut off')
        with np.errstate(invalid="ignore"):
            samples = elements.astype(np.float64)
        samples[np.isinf(samples)] = MISSING
        if self._bursts and len(samples) >= MIN_SAMPLES and element != _BOOLEANS:
            return self._bursts.features(name, samples, None)
        check_width(len(samples))
        return dict(zip(self._fields.positions(name, len(samples)), samples.tolist(), strict=True))

    @cached_property
    def _array_parts(self) -> dict[str, list[str]]:
        """The names of each array's elements or features, as last seen."""
        parts = defaultdict(list)
        for spoken in self._source.spoken:
            part = spoken.removeprefix(self._prefix)
            parts[part.rpartition(".")[0]].append(part)
        return parts


def _elements(packed: bytes, element: str) -> Array | None:
    """None if it is cut off. Truth values are bits, the highest first, after four bytes of their count."""
    if element != _BOOLEANS:
        return None if len(packed) % np.dtype(element).itemsize else np.frombuffer(packed, element)
    count = int.from_bytes(packed[:4], "little")
    if 8 * (len(packed) - 4) < count:
        return None
    check_width(count)
    return np.unpackbits(np.frombuffer(packed, np.uint8)[4:], count=count)


def whole_number(value: int, datatype: int) -> int | None:
    if datatype == _DATE_TIME:
        return None
    bits = _SIGNED_BITS.get(datatype)
    if bits is None:
        return value
    # Publishers differ on whether they extend the sign beyond the type's width.
    value &= (1 << bits) - 1
    return value - (1 << bits) if value >> (bits - 1) else value


def _is_good(properties: Any, fields: Fields) -> bool:
    pairs = zip(properties.keys, properties.values, strict=False)
    return all(
        fields.flags.is_good("quality", code.int_value or code.long_value)
        for key, code in pairs
        if key == "Quality"
    )


_HOLDERS |= {9: "float_value", 10: "double_value", 11: "boolean_value"}
"""The field that holds the values of each datatype."""


def read_columns(
    packed: bytes, payload: Any, source: Publisher, prefix: str, fields: Fields
) -> Row | Block | None:
    try:
        columns = Columns.FromString(packed).metrics
    except DecodeError:
        return None
    count = len(payload.metrics)
    names = columns.name[:] or list(map(source.aliases.get, columns.alias[:]))
    times = columns.timestamp[:] or [payload.timestamp] * count
    historical = sum(columns.is_historical[:])
    is_plain = not (columns.properties or columns.template_value or any(columns.is_null[:]))
    if not (is_plain and 0 < count == len(names) == len(times) and historical in (0, count) and all(times)):
        return None
    is_one_row = times[0] == times[-1] and times.count(times[0]) == count == len(set(names))
    distinct, positions = (names, None) if is_one_row else numbered(names)
    if not source.types.keys() >= set(distinct) or any(map(_is_no_reading, distinct)):
        return None
    values = _values(columns, payload, names, {source.types[name] for name in distinct}, source, fields)
    if values is None:
        return None

    flag = _BY_EXCEPTION | _HISTORICAL if historical else _BY_EXCEPTION
    channels = [dotted(prefix, name) for name in distinct] if prefix else distinct
    if positions is None:
        numbers = map(fields.number, channels, values)
        return Row(stamp(times[0], fields.calendar, 0), dict(zip(channels, numbers, strict=True)), flag)
    readings = fields.numbers("", values)[:, None]
    block = pivot(channels, positions[:, None], stamps(times, fields.calendar, 0), readings)
    return block and block._replace(flag=flag)


def _values(
    columns: Any, payload: Any, names: list[str], types: set[int], source: Publisher, fields: Fields
) -> list[Any] | None:
    """Each field's values go, in order, to the metrics that were born with one of its types."""
    if not types <= _HOLDERS.keys():
        return None
    held = {holder: getattr(columns, holder)[:] for holder in map(_HOLDERS.__getitem__, types)}
    if len(held) == 1:
        [values] = held.values()
    else:
        holders = [_HOLDERS[source.types[name]] for name in names]
        if list(map(_holder_of, payload.metrics)) != holders:
            return None
        streams = {holder: iter(values) for holder, values in held.items()}
        values = [next(streams[holder]) for holder in holders]
    if len(values) != len(names):
        return None
    if "int_value" in held or "long_value" in held:
        return list(map(whole_number, values, map(source.types.__getitem__, names)))
    return list(values)
