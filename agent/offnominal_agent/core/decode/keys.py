"""What the keys of a JSON object say about it: which holds the time, and whether it is a known shape."""

import re
from functools import lru_cache
from typing import Any, Literal, NamedTuple

Shape = Literal["record", "item", "wrapper", "telegraf", "opcua", "table"]

_TIMES = ("sourcetimestamp", "timestamp", "time", "datetime", "ts", "timestamp_ms", "servertimestamp")
_NAMES = ("id", "tag", "tagname", "name")
_VALUES = ("value", "v", "val")
_QUALITIES = ("q", "quality", "status", "statuscode")
_REMARKS = ("t", "unit", "units", "type", "uatype", "datatype", "sourcepicoseconds", "serverpicoseconds")
_WRAPPING = frozenset(_TIMES + _VALUES + _QUALITIES + _REMARKS)
_ADVANTECH_INPUT = re.compile(r"(ai|di|do|ao)_?(st_?)?\d+")
EARLIEST_T = 1e9
"""`t` is also a temperature. From this value on, in 2001, it is taken for a time."""


class Keys(NamedTuple):
    shape: Shape
    time: str | None
    """The key that holds the time."""
    maybe_time: bool
    """Whether a key `t` is there, whose value decides what it is."""
    skipped: frozenset[str]
    """Keys that are never channels."""
    name: str | None
    value: str | None
    quality: str | None

    def time_key(self, node: dict[str, Any]) -> str | None:
        return "t" if self.maybe_time and _is_time(node["t"]) else self.time


def keys_of(node: dict[str, Any], time_field: str | None) -> Keys:
    keys = tuple(node)
    is_small = len(keys) <= 64 and len("".join(keys)) <= 2048
    return _remembered(keys, time_field) if is_small else _study(keys, time_field)


def _study(keys: tuple[str, ...], time_field: str | None) -> Keys:
    spelled = {key.lower(): key for key in keys}

    def first(candidates: tuple[str, ...]) -> str | None:
        return next((spelled[key] for key in candidates if key in spelled), None)

    name, value, quality = first(_NAMES), first(_VALUES), first(_QUALITIES)
    shape = _shape(keys, set(spelled) - {(time_field or "").lower()}, name, value)
    time = time_field if time_field in keys else first(_TIMES)
    skipped = {key for key in keys if key.lower() in _TIMES} if time_field not in keys else {time_field}
    has_t = time is None and "t" in keys
    is_advantech = "t" in keys and any(_ADVANTECH_INPUT.fullmatch(key) for key in keys)
    if has_t and (is_advantech or (shape == "item" and value == "v")):
        time, has_t = "t", False
        skipped.add("t")
    if is_advantech:
        # A sequence number, a quality code and a configuration index.
        skipped |= {"s", "q", "c"}
    return Keys(shape, time, has_t, frozenset(key for key in skipped if key), name, value, quality)


_remembered = lru_cache(maxsize=4096)(_study)


def _shape(keys: tuple[str, ...], lowered: set[str], name: str | None, value: str | None) -> Shape:
    if "fields" in keys and ("name" in keys or "tags" in keys):
        return "telegraf"
    if "Payload" in keys or "MessageType" in keys:
        return "opcua"
    if "columns" in keys and ("data" in keys or "values" in keys or "rows" in keys):
        return "table"
    if value and name and lowered <= _WRAPPING.union(_NAMES):
        return "item"
    # "V" alone is more likely volts than a value.
    if value and value != "V" and lowered <= _WRAPPING:
        return "wrapper"
    return "record"


def _is_time(value: Any) -> bool:
    if type(value) is list:
        value = value[0] if value else None
    if type(value) is str:
        return ":" in value or (value.isdigit() and len(value) >= 10)
    return type(value) in (int, float) and value >= EARLIEST_T


def is_good(key: str, quality: Any) -> bool:
    """Reads Kepware's flag, OPC DA's byte, OPC UA's status code, or a word."""
    if type(quality) is dict:
        quality = quality.get("Code", quality.get("Symbol"))
    if type(quality) is str and quality.isdecimal() and len(quality) <= 10:
        quality = int(quality)
    if type(quality) is str:
        return not quality.lower().startswith(("bad", "uncertain", "stale", "err", "false", "invalid"))
    if type(quality) is not int:
        return quality is not False
    if key.lower().startswith("status"):
        return 0 <= quality < 0x4000_0000
    return quality == 1 or 192 <= quality <= 255
