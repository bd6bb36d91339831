"""Cells as readings, in the ways that people and spreadsheets write numbers."""

import math
import re
import unicodedata
from collections.abc import Iterable

import polars as pl

from offnominal_agent.core.readings import reading

_GAP = r"[ '’]"
_POINT = re.compile(
    rf"[-+]?(\d*|[1-9]\d{{0,2}}((,|{_GAP})\d{{2,3}})*(,|{_GAP})\d{{3}})(\.\d*)?([eE][-+]?\d+)?"
)
_COMMA = re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}((\.|{_GAP})\d{{3}})+)(,\d*)?([eE][-+]?\d+)?")
_WITH_UNIT = re.compile(r"[-+−]?\d[\d.,]*(\s*[%°℃].{0,8}|\s+[^\W\d].{0,8})")


class AmbiguousNumber(Exception):
    """A cell such as 1,234, where nothing says whether the mark is decimal."""

    def __init__(self, text: str) -> None:
        super().__init__(
            f'"{text}" may have a decimal mark or a thousands separator. '
            'Set decimal = "." or decimal = "," for this monitor.'
        )
        self.text = text


def meanings(text: str) -> dict[str, float]:
    """The number that a cell spells under each decimal mark. Empty if it is no number."""
    text = unicodedata.normalize("NFKC", text).strip().replace("−", "-").replace("–", "-")
    if text.endswith("-") or (text.startswith("(") and text.endswith(")")):
        text = "-" + text.strip("()").removesuffix("-")
    found = {}
    for mark, spelling, grouping in ((".", _POINT, ", '’"), (",", _COMMA, ". '’")):
        if len(text) < 400 and spelling.fullmatch(text):
            number = reading("".join(char for char in text if char not in grouping).replace(",", "."))
            if not math.isnan(number):
                found[mark] = number
    return found


def marks_proved(cells: Iterable[str]) -> set[str]:
    """The decimal marks of those cells that can be read in one way only."""
    return {mark for found in map(meanings, set(cells)) if len(found) == 1 for mark in found}


def is_ambiguous(text: str) -> bool:
    return len(set(meanings(text).values())) > 1


def common_unit(cells: Iterable[str]) -> str:
    """The unit that follows every number of a column, as in "21.5 °C"."""
    matches = [_WITH_UNIT.fullmatch(cell) for cell in cells if cell[:1].isdigit() or cell[1:2].isdigit()]
    units = {match[1] if match else "" for match in matches}
    return units.pop() if len(units) == 1 else ""


def to_readings(
    cells: pl.Series, decimal: str | None, *, point_is_decimal: bool, words: dict[float, str] | None = None
) -> pl.Series:
    """Floats, with null for an empty cell and NaN for text. Given `words`, text is coded and listed there."""
    if cells.dtype == pl.Datetime:
        return cells.cast(pl.Int64) * math.nan
    if cells.dtype != pl.String:
        return cells.cast(pl.Float64)
    plain = cells
    if decimal == ",":
        plain = cells.str.replace(",", ".", literal=True)
        if not point_is_decimal:
            plain = plain.set(cells.str.contains(".", literal=True).fill_null(False), None)
    numbers = plain.cast(pl.Float64, strict=False)
    odd = (numbers.is_null() & cells.is_not_null()).arg_true()
    if odd.is_empty():
        return numbers
    texts = cells.gather(odd)
    # A second column of times would otherwise go through Python cell by cell.
    distinct = (texts if words is not None else texts.filter(~texts.str.contains(":"))).unique(
        maintain_order=True
    )
    known = pl.Series([_reading(text, decimal, words) for text in distinct], dtype=pl.Float64)
    return numbers.scatter(
        odd, texts.replace_strict(distinct, known, default=math.nan, return_dtype=pl.Float64)
    )


def _reading(text: str, decimal: str | None, words: dict[float, str] | None) -> float | None:
    if not text.strip():
        return None
    if found := meanings(text):
        if decimal is None and "," in text and is_ambiguous(text):
            raise AmbiguousNumber(text)
        return found.get(decimal or ".", next(iter(found.values())))
    value = reading(text, words=words is not None)
    if words is not None and not math.isnan(value) and math.isnan(reading(text)):
        words.setdefault(value, text.strip())
    return value
