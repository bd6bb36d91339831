"""Reads a long list of alike JSON objects by column.

Once one such batch has been seen, its `Envelope` parses the next straight into the records' template.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from offnominal_agent.core.samples import MISSING, Times
from offnominal_agent.formats.common.content import Block, members, numbered, pivot
from offnominal_agent.formats.common.errors import MAX_FIELDS, Refusal, check_items
from offnominal_agent.formats.common.plan import Label, Plan
from offnominal_agent.formats.common.reader import MANY, Reader
from offnominal_agent.formats.common.timestamps import UNSET
from offnominal_agent.formats.json.template import Template, Typed, TypedRecord
from offnominal_detectors.contract import Array, Floats


class Parsed(NamedTuple):
    document: Any
    stand_in: list[Any]
    """What the document holds in place of the batch: its first record alone, to show its shape."""
    batch: Typed


class Envelope:
    """A list of records, bare or under `key` in an object with these keys."""

    def __init__(self, keys: tuple[str, ...], key: str, template: Template) -> None:
        self._keys, self._key, self._template = keys, key, template
        fields = [
            (f"f{at}", template.many if each == key else Any, msgspec.field(name=each))
            for at, each in enumerate(keys)
        ]
        whole = msgspec.defstruct("Envelope", fields, bases=(TypedRecord,)) if keys else template.many
        self._decode = msgspec.json.Decoder(whole).decode

    def parse(self, payload: bytes) -> Parsed | None:
        """None if it does not fit."""
        check_items(payload, b"{", b"[")
        try:
            whole = self._decode(payload)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return None
        fields = dict(zip(self._keys, msgspec.structs.astuple(whole), strict=True)) if self._keys else {}
        records = fields[self._key] if fields else whole
        if len(records) < MANY:
            return None
        stand_in = msgspec.json.decode(msgspec.json.encode(records[:1]))
        document = fields | {self._key: stand_in} if fields else stand_in
        return Parsed(document, stand_in, Typed(self._template, records))


def envelope_of(document: Any, records: list[Any], template: Template) -> Envelope | None:
    """None unless the records are the whole document, or directly inside it."""
    if document is records:
        return _compiled((), "", template)
    holders = [key for key, value in document.items() if value is records] if type(document) is dict else []
    try:
        return _compiled(tuple(document), holders[0], template) if holders else None
    except (ValueError, TypeError):
        return None


_compiled = lru_cache(maxsize=256)(Envelope)


def blocks_of(
    typed: Typed, plan_for: Callable[[Label], Plan | None], inherited: int, reader: Reader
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
    except (ValueError, Refusal):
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
