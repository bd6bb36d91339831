"""What the keys of a JSON object say about it: which convention it follows, and the part of each key."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from offnominal_agent.core import field_names
from offnominal_agent.core.field_names import is_named, key_of
from offnominal_agent.formats.common.fields import Fields, remembered
from offnominal_agent.formats.common.json_parse import Node
from offnominal_agent.formats.common.quality_fields import QualityField
from offnominal_agent.formats.json import clock, opcua
from offnominal_agent.formats.json.clock import TimeKeys

Convention = Literal["record", "value", "item", "telegraf", "opcua", "table"]
"""A "value" is one reading with its time or quality, and an "item" also carries its tag's name."""

BATCH_KEYS = {
    "values",
    "metrics",
    "messages",
    "records",
    "samples",
    "readings",
    "rows",
    "data",
    "items",
    "tags",
}
_PLAIN_TAGS = ("tag", "tagname", "name", "id")
_PLAIN_VALUES = ("value", "v", "val")
_PLAIN_FLAGS = ("q", "quality", "status", "statuscode")
_ABOUT_A_VALUE = ("unit", "units", "type", "uatype", "datatype", "sourcepicoseconds", "serverpicoseconds")
_PLAIN = {*clock.USUAL_NAMES, *_PLAIN_TAGS, *_PLAIN_VALUES, *_PLAIN_FLAGS, *_ABOUT_A_VALUE}
"""An object with only these is named after its tag or its place, and never after its value's key."""
_OF_A_METER = {"i", "a", "p"}
"""Beside these, v is volts and q is reactive power."""
_COUNTERS = {"seq", "rseq", "sequencenumber", "mdhashver", "eventno", "cid"}
"""They number the messages that wrap a batch or a tag."""
_ABOUT_A_TAG = {
    "qx",
    "description",
    "registerid",
    "metadata",
    "extensionfields",
    "applicationuri",
    *_COUNTERS,
}
_ABOUT_A_TAG |= {"result", "table", "start", "stop"}
_TAG_RANKS = ("field", "tag", "displayname", "", "measurement", "channel", "sensor", "name", "nodeid", "id")
"""Of several keys that may name the tag, by how each starts. Any other ranks as the empty one."""
_SOURCE_OF_A_TAG = re.compile(r"(sensor|channel)(name|id)?|nodeid|endpointurl")
_MACHINE = re.compile(r"asset|machine|equipment|maschine|anlage|(?!device|logger|host|measure).+(name|id)")
"""Of the names for an asset, those that no part's serial number goes by."""
_HEADER = re.compile(r"meta(data)?|head(er)?|sys")
_TRANSPORT = re.compile(r"[rt]x(metadata|info)|settings|gateways")
_ADVANTECH_INPUT = re.compile(r"(ai|di|do|ao)\d+")


class Keys(NamedTuple):
    convention: Convention
    time: TimeKeys
    header: str | None = None
    """An inner object whose time is that of the whole."""
    tags: tuple[str, ...] = ()
    """The keys that may name an item's tag, the likeliest first."""
    plain_tag: str | None = None
    value: str | None = None
    is_plain: bool = False
    """Whether it has only the commonest keys about a value."""
    flags: tuple[QualityField, ...] = ()
    unit: str | None = None
    sources: tuple[str, ...] = ()
    """The keys that say which device or machine it is from."""
    remarks: frozenset[str] = frozenset()
    """Keys that are no channels."""


def keys_of(node: Node, fields: Fields) -> Keys:
    return _study(tuple(node), fields)


@lru_cache(maxsize=1 << 12)
def is_about_the_message(key: str) -> bool:
    """Whether times inside it are those of the message's journey, and no reading's own."""
    return bool(_HEADER.fullmatch(key_of(key)) or _TRANSPORT.fullmatch(key_of(key)))


@remembered
def _study(keys: tuple[str, ...], fields: Fields) -> Keys:
    is_advantech = "t" in keys and any(map(_ADVANTECH_INPUT.fullmatch, keys))
    spelled = {key.lower() for key in keys}
    is_kepware = "v" in keys and ("id" in spelled or "q" in spelled) and _OF_A_METER.isdisjoint(keys)
    time = clock.named_keys(keys, fields.monitor.time_field, t_is_time=is_advantech or is_kepware)
    if convention := _wrapper(keys):
        return Keys(convention, time)
    rest = [key for key in keys if key != time.named]
    found = _about_a_value(rest, time, fields) or _record(rest, time, fields)
    if is_advantech and "q" in keys and not fields.expected.is_spoken_for("q"):
        found = found._replace(
            flags=(QualityField("q", None, "sure"), *(f for f in found.flags if f.key != "q"))
        )
    if is_advantech:
        found = found._replace(remarks=found.remarks | ({"s", "c", "t"} & set(rest)))
    taken = {found.value, found.unit, *found.tags, *found.sources, *found.remarks}
    taken.update(flag.key for flag in found.flags)
    open_keys = [key for key in rest if key not in taken and not fields.expected.is_spoken_for(key)]
    header = min((key for key in keys if _HEADER.fullmatch(key_of(key))), default=None)
    return found._replace(time=clock.with_guesses(time, open_keys), header=header)


def _wrapper(keys: tuple[str, ...]) -> Convention | None:
    if "fields" in keys and ("name" in keys or "tags" in keys):
        return "telegraf"
    if "Payload" in keys or "MessageType" in keys or opcua.is_bare_header(keys):
        return "opcua"
    if "columns" in keys and ("data" in keys or "values" in keys or "rows" in keys):
        return "table"
    return None


def _record(keys: list[str], time: TimeKeys, fields: Fields, value: str | None = None) -> Keys:
    free = [key for key in keys if not fields.expected.is_spoken_for(key)]
    wraps_a_batch = any(key.lower() in (*BATCH_KEYS, "vals", "payload") for key in keys)
    machines = [key for key in free if field_names.names_assets(key) and _MACHINE.fullmatch(key_of(key))]
    return Keys(
        "record",
        time,
        value=value,
        flags=fields.flags.among(keys, value),
        unit=min(filter(field_names.names_units, keys), default=None) if value else None,
        sources=() if fields.monitor.asset_field else tuple(sorted(machines)),
        remarks=frozenset(key for key in free if wraps_a_batch and key_of(key) in _COUNTERS),
    )


def _about_a_value(keys: list[str], time: TimeKeys, fields: Fields) -> Keys | None:
    """None unless one key holds the value, or `tag_field` is among them."""
    monitor, expected = fields.monitor, fields.expected
    if opcua.is_variant(keys):
        return Keys("value", time, value="Body", is_plain=True, remarks=frozenset(keys) - {"Body"})
    set_tag = next((key for key in keys if is_named(key, monitor.tag_field)), None)
    set_value = next((key for key in keys if is_named(key, monitor.value_field)), None)
    # A capital V is volts.
    named = [key for key in keys if key not in ("V", set_tag)]
    value = (
        set_value
        or _first(_PLAIN_VALUES, named)
        or min(filter(field_names.names_values, named), default=None)
    )
    if not (value or set_tag):
        return None
    rest = [key for key in keys if key not in (value, set_tag) and key not in time.spare]
    is_usual = value is not None and (value == set_value or value.lower() in _PLAIN_VALUES)
    plain_tag = set_tag or (_first(_PLAIN_TAGS, rest) if is_usual else None)
    is_plain = is_usual and all(key.lower() in _PLAIN or is_named(key, monitor.quality_field) for key in rest)
    free = [key for key in rest if not expected.is_spoken_for(key)]
    tags = [set_tag] if set_tag else sorted(filter(_may_name_a_tag, free), key=_tag_rank)
    if value == "v" and not set_value and "n" in free:
        tags.append("n")
    if not (tags or plain_tag or is_plain):
        # Among other readings, a small v is volts too.
        return _record(keys, time, fields, None if value == "v" else value)
    flags = fields.flags.among(rest, value or "", is_alone=True)
    if not (is_plain or plain_tag):
        flags = tuple(_open_to_doubt(flag, fields) for flag in flags)
    unit = min(filter(field_names.names_units, rest), default=None)
    sources = [
        key for key in free if field_names.names_assets(key) or _SOURCE_OF_A_TAG.fullmatch(key_of(key))
    ]
    remarks = {key for key in rest if key.lower() in _PLAIN or key_of(key) in _ABOUT_A_TAG}
    remarks = {key for key in remarks if not expected.is_asked_for(key)}
    others = set(rest) - {unit, *tags, *sources, *remarks, *(flag.key for flag in flags)}
    if (
        value == "v"
        and not (set_tag or set_value)
        and (others & _OF_A_METER or len(others) > bool(plain_tag))
    ):
        return _record(keys, time, fields)
    if value is None and len(others) == 1:
        value = others.pop()
    flags = tuple(flag._replace(target=flag.target or value) for flag in flags)
    return Keys(
        "item" if tags or plain_tag else "value",
        time,
        tags=tuple(tags),
        plain_tag=plain_tag,
        value=value,
        is_plain=is_plain,
        flags=flags,
        unit=unit,
        sources=tuple(sorted(sources)),
        remarks=frozenset(remarks - {flag.key for flag in flags}),
    )


def _open_to_doubt(flag: QualityField, fields: Fields) -> QualityField:
    """Beside a loosely named tag, a `quality` may still be measured."""
    is_set = is_named(flag.key, fields.monitor.quality_field)
    return flag._replace(certainty="likely") if key_of(flag.key) == "quality" and not is_set else flag


def _first(wanted: tuple[str, ...], keys: Iterable[str]) -> str | None:
    spelled = {key.lower(): key for key in keys}
    return next((spelled[key] for key in wanted if key in spelled), None)


def _may_name_a_tag(key: str) -> bool:
    return field_names.names_tags(key) or key_of(key) in ("id", "displayname")


def _tag_rank(key: str) -> tuple[int, bool, str]:
    word = key_of(key)
    start = next((start for start in _TAG_RANKS if start and word.startswith(start)), "")
    return _TAG_RANKS.index(start), word.endswith("id"), key
