"""Settings that are written as text and mean something more: durations, addresses and conditions."""

import re
from typing import Self

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_YEAR = 365.25 * 86_400
_LONGEST_MICROS = 2**58
"""Some 9,000 years. Sums of times and such spans still fit in 64 bits."""


class Duration(float):
    """Seconds, written as a number or as "90s", "5m", "2h" or "7d"."""

    @classmethod
    def parse(cls, written: object) -> Self:
        match = re.fullmatch(r"(\d+\.?\d*(?:e-?\d+)?) *([a-z]*)", str(written).strip())
        if not match or (match[2] or "s") not in _UNIT_SECONDS:
            raise ValueError(f'"{written}" is not a duration such as "500ms", "90s", "5m", "2h" or "7d"')
        return cls(float(match[1]) * _UNIT_SECONDS[match[2] or "s"])

    @property
    def micros(self) -> int:
        return round(min(self * 1_000_000, _LONGEST_MICROS))

    def __str__(self) -> str:
        """Rounded for people to read."""
        if self >= 2 * _YEAR:
            return f"{self / _YEAR:,.1f} years"
        for unit, least in (("d", 2), ("h", 2), ("min", 2), ("s", 0.9995)):
            if self >= least * _UNIT_SECONDS[unit]:
                return f"{self / _UNIT_SECONDS[unit]:.3g} {unit}"
        return f"{self * 1000:.3g} ms"


class Address:
    """Where a server listens."""

    def __init__(self, host: str, port: int) -> None:
        self.host = host
        self.port = port

    @classmethod
    def parse(cls, written: object) -> Self:
        host, _, port = str(written).rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65_535:
            raise ValueError(f'"{written}" is not an address such as "127.0.0.1:8750"')
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other)


class Condition:
    """A comparison of one channel with a number or a word, as in "amps > 2" or "state == RUN"."""

    def __init__(self, channel: str, operator: str, value: str) -> None:
        self.channel = channel
        self.operator = operator
        self.value = value

    @classmethod
    def parse(cls, written: object) -> Self:
        match = re.fullmatch(r"([^<>=!]+?) *(<=|>=|==|!=|<|>) *([^<>=!]+)", str(written).strip())
        ordered_word = match and match[2][0] in "<>" and not re.fullmatch(r"[-+.\deE]+", match[3])
        if not match or ordered_word:
            raise ValueError(f'"{written}" is not a condition such as "amps > 2" or "state == RUN"')
        return cls(match[1].strip("'\""), match[2], match[3].strip("'\""))

    def __str__(self) -> str:
        return f"{self.channel} {self.operator} {self.value}"

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other)
