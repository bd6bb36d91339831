"""Batches that name each channel once: a list for each channel, or a table with a list for each row."""

from typing import Any

import numpy as np

from offnominal_agent.core.samples import MISSING
from offnominal_agent.formats.common.content import Block, Values, check_cells
from offnominal_agent.formats.common.errors import Refusal, check_width
from offnominal_agent.formats.common.fields import Fields
from offnominal_agent.formats.common.json_parse import Node, dotted
from offnominal_agent.formats.common.reader import Reader
from offnominal_agent.formats.common.timestamps import UNSET, stamps
from offnominal_agent.formats.json.keys import BATCH_KEYS, Keys
from offnominal_agent.formats.json.place import Place
from offnominal_detectors.contract import Floats


def records_in(table: Node) -> list[Node]:
    """Names under `columns`, and a list for each row."""
    names = [str(name) for name in table["columns"]]
    rows = table.get("data") or table.get("values") or table.get("rows") or []
    if type(rows) is not list or any(type(row) is not list or len(row) != len(names) for row in rows):
        raise Refusal("bad_json", f"not every row has the {len(names)} values that `columns` names")
    return [dict(zip(names, row, strict=True)) for row in rows]


def block_in(
    times: list[Any], node: Node, keys: Keys, place: Place, beside: Values, reader: Reader
) -> Block | None:
    """A list of times, and a list as long for each channel. Single values go to `beside`."""
    fields = reader.fields
    spoiled = _take_flags(node, keys, place.name, len(times), fields)
    columns: dict[str, list[Any]] = {}
    _find_columns(node, place, columns, beside, fields)
    if uneven := [name for name, column in columns.items() if len(column) != len(times)]:
        raise Refusal("bad_time", f'there are {len(times)} times, but not as many values of "{uneven[0]}"')
    if not (times and columns):
        return None
    check_cells(len(times), len(columns))
    numbers: dict[str, Floats] = {}
    for name, column in columns.items():
        numbers |= _numbers(name, column, fields)
    values = np.column_stack(list(numbers.values()))
    for target, rows in spoiled:
        is_hit = [target in (None, keys.value) or name == dotted(place.name, target) for name in numbers]
        values[np.ix_(rows, is_hit)] = MISSING
    if place.is_bad:
        values[:] = MISSING
    own = stamps(times[:1] if fields.features else times, fields.calendar, reader.received)
    return Block(np.where(own == UNSET, place.time, own), tuple(numbers), values)


def _take_flags(
    node: Node, keys: Keys, prefix: str, rows: int, fields: Fields
) -> list[tuple[str | None, list[bool]]]:
    """Each flag's target, and the rows that it spoils. A flag is a list too, or one value for all rows."""
    spoiled = []
    for flag in keys.flags:
        said = node[flag.key]
        if type(said) is not list:
            verdicts = [fields.flags.verdict(flag, said)] * rows
        else:
            verdicts = [fields.flags.verdict(flag, each) for each in said]
        if len(verdicts) == rows and None not in verdicts:
            spoiled.append((flag.target, [not each for each in verdicts]))
            if dotted(prefix, flag.key) not in fields.expected:
                del node[flag.key]
    return spoiled


def _find_columns(
    node: Node, place: Place, columns: dict[str, list[Any]], beside: Values, fields: Fields
) -> None:
    check_width(len(node) + len(columns))
    for key, value in node.items():
        name = dotted(place.name, key)
        if type(value) is list:
            is_the_tag = place.name and len(node) == 1 and key in ("value", "values", "v")
            columns[fields.expected.either(place.name, name) if is_the_tag else name] = value
        elif type(value) is dict:
            inner = place.inside(place.name if key in BATCH_KEYS else name)
            _find_columns(value, inner, columns, beside, fields)
        else:
            beside[name] = fields.number(name, value)


def _numbers(name: str, column: list[Any], fields: Fields) -> dict[str, Floats]:
    if not fields.process_data.may_be_in(name):
        return {name: fields.numbers(name, column)}
    rows = [fields.unpacked(name, each) or {name: fields.number(name, each)} for each in column]
    return {channel: np.array([row.get(channel, MISSING) for row in rows]) for channel in rows[0]}
