"""Numbers as people, spreadsheets and dashboards write them. Payloads and files share these rules."""

import glob
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping

import numpy as np

from offnominal_agent.config.schema import Monitor, matches
from offnominal_agent.core import units
from offnominal_agent.core.readings import Unreadable, reading
from offnominal_agent.core.samples import MISSING
from offnominal_detectors.contract import Array, Floats

LARGEST = 1e30
"""Controllers send the largest float32, or the like, for a failed input."""
_ADVANTECH_SENTINEL = 9999.9999
_GAP = r"[ '’]"
_EXPONENT = r"([eE][-+]?\d+)?"
_POINT = re.compile(
    rf"[-+]?(\d*(\.\d*)?{_EXPONENT}|[1-9]\d{{0,2}}((,|{_GAP})\d{{2,3}})*(,|{_GAP})\d{{3}}(\.\d*)?)"
)
_COMMA = re.compile(rf"[-+]?(\d*(,\d*)?{_EXPONENT}|[1-9]\d{{0,2}}((\.|{_GAP})\d{{3}})+(,\d*)?)")
_WITH_UNIT = re.compile(
    r"([-+(]? ?[.,]?\d(?:[\d.,'’]| \d)*(?:[eE][-+]?\d+)?[-)]?) ?((?:[%°]|[^\W\d_])[\w%°/ ·^-]{0,11})"
)
_WITH_CURRENCY = re.compile(r"([-+]?)(?:([$€£¥]) ?(.+)|(.+?) ?([$€£¥]))")
_MEANT_AS_NUMBER = re.compile(r"(?![\d.]+\.\d+\.\d+$)[^\w#]{0,3}\d[\d.,]*(\W{0,3}| [^\W\d]\S{0,8})")
_AS_TEXT = re.compile(r'^(?:=["′]+([^"′]*)["′]+|\'(.*))$')
"""How exports keep a spreadsheet from changing a cell."""
_NO_NUMBER = re.compile(r"#DIV/0!|-?1[.,]#(INF|IND|QNAN|SNAN)0*|Err:5\d\d")
"""What spreadsheets and the C library print for a sum that failed."""


def meanings(text: str) -> dict[str, float]:
    """The number that a text spells under each decimal mark. Empty if it is no bare number."""
    text = text.strip() if text.isascii() else _plain(text)
    if text.endswith("-") or (text.startswith("(") and text.endswith(")")):
        text = "-" + text.strip("()").removesuffix("-")
    if re.fullmatch(r"(0[xX]|16#)[0-9a-fA-F]{1,13}", text):
        return dict.fromkeys(".,", float(int(re.sub("^16#", "", text), 16)))
    text = re.sub(r"^([-+]) ", r"\1", re.sub(r"(?<=\d)[dD](?=[-+]\d\d$)", "e", _AS_TEXT.sub(r"\1\2", text)))
    found = {}
    for mark, spelling, grouping in ((".", _POINT, ", '’"), (",", _COMMA, ". '’")):
        if len(text) < 400 and spelling.fullmatch(text):
            number = reading("".join(char for char in text if char not in grouping).replace(",", "."))
            if not math.isnan(number):
                found[mark] = number
    return found


def quantity(text: str) -> tuple[dict[str, float], str]:
    """The `meanings` of the number in a text such as "21.5 °C", and its unit."""
    if (found := meanings(text)) or len(text) > 60:
        return found, ""
    plain = _plain(text).removeprefix("T#")
    if money := _WITH_CURRENCY.fullmatch(plain):
        return meanings(money[1] + (money[3] or money[4])), money[2] or money[5]
    match = _WITH_UNIT.fullmatch(plain)
    # With no space, "3rd" and "12AB" are more likely names.
    if match and (units.is_known(match[2]) or plain[match.end(1)] in " %°"):
        return meanings(match[1]), match[2]
    return {}, ""


def marks_proved(texts: Iterable[str]) -> set[str]:
    """The decimal marks of those texts that can be read in one way only."""
    return {mark for found, _ in map(quantity, set(texts)) if len(found) == 1 for mark in found}


def is_ambiguous(text: str) -> bool:
    return len(set(quantity(text)[0].values())) > 1


def is_meant_as_number(text: str, error: Unreadable) -> bool:
    """Of a text that could not be read. True of "<0.01" and "12.5*", and not of a part's serial number."""
    return error.setting != "missing" or _MEANT_AS_NUMBER.fullmatch(text.strip()) is not None


def ambiguous(text: str) -> Unreadable:
    return Unreadable(
        f'"{text}" may have a decimal mark or a thousands separator. '
        'Set decimal = "." or decimal = "," for this monitor.',
        "decimal",
    )


def beside_bare_numbers(channel: str, text: str) -> Unreadable:
    return Unreadable(
        f'"{text}" has a unit, and other readings of "{channel}" have none. Say what they are in, '
        f'as in units = {{ "{channel}" = "W" }}. For plain counts, the unit is "1".',
        "units",
    )


def sentinels(monitor: Monitor) -> list[float]:
    """The numbers that mean no value. One such as -999.9 is slightly different once stored in 32 bits."""
    numbers = (reading(str(each)) for each in monitor.missing)
    listed = [number for number in numbers if abs(number) <= LARGEST]
    return list({_ADVANTECH_SENTINEL, *listed, *(float(np.float32(each)) for each in listed)})


def is_no_reading(values: Floats, sentinels: Iterable[float]) -> Array:
    """Where a number is a sentinel, or absurdly large."""
    found: Array = np.abs(values) > LARGEST
    for sentinel in sentinels:
        found |= values == sentinel
    return found


class Notation:
    """Reads the texts of a monitor's channels, and remembers each channel's unit and decimal mark.

    A channel's unit is its model's, or else the one in `units`, or else the first that it is seen with.
    Every reading is given in that unit, so "2.5 kW" is 2500 in a channel that began with "700 W".
    """

    def __init__(self, monitor: Monitor, known: Mapping[str, str] | None = None) -> None:
        self.units = dict(known or {})
        """A model has "" for a channel whose history held bare numbers."""
        self.commas: set[str] = set()
        """The channels that have shown a number such as "1.402,5". In them, "1.402" is over a thousand."""
        self.multiples: dict[str, str] = {}
        """By channel, a text with a unit such as kW, which a bare number beside it may not be in."""
        self._undeclared: set[str] = set()
        self._monitor = monitor
        self._no_value = tuple(each for each in monitor.missing if isinstance(each, str))

    def read(self, channel: str, text: str, decimal: str | None = None) -> float:
        """A reading, or MISSING for text with no digits. Raises Unreadable for any other text.

        `decimal` is the mark of the file that the text is in. Without one, a lone point is decimal.
        """
        if not re.search(r"\d", text):
            return reading(text)
        if matches(text.strip(), self._no_value) or _NO_NUMBER.fullmatch(text.strip()):
            return MISSING
        found, unit = quantity(text)
        if not found:
            if re.fullmatch(rf"\s*[-+]?[\d.]+{_EXPONENT}\s*", text) and text.count(".") < 2:
                return MISSING
            pattern = re.sub(r'[\d.,]*\d|["\\]', "*", glob.escape(text.strip()[:60]))
            raise Unreadable(
                f'"{text[:60]}" holds digits, but is not a number. If it means that there is no value, list '
                f'it in missing, where * stands for any text: missing = ["{pattern}"].',
                "missing",
            )
        if list(found) == [","] and "." in text:
            self.commas.add(channel)
        if len(set(found.values())) == 1:
            number = next(iter(found.values()))
        elif mark := "," if channel in self.commas else decimal or self._mark_for(text):
            number = found[mark]
        else:
            raise ambiguous(text)
        return number * self.scale(channel, unit, text) if unit else number

    def scale(self, channel: str, unit: str, text: str = "") -> float:
        """What brings a reading in this unit to the channel's. Raises Unreadable where nothing does.

        `text` is given where the unit is part of it. A unit that stands apart, in a field or a row of its
        own, is spelled more freely, so only two known units can then be at odds.
        """
        declared = self._monitor.unit_of(channel)
        # What people are shown, such as "degrees", may be no spelling of what the source writes.
        if declared and not self.units.get(channel) and units.are_comparable(unit, declared):
            self.units[channel] = declared
        elif text and not (declared or self.units.get(channel)):
            self._undeclared.add(channel)
        if text and channel in self._undeclared and units.is_multiple(unit):
            self.multiples.setdefault(channel, text)
        wanted = self.units.setdefault(channel, unit)
        if not wanted:
            if text and units.is_multiple(unit):
                raise beside_bare_numbers(channel, text)
            return 1.0
        scale = units.factor(unit, wanted)
        if scale is None and (text or units.are_comparable(unit, wanted)):
            raise Unreadable(
                f'"{text or unit}" is not in "{wanted}", the unit of "{channel}". Give the channel one unit, '
                "or units that differ only by a prefix such as k or m.",
                "units",
            )
        return scale or 1.0

    def _mark_for(self, text: str) -> str | None:
        return self._monitor.decimal if "," in text else "."


def _plain(text: str) -> str:
    # NFKC would also make "m3" of "m³", and "102" of "10²".
    text = re.sub("[^²³]+", lambda part: unicodedata.normalize("NFKC", part[0]), text)
    return text.strip().replace("−", "-").replace("–", "-")
