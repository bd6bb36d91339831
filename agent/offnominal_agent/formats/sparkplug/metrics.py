"""The readings in the metrics of one Sparkplug B message."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from offnominal_agent.core.samples import MISSING, Flag
from offnominal_agent.formats.common.bursts import MIN_SAMPLES, Bursts
from offnominal_agent.formats.common.content import Block, Content, Values
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.common.fields import LARGEST, Fields
from offnominal_agent.formats.common.limits import MAX_DEPTH, check_name, check_width, too_deep
from offnominal_agent.formats.common.timestamps import stamp
from offnominal_agent.formats.json.keys import is_good
from offnominal_agent.formats.sparkplug.births import Publisher

SESSION = "bdSeq"
NOT_READINGS = (SESSION, "Node Control/", "Device Control/")
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_DATE_TIME = 13
_ARRAYS = dict(enumerate(("<i1", "<i2", "<i4", "<i8", "<u1", "<u2", "<u4", "<u8", "<f4", "<f8"), start=22))
_HISTORICAL = int(Flag.HISTORICAL)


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
        self._float_sentinels = float_sentinels(fields)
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
            time = stamp(moment[0] or sent, self._fields.zone, received)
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
            or (metric.HasField("properties") and not _is_good(metric.properties))
        ):
            parts = self._array_parts.get(name) if self._source.types.get(name) in _ARRAYS else None
            row.update(dict.fromkeys(parts or [name], MISSING))
            return
        value = getattr(metric, holder)
        if holder == "float_value" and value in self._float_sentinels:
            value = None
        elif holder in ("int_value", "long_value"):
            value = whole_number(value, self._type(name, metric))
        elif holder == "bytes_value" and (datatype := self._type(name, metric)) in _ARRAYS:
            row.update(self._array(name, value, _ARRAYS[datatype]))
            return
        row[name] = self._fields.number(self._prefix + name, value)

    def _type(self, name: str, metric: Any) -> int:
        datatype: int | None = self._source.types.get(name) or metric.datatype
        if not datatype:
            raise waiting(f'the type of "{name}" is not known yet')
        return datatype

    def _array(self, name: str, packed: bytes, element: str) -> Values:
        if len(packed) % np.dtype(element).itemsize:
            raise Refusal("bad_sparkplug", f'the array "{name}" is cut off')
        with np.errstate(invalid="ignore"):
            samples = np.frombuffer(packed, element).astype(np.float64)
        samples[np.isinf(samples)] = MISSING
        if self._bursts and len(samples) >= MIN_SAMPLES:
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


def float_sentinels(fields: Fields) -> set[float]:
    """A sentinel such as -999.9 is not the same number once it has been a 32-bit float."""
    return {float(np.float32(number)) for number in fields.monitor.missing if abs(number) < LARGEST}


def whole_number(value: int, datatype: int) -> int | None:
    if datatype == _DATE_TIME:
        return None
    bits = _SIGNED_BITS.get(datatype)
    if bits is None:
        return value
    # Publishers differ on whether they extend the sign beyond the type's width.
    value &= (1 << bits) - 1
    return value - (1 << bits) if value >> (bits - 1) else value


def _is_good(properties: Any) -> bool:
    pairs = zip(properties.keys, properties.values, strict=False)
    return all(
        is_good("quality", code.int_value or code.long_value) for key, code in pairs if key == "Quality"
    )
