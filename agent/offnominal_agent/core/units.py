"""Units that are written beside numbers, and how many of one make another."""

import re
import unicodedata
from functools import lru_cache

_PREFIXES = {"p": -12, "n": -9, "μ": -6, "u": -6, "m": -3, "c": -2, "d": -1, "h": 2}
_PREFIXES |= {"k": 3, "K": 3, "M": 6, "G": 9, "T": 12}
_SCALES = {"": 1.0} | {prefix: 10.0**power for prefix, power in _PREFIXES.items()}
_SCALES |= {"Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
_BASES = "VArh|VAh|VAr|var|VA|Wh|Ah|Hz|Pa|bar|Nm|Sv|Ω|Ohm|ohm|bit|bps|W|V|A|J|N|F|H|S|B|b|g|m|s|l|L"
_PREFIXED = re.compile(rf"({'|'.join(_SCALES)})((?:{_BASES})(?:/.+)?)")
_OTHERS = {
    **dict.fromkeys(("sec", "secs", "second", "seconds"), (1.0, "s")),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), (60.0, "s")),
    **dict.fromkeys(("h", "hr", "hour", "hours"), (3600.0, "s")),
    **dict.fromkeys(("d", "day", "days"), (86_400.0, "s")),
    **dict.fromkeys(("week", "weeks"), (604_800.0, "s")),
    **dict.fromkeys(("°C", "C", "degC", "deg C", "oC", "Cel"), (1.0, "°C")),
    **dict.fromkeys(("°F", "degF", "deg F"), (1.0, "°F")),
    **dict.fromkeys(("rpm", "RPM", "1/min", "U/min"), (1.0, "rpm")),
    **dict.fromkeys(("%", "%H", "%RH"), (1.0, "%")),
    **{"t": (1e6, "g"), "psi": (1.0, "psi"), "°": (1.0, "°"), "ppm": (1.0, "ppm"), "dB": (1.0, "dB")},
    "1": (1.0, ""),
    **{"k": (1e3, ""), "K": (1e3, ""), "M": (1e6, ""), "Mil": (1e6, ""), "G": (1e9, ""), "Bil": (1e9, "")},
}
"""Each as so many of a base. The last are bare multiples, as dashboards write 1,200 as "1.2 K"."""


@lru_cache(maxsize=1024)
def _split(unit: str) -> tuple[float, str] | None:
    """So many of which base. None for a unit that is not known."""
    unit = unicodedata.normalize("NFKC", unit).replace("° ", "°")
    unit = re.sub(r"^[AD]C (?=\w?[VA]$)|(?<=[VA]) ?[AD]C$", "", unit)
    if not unit or unit in _OTHERS:
        return _OTHERS.get(unit, (1.0, ""))
    match = _PREFIXED.fullmatch(unit)
    return (_SCALES[match[1]], re.sub("^L", "l", match[2])) if match else None


def is_known(unit: str) -> bool:
    return _split(unit) is not None


def are_comparable(unit: str, other: str) -> bool:
    """Whether it can be told if they are the same."""
    return (is_known(unit) and is_known(other)) or unit.casefold() == other.casefold()


def is_multiple(unit: str) -> bool:
    """Whether a bare number beside it may well be in a smaller unit, as 950 beside "1.2 kW"."""
    split = _split(unit)
    return split is None or split[0] != 1


def factor(unit: str, wanted: str) -> float | None:
    """How many of `wanted` make one `unit`. None unless they differ only in size."""
    if unit == wanted:
        return 1.0
    own, other = _split(unit), _split(wanted)
    if own and other:
        return own[0] / other[0] if own[1] == other[1] else None
    return 1.0 if unit.casefold() == wanted.casefold() else None
