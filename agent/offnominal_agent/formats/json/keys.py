"""What the keys of a JSON object say about it: which holds the time, and which convention it follows."""

import re
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from offnominal_agent.formats.common.json_parse import Node

Convention = Literal["record", "value", "item", "telegraf", "opcua", "table"]
"""A "value" is one reading with its time or quality, and an "item" also carries its tag's name."""

_TIMES = ("sourcetimestamp", "timestamp", "time", "datetime", "ts", "timestamp_ms", "servertimestamp")
_NAMES = ("tag", "tagname", "name", "id")
_VALUES = ("value", "v", "val")
_QUALITIES = ("q", "quality", "status", "statuscode")
REMARKS = ("unit", "units", "type", "uatype", "datatype", "sourcepicoseconds", "serverpicoseconds")
_ABOUT_A_VALUE = frozenset(_TIMES + _NAMES + _VALUES + _QUALITIES + REMARKS)
_ADVANTECH_INPUT = re.compile(r"(ai|di|do|ao)\d+")
_ADVANTECH_HEADER = {"s", "t", "q", "c"}
EARLIEST = 10**9
"""`t` is also a temperature, and an inner `time` a duration. From this count on, in 2001, each is a time."""
TIME_TEXT = r"^\d{4}-\d\d-\d\d|^\d{10}"


class Keys(NamedTuple):
    convention: Convention
    time: str | None
    time_in_doubt: bool
    """Whether `time` is a `t` that only its value can tell from a channel."""
    skipped: frozenset[str]
    """Keys that are not channels."""
    name: str | None
    value: str | None
    quality: str | None
    others: tuple[str, ...]
    """The keys of an item that say nothing about its value."""

    def time_key(self, node: Node, *, doubt: bool = False) -> str | None:
        if self.time and (doubt or self.time_in_doubt) and not looks_like_time(node[self.time]):
            return None
        return self.time


def keys_of(node: Node, time_field: str | None) -> Keys:
    keys = tuple(node)
    is_small = len(keys) <= 256 and len("".join(keys)) <= 4096
    return _remembered(keys, time_field) if is_small else _study(keys, time_field)


def _study(keys: tuple[str, ...], time_field: str | None) -> Keys:
    # A capital V is volts.
    spelled = {key.lower(): key for key in keys if key not in ("V", time_field)}

    def first(candidates: tuple[str, ...]) -> str | None:
        return next((spelled[key] for key in candidates if key in spelled), None)

    name, value, quality = first(_NAMES), first(_VALUES), first(_QUALITIES)
    is_advantech = "t" in keys and any(map(_ADVANTECH_INPUT.fullmatch, keys))
    time = time_field
    skipped: set[str] = set()
    if time_field not in keys:
        time = first(_TIMES) or ("t" if "t" in keys else None)
        skipped = {key for key in keys if key.lower() in _TIMES and key != time}
    if is_advantech:
        skipped |= _ADVANTECH_HEADER - {time}
    is_kepware = value == "v" and (name == "id" or quality == "q")
    in_doubt = time == "t" and not (time_field == "t" or is_advantech or is_kepware)
    others = tuple(key for key in keys if (key.lower() not in _ABOUT_A_VALUE or key == "V") and key != time)
    convention = _convention(keys, name, value, others)
    return Keys(convention, time, in_doubt, frozenset(skipped), name, value, quality, others)


_remembered = lru_cache(maxsize=1024)(_study)


def _convention(
    keys: tuple[str, ...], name: str | None, value: str | None, others: tuple[str, ...]
) -> Convention:
    if "fields" in keys and ("name" in keys or "tags" in keys):
        return "telegraf"
    if "Payload" in keys or "MessageType" in keys:
        return "opcua"
    if "columns" in keys and ("data" in keys or "values" in keys or "rows" in keys):
        return "table"
    if value and name:
        return "item"
    return "value" if value and not others else "record"


def looks_like_time(value: Any) -> bool:
    if type(value) is list:
        value = value[0] if value else None
    if type(value) is str:
        return re.search(TIME_TEXT, value) is not None
    return type(value) in (int, float) and value >= EARLIEST


def is_good(key: str, quality: Any) -> bool:
    """Reads Kepware's flag, OPC DA's byte, OPC UA's status code, or a word."""
    if type(quality) is dict:
        quality = quality.get("Code", quality.get("Symbol"))
    if type(quality) is str and quality.isdecimal() and len(quality) <= 10:
        quality = int(quality)
    if type(quality) is str:
        return not quality.lower().startswith(("bad", "uncertain", "stale", "err", "false", "invalid"))
    if type(quality) not in (int, float):
        return quality is not False
    if key.lower().startswith("status"):
        # Either of the two top bits makes it uncertain or bad.
        return bool(0 <= quality < 0x4000_0000)
    return bool(quality == 1 or 192 <= quality <= 255)
