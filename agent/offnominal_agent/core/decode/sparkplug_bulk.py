"""Reads a long Sparkplug B data message by column, or declines one that is irregular."""

from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from offnominal_agent.core.decode.births import Source
from offnominal_agent.core.decode.content import Block, pivot
from offnominal_agent.core.decode.fields import Fields
from offnominal_agent.core.decode.sparkplug_metrics import NOT_READINGS, SIGNED_BITS, float_sentinels
from offnominal_agent.core.decode.sparkplug_schema import Columns
from offnominal_agent.core.decode.stamps import stamps
from offnominal_agent.core.decode.syntax import dotted
from offnominal_agent.core.samples import MISSING, Flag
from offnominal_detectors.contract import Array, Floats

MANY_METRICS = 48
_HOLDERS = {
    "int_value": ((1, 2, 3, 5, 6, 7), np.uint32),
    "long_value": ((4, 8), np.uint64),
    "float_value": ((9,), np.float32),
    "double_value": ((10,), np.float64),
    "boolean_value": ((11,), np.bool_),
}
"""The datatypes whose values each field holds."""


def read_columns(packed: bytes, payload: Any, source: Source, prefix: str, fields: Fields) -> Block | None:
    try:
        columns = Columns.FromString(packed).metrics
    except DecodeError:
        return None
    count = len(payload.metrics)
    names = list(columns.name or map(source.aliases.get, columns.alias))
    historical = sum(columns.is_historical)
    is_plain = not (columns.properties or columns.template_value or any(columns.is_null))
    if (
        not is_plain
        or len(names) != count
        or len(columns.timestamp) not in (0, count)
        or 0 < historical < count
    ):
        return None
    distinct = set(names)
    if not distinct <= source.types.keys() or any(name.startswith(NOT_READINGS) for name in distinct):
        return None
    values = _values(columns, np.fromiter(map(source.types.__getitem__, names), np.int64, count), fields)
    times = list(columns.timestamp) or [payload.timestamp] * count
    if values is None or not all(times):
        return None
    block = pivot(names, stamps(times, fields.zone, 0), values)
    flag = Flag.HISTORICAL if historical else 0
    return block and block._replace(names=tuple(dotted(prefix, name) for name in block.names), flag=flag)


def _values(columns: Any, types: Array, fields: Fields) -> Floats | None:
    """Each field's values go, in order, to the metrics that were born with one of its types."""
    values = np.empty(len(types))
    placed = 0
    for holder, (datatypes, dtype) in _HOLDERS.items():
        held = getattr(columns, holder)
        if not held:
            continue
        (places,) = (types[:, None] == datatypes).any(axis=1).nonzero()
        if len(places) != len(held):
            return None
        raw: Array = np.fromiter(held, dtype, len(held))
        values[places] = raw
        for datatype in SIGNED_BITS.keys() & datatypes:
            signed = types[places] == datatype
            values[places[signed]] = raw[signed].astype(f"int{SIGNED_BITS[datatype]}")
        if holder == "float_value":
            values[places[np.isin(raw, list(float_sentinels(fields)))]] = MISSING
        placed += len(held)
    values[np.isinf(values)] = MISSING
    return values if placed == len(types) else None
