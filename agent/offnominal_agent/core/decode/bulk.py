"""Reads a long list of alike JSON objects by column. Each function declines a list that is irregular."""

from collections.abc import Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from offnominal_agent.core.decode.content import Block, check_cells
from offnominal_agent.core.decode.keys import Keys, is_good
from offnominal_agent.core.decode.reader import Reader
from offnominal_agent.core.decode.series import field_names, series_of
from offnominal_agent.core.decode.stamps import UNSET, stamps
from offnominal_agent.core.decode.syntax import Node, dotted
from offnominal_agent.core.samples import ABSENT, MISSING


def are_alike(records: list[Any]) -> bool:
    """Whether all are objects with the same keys."""
    if set(map(type, records)) != {dict} or len(set(map(len, records))) != 1:
        return False
    return len(set(chain.from_iterable(records))) == len(records[0])


def column(records: list[Node], key: str) -> list[Any]:
    return list(map(itemgetter(key), records))


def flat_cells(records: list[Node], keys: Sequence[str]) -> list[Any] | None:
    """The values under these keys, row after row, unless one is nested."""
    if len(keys) == 1:
        cells = column(records, keys[0])
    else:
        cells = list(chain.from_iterable(map(itemgetter(*keys), records)))
    return cells if _are_flat(cells) else None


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

    position = {tag: at for at, tag in enumerate(dict.fromkeys(tags))}
    instants, rows = np.unique(times, return_inverse=True)
    check_cells(len(instants), len(position))
    table = np.full((len(instants), len(position)), ABSENT)
    table[rows, np.fromiter(map(position.__getitem__, tags), np.intp, len(tags))] = values
    a_tag_repeats_at_one_time = np.count_nonzero(table != ABSENT) < len(records)
    if a_tag_repeats_at_one_time:
        return None
    return Block(instants, tuple(dotted(prefix, tag) for tag in position), table)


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


def _are_flat(values: list[Any]) -> bool:
    return {dict, list}.isdisjoint(map(type, values))
