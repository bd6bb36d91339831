"""SenML (RFC 8428): a list of records, in which base fields hold for all that follow."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from offnominal_agent.core.samples import SECOND
from offnominal_agent.formats.common.errors import Refusal
from offnominal_agent.formats.common.json_parse import Node
from offnominal_agent.formats.common.reader import Reader
from offnominal_agent.formats.common.timestamps import UNSET

_BASES = {"bn": "", "bt": 0, "bu": "", "bv": 0, "bs": 0}
_LABELS = {*_BASES, "bver", "n", "u", "v", "vs", "vb", "vd", "s", "t", "ut"}
_TEXTS, _NUMBERS = ("bn", "bu", "n", "u"), ("bt", "bv", "bs", "t")
_ABSOLUTE = 2**28
"""A smaller time counts from the moment of sending."""


class Record(NamedTuple):
    name: str
    value: Any
    unit: str
    time: int


def has_its_labels(first: Any) -> bool:
    if type(first) is not dict:
        return False
    return "bn" in first or "bt" in first or ("n" in first and _LABELS.issuperset(first))


def is_pack(records: list[Any]) -> bool:
    first = records[0]
    if not has_its_labels(first):
        return False
    return type(first.get("bn", first.get("n"))) is str or (_LABELS.issuperset(first) and "bt" in first)


def resolved(pack: list[Any], reader: Reader) -> Iterator[Record]:
    """A sum beside a value is named NAME.sum."""
    found = list(_with_bases(pack))
    offsets = [record["bt"] + record.get("t", 0) for record in found]
    now = reader.received if any(offsets) else UNSET
    for record, seconds in zip(found, offsets, strict=True):
        time = reader.time(seconds) if seconds >= _ABSOLUTE else max(now + round(seconds * SECOND), UNSET)
        name, unit = record["bn"] + record.get("n", ""), str(record.get("u", record["bu"]))
        key = next((key for key in ("v", "vb", "vs", "vd") if key in record), None)
        if key:
            value = _plus(record["v"], record["bv"]) if key == "v" else None if key == "vd" else record[key]
            yield Record(name, value, unit, time)
        if "s" in record:
            yield Record(f"{name}.sum" if key else name, _plus(record["s"], record["bs"]), "", time)


def _with_bases(pack: list[Any]) -> Iterator[Node]:
    bases: Node = dict(_BASES)
    for at, own in enumerate(pack, 1):
        if not _is_well_formed(own):
            raise Refusal("bad_json", f"record {at} is not SenML, or needs an extension of it")
        record = bases | own
        bases = {key: record[key] for key in _BASES}
        yield record


def _is_well_formed(record: Any) -> bool:
    if type(record) is not dict:
        return False
    for key, value in record.items():
        if key in _TEXTS and type(value) is not str:
            return False
        if key in _NUMBERS and not (type(value) in (int, float) and abs(value) < 1e30):
            return False
        # A label that ends so must be understood.
        if key.endswith("_"):
            return False
    return True


def _plus(value: Any, base: float) -> Any:
    if not base:
        return value
    return value + base if type(value) in (int, float) and abs(value) < 1e30 else None
