"""Reads a long list of alike JSON objects by column."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from offnominal_agent.core.samples import MISSING, Times
from offnominal_agent.formats.common.content import Block, members, numbered, pivot
from offnominal_agent.formats.common.limits import MAX_FIELDS
from offnominal_agent.formats.common.plan import Label, Plan
from offnominal_agent.formats.common.reader import Reader
from offnominal_agent.formats.common.timestamps import UNSET
from offnominal_agent.formats.json.template import Typed
from offnominal_detectors.contract import Array, Floats


def blocks_of(
    typed: Typed,
    plan_for: Callable[[Label], Plan | None],
    inherited: int,
    reader: Reader,
) -> dict[str, Block] | None:
    """By asset. None where the records are irregular, and must be read one by one."""
    template, records = typed
    labels, which = _distinct(template.label_columns(records), len(records))
    if len(labels) > MAX_FIELDS:
        return None
    plans = [plan for label in labels if (plan := plan_for((template.kind, *label)))]
    if len(plans) < len(labels):
        return None
    try:
        own = template.times(records, reader)
    except ValueError:
        return None

    times = np.where(own == UNSET, inherited, own)
    values = _values(template.cells(records), plans, which, reader)
    assets, asset_of = numbered([plan.asset for plan in plans])
    if len(assets) == 1:
        block = _block(plans, which, times, values, reader)
        return block and {assets[0]: block}
    blocks = {}
    for asset, rows in zip(assets, members(asset_of[which]), strict=True):
        used, own_which = np.unique(which[rows], return_inverse=True)
        if not (block := _block([plans[at] for at in used], own_which, times[rows], values[rows], reader)):
            return None
        blocks[asset] = block
    return blocks


def _distinct(columns: list[list[Any]], count: int) -> tuple[list[Label], Array]:
    """The labels in order of first appearance, and which of them each record has."""
    varying = [at for at, column in enumerate(columns) if _varies(column)]
    label = [column[0] for column in columns]
    if not varying:
        return [tuple(label)], np.zeros(count, np.intp)
    found, which = numbered(columns[varying[0]] if len(varying) == 1 else list(zip(*columns, strict=True)))
    if len(varying) > 1:
        return found, which
    before, after = label[: varying[0]], label[varying[0] + 1 :]
    return [(*before, each, *after) for each in found], which


def _varies(column: list[Any]) -> bool:
    return bool(column[0] != column[1] or column.count(column[0]) < len(column))


def _values(cells: list[Any], plans: list[Plan], which: Array, reader: Reader) -> Floats:
    names = chain.from_iterable(plans[at].names for at in which)
    values = reader.fields.each_number(names, cells).reshape(len(which), -1)
    if spoiled := [at for at, plan in enumerate(plans) if plan.bad]:
        bad = np.zeros((len(plans), values.shape[1]), bool)
        for at in spoiled:
            bad[at, plans[at].bad] = True
        values[bad[which]] = MISSING
    return values


def _block(plans: list[Plan], which: Array, times: Times, values: Floats, reader: Reader) -> Block | None:
    if len(plans) == 1 or all(plan.names == plans[0].names for plan in plans):
        block: Block | None = Block(times, plans[0].names, values)
    else:
        names, columns = numbered([name for plan in plans for name in plan.names])
        block = pivot(names, columns.reshape(len(plans), -1)[which], times, values)
    reader.count_cells(block.values.size if block else 0)
    return block
