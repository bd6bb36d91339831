"""Reads a Sparkplug B data message by column, or declines one that is irregular."""

from operator import methodcaller
from typing import Any

from google.protobuf.message import DecodeError

from offnominal_agent.core.samples import Flag
from offnominal_agent.formats.common.content import Block, Row, numbered, pivot
from offnominal_agent.formats.common.fields import Fields
from offnominal_agent.formats.common.json_parse import dotted
from offnominal_agent.formats.common.timestamps import stamp, stamps
from offnominal_agent.formats.sparkplug.births import Publisher
from offnominal_agent.formats.sparkplug.metrics import NOT_READINGS, float_sentinels, whole_number
from offnominal_agent.formats.sparkplug.schema import Columns

_HOLDERS = dict.fromkeys((1, 2, 3, 5, 6, 7), "int_value") | dict.fromkeys((4, 8), "long_value")
_HOLDERS |= {9: "float_value", 10: "double_value", 11: "boolean_value"}
"""The field that holds the values of each datatype."""
_is_no_reading = methodcaller("startswith", NOT_READINGS)
_holder_of = methodcaller("WhichOneof", "value")
_BY_EXCEPTION, _HISTORICAL = int(Flag.REPORT_BY_EXCEPTION), int(Flag.HISTORICAL)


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
        return Row(stamp(times[0], fields.zone, 0), dict(zip(channels, numbers, strict=True)), flag)
    readings = fields.numbers("", values)[:, None]
    block = pivot(channels, positions[:, None], stamps(times, fields.zone, 0), readings)
    return block and block._replace(flag=flag)


def _values(
    columns: Any, payload: Any, names: list[str], types: set[int], source: Publisher, fields: Fields
) -> list[Any] | None:
    """Each field's values go, in order, to the metrics that were born with one of its types."""
    if not types <= _HOLDERS.keys():
        return None
    held = {holder: getattr(columns, holder)[:] for holder in map(_HOLDERS.__getitem__, types)}
    if "float_value" in held and (sentinels := float_sentinels(fields)):
        held["float_value"] = [None if value in sentinels else value for value in held["float_value"]]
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
