"""What the name of a column or field says about its part in a row. Payloads and files share these."""

import re
from functools import lru_cache

TIME_NAMES = ("time", "timestamp", "datetime", "ts", "date")
_TIME_HINT = re.compile(
    r"time|date|epoch|unix|zeit|datum|fecha|^t$|^tst?$|^ts(ms|us|ns|utc)|stamp|utc$"
    r"|^dt$|^origin$|(created|recorded|received|measured|sampled|updated|stored|logged)(at|on)?(ms|us|ns)?$|last(changed|seen)"
)
_TAG = re.compile(
    r"field|(tag|series|channel|sensor|variable|var|metric|signal|point|item|parameter|measurement|datapoint)"
    r"(name|id|path)?|name|key|topic|entity(id)?|nodeid|(property)?alias"
)
_VALUE = re.compile(
    r"(tag|var|data|numeric|float|double|int|integer|bool|boolean|.*trend)?(value|val)|reading|v|wert|messwert|valeur|valor"
)
_ASSET = re.compile(
    r"(asset|device|machine|equipment|logger|host|measurement|turbine|inverter|maschine|anlage)(name|id)?"
)
_UNIT = re.compile(r"(eng|engineering)?units?(ofmeasure(ment)?)?|uom|eu|einheit")


@lru_cache(maxsize=1 << 14)
def key_of(name: str) -> str:
    """A name without its case, punctuation and bracketed unit."""
    return re.sub(r"[\[(].*[\])]|[\W_]", "", name.casefold())


def is_named(name: str, setting: str | None) -> bool:
    """Whether a setting such as `tag_field` names it."""
    return setting is not None and name.casefold() == setting.casefold()


def hints_at_time(name: str) -> bool:
    """Only the values can then tell a time from a machine's running hours."""
    return bool(_TIME_HINT.search(key_of(name)) or re.search(r"([\W_](ts|TS)|[a-z]Ts)$", name))


def names_tags(name: str) -> bool:
    return _TAG.fullmatch(key_of(name)) is not None


def names_values(name: str) -> bool:
    return _VALUE.fullmatch(key_of(name)) is not None


def names_assets(name: str) -> bool:
    return _ASSET.fullmatch(key_of(name)) is not None


def names_units(name: str) -> bool:
    return _UNIT.fullmatch(key_of(name)) is not None
