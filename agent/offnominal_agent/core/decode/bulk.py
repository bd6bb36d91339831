"""Reads a long list of alike JSON objects by column. Each function declines a list that is irregular."""

from collections.abc import Iterable
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.decode.content import Block, pivot
from offnominal_agent.core.decode.keys import Keys, is_good, keys_of
from offnominal_agent.core.decode.reader import Reader
from offnominal_agent.core.decode.refusal import MAX_NAME, check_width
from offnominal_agent.core.decode.series import Tags, field_names, series_of
from offnominal_agent.core.decode.stamps import UNSET, stamps
from offnominal_agent.core.decode.syntax import Node, dotted
from offnominal_agent.core.samples import MISSING

_DATA_SET_KEYS = {"Payload", "DataSetWriterId", "SequenceNumber", "MetaDataVersion", "Timestamp"}
_MAX_GROUPS = 3
"""Records that nest deeper are read one by one."""


def are_alike(records: list[Any]) -> bool:
    """Whether all are objects with the same keys."""
    if set(map(type, records)) != {dict} or len(set(map(len, records))) != 1:
        return False
    return len(set(chain.from_iterable(records))) == len(records[0])


def column(records: list[Node], key: str) -> list[Any]:
    return list(map(itemgetter(key), records))


def flat_columns(
    records: list[Node], keys: Iterable[str], prefix: str, monitor: Monitor, depth: int = 0
) -> dict[str, list[Any]] | None:
    """The values under these keys by dotted name, unless one is neither a plain reading nor a group."""
    columns = {}
    for key in keys:
        name, values = dotted(prefix, key), column(records, key)
        if _are_flat(values):
            columns[name] = values
            continue
        if (
            depth >= _MAX_GROUPS
            or len(name) > MAX_NAME
            or not are_alike(values)
            or not _is_group(values[0], monitor)
        ):
            return None
        inner = flat_columns(values, values[0], name, monitor, depth + 1)
        if inner is None:
            return None
        columns |= inner
    return columns


def split(records: list[Node], asset_field: str, reader: Reader) -> Iterable[tuple[Any, list[Node]]]:
    """Each value of `asset_field`, with its records less that field."""
    groups: dict[str, tuple[Any, list[Node]]] = {}
    for record in records:
        named = record.pop(asset_field)
        groups.setdefault(reader.asset(named), (named, []))[1].append(record)
    return groups.values()


def pivot_items(records: list[Node], keys: Keys, prefix: str, inherited: int, reader: Reader) -> Block | None:
    """Kepware's list of tags, values and times, as a row for each time."""
    if not (keys.name and keys.value) or keys.others or keys.time_in_doubt:
        return None
    tags, cells = column(records, keys.name), column(records, keys.value)
    qualities = column(records, keys.quality) if keys.quality else [True]
    if (
        set(map(type, tags)) != {str}
        or not _are_flat(qualities)
        or not {dict, list, str}.isdisjoint(map(type, cells))
    ):
        return None
    times = np.full(len(records), inherited)
    if keys.time:
        own = stamps(column(records, keys.time), reader.fields.zone, reader.received)
        times = np.where(own == UNSET, times, own)
    values = reader.fields.numbers("", cells)
    if bad := {quality for quality in set(qualities) if not is_good(keys.quality or "", quality)}:
        values[np.fromiter(map(bad.__contains__, qualities), bool, len(records))] = MISSING
    block = pivot([dotted(prefix, tag) for tag in tags] if prefix else tags, times, values)
    reader.count_cells(block.values.size if block else 0)
    return block


def read_metrics(records: list[Node], keys: Keys, prefix: str, asset: Any, reader: Reader) -> bool:
    """Telegraf's batch, as a block for each series."""
    if set(records[0]) != {"name", "tags", "fields", keys.time} or keys.time is None:
        return False
    groups: dict[Any, tuple[list[Any], list[Any]]] = {}
    try:
        for record in records:
            identity = (record["name"], tuple(record["tags"].items()), tuple(record["fields"]))
            times, cells = groups.get(identity) or groups.setdefault(identity, ([], []))
            times.append(record[keys.time])
            cells.extend(record["fields"].values())
    except (AttributeError, TypeError):
        return False
    if not all(cells and _are_flat(cells) for _, cells in groups.values()):
        return False
    for (measurement, labels, names), (times, cells) in groups.items():
        tags = dict(labels)
        own_asset = reader.asset(tags.pop(reader.fields.monitor.asset_field, asset))
        series = series_of(measurement, tags)
        reader.add_rows(
            own_asset, reader.names(own_asset, series, field_names(prefix, series, names)), times, cells
        )
    return True


def read_data_sets(messages: list[Any], prefix: str, series: Tags, reader: Reader) -> bool:
    """OPC UA key frames of one writer, in each of which every field is good and has the same time."""
    if not are_alike(messages) or not {"Payload"} <= set(messages[0]) <= _DATA_SET_KEYS:
        return False
    writer = {key: messages[0][key] for key in messages[0].keys() & {"DataSetWriterId"}}
    try:
        payloads = column(messages, "Payload")
        fields = list(chain.from_iterable(map(dict.values, payloads)))
        cells, times = column(fields, "Value"), column(fields, "SourceTimestamp")
        width = len(payloads[0])
        regular = len(set(map(tuple, payloads))) == 1 and set(map(len, fields)) == {2} and all(times)
        regular &= all(len(set(column(messages, key))) == 1 for key in writer)
    except (KeyError, TypeError):
        return False
    if (
        not regular
        or not _are_flat(cells)
        or any(times[at::width] != times[::width] for at in range(1, width))
    ):
        return False
    check_width(width)
    asset, names = reader.asset(None), tuple(dotted(prefix, key) for key in payloads[0])
    reader.add_rows(
        asset, reader.names(asset, series_of(None, series | writer), names), times[::width], cells
    )
    return True


def _is_group(node: Node, monitor: Monitor) -> bool:
    keys = keys_of(node, monitor.time_field)
    may_hide_a_setting = monitor.asset_field is not None or "." in (monitor.time_field or "")
    return keys.shape == "record" and keys.time is None and not may_hide_a_setting


def _are_flat(values: list[Any]) -> bool:
    return {dict, list}.isdisjoint(map(type, values))
