"""Columns of cells as readings. Plain numbers are cast, and `Notation` has the last word on all else."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

import polars as pl

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.numbers import (
    Notation,
    ambiguous,
    beside_bare_numbers,
    is_ambiguous,
    is_meant_as_number,
    marks_proved,
    meanings,
    quantity,
)
from offnominal_agent.core.readings import Unreadable
from offnominal_agent.core.samples import word_code
from offnominal_agent.core.words import word_reading
from offnominal_agent.errors import UserError

Place = Callable[[str], str]
"""Where in its file a text is."""
_CELLS_TRIED = 200
UNPROVED = "?"
"""The decimal mark of a file with semicolons that begins with whole numbers."""


@dataclass
class _Doubts:
    """The cells of one channel that hold digits and could not be read."""

    first: UserError
    count: int = 0
    is_meant: bool = False
    """Whether any is plainly meant as a number."""


@dataclass
class CellReader:
    """One for all the files of a table."""

    monitor: Monitor
    known_units: Mapping[str, str]
    words: dict[float, str] = field(default_factory=dict)
    _doubts: dict[str, _Doubts] = field(default_factory=dict)
    _with_unit: Counter[str] = field(default_factory=Counter)
    _places: dict[str, str] = field(default_factory=dict)
    """Of the notation's `multiples`."""

    def __post_init__(self) -> None:
        self.notation = Notation(self.monitor, self.known_units)

    def read(
        self, cells: pl.Series, channel: str | pl.Series, decimal: str | None, place: Place
    ) -> pl.Series:
        """Floats, with null for an empty cell and NaN for text. In a long table each cell has its channel."""
        if cells.dtype != pl.String:
            return cells.cast(pl.Int64) * math.nan if cells.dtype == pl.Datetime else cells.cast(pl.Float64)
        if decimal == UNPROVED:
            decimal = _late_mark(cells, place)
        numbers = _cast(cells, decimal)
        if numbers.null_count() == cells.null_count():
            return numbers
        odd = (numbers.is_null() & cells.is_not_null()).arg_true()
        texts = cells if len(odd) == len(cells) else cells.gather(odd)
        if decimal != "," and texts.str.contains(r"\.\d{3},\d").any():
            return self.read(cells, channel, ",", place)
        if isinstance(channel, str):
            read = self._texts(texts, channel, decimal, place)
            return read if texts is cells else numbers.scatter(odd, read)
        rows = pl.DataFrame({"row": odd, "channel": channel.gather(odd)})
        for (name,), own in rows.drop_nulls().group_by("channel", maintain_order=True):
            numbers.scatter(own["row"], self._texts(cells.gather(own["row"]), name, decimal, place))
        return numbers

    def doubt(self, channel: str, text: str, where: str, error: Unreadable, count: int = 1) -> None:
        way_out = f' If "{channel}" holds no readings, add it to ignore.' * (error.setting != "good_quality")
        told = UserError(f'{where}, "{channel}": {error}{way_out}', error.setting)
        doubts = self._doubts.setdefault(channel, _Doubts(told))
        doubts.count += count
        doubts.is_meant |= is_meant_as_number(text, error)

    def check(self, numbers: Counter[str]) -> None:
        """Given how many numbers each channel has. Remarks and serial numbers may hold digits too."""
        for channel, doubts in self._doubts.items():
            if doubts.is_meant or numbers[channel] > doubts.count:
                raise doubts.first
        for channel, where in self._places.items():
            if numbers[channel] > self._with_unit[channel]:
                raise self.among_bare_numbers(channel, where)

    def among_bare_numbers(self, channel: str, where: str) -> UserError:
        return UserError(
            f"{where}: {beside_bare_numbers(channel, self.notation.multiples[channel])}", "units"
        )

    def _texts(self, texts: pl.Series, channel: str, decimal: str | None, place: Place) -> pl.Series:
        def read(text: str, count: int = 1) -> float | None:
            if not text.strip():
                return None
            if channel in self.monitor.context and not meanings(text):
                return self._word(text, channel)
            self._with_unit[channel] += count if quantity(text)[1] else 0
            try:
                return self.notation.read(channel, text, decimal)
            except Unreadable as error:
                self.doubt(channel, text, "" if channel in self._doubts else place(text), error, count)
                return math.nan

        numbers = self._with_units(texts, channel, decimal)
        rest = texts.filter(numbers.is_null())
        runs = rest.rle().struct.unnest().group_by("value", maintain_order=True).sum()
        known = pl.Series(list(map(read, runs["value"], runs["len"])), dtype=pl.Float64)
        if channel not in self._places and (text := self.notation.multiples.get(channel)):
            self._places[channel] = place(text)
        if known.is_nan().fill_null(False).all():
            return numbers.fill_null(math.nan)
        return numbers.fill_null(texts.replace_strict(runs["value"], known, default=None))

    def _with_units(self, texts: pl.Series, channel: str, decimal: str | None) -> pl.Series:
        """A plain number and a unit, with one look at each common unit. Null for any other text."""
        numbers = pl.repeat(None, len(texts), dtype=pl.Float64, eager=True)
        if channel in self.monitor.context or str in map(type, self.monitor.missing):
            return numbers
        sample = texts.gather_every(len(texts) // _CELLS_TRIED + 1)
        examples = {text.lstrip("+-.,0123456789"): text for text in sample}
        for ending, example in islice(examples.items(), 10):
            found, unit = quantity(f"1{ending}")
            if unit and found.get(".") == 1 and example != ending:
                bare = _cast(texts.str.strip_suffix(ending), decimal)
                with suppress(Unreadable):
                    numbers = numbers.fill_null(bare * self.notation.scale(channel, unit, example))
                    self._with_unit[channel] += bare.count()
        return numbers

    def _word(self, text: str, channel: str) -> float:
        if (value := word_reading(text, channel, self.monitor)) == word_code(text):
            self.words.setdefault(value, text.strip())
        return value


def _late_mark(cells: pl.Series, place: Place) -> str:
    marked = cells.filter(cells.str.contains("[.,]")).head(_CELLS_TRIED)
    if len(marks := marks_proved(marked)) == 1:
        return marks.pop()
    for text in (text for text in marked if "." in text and is_ambiguous(text)):
        raise UserError(f"{place(text)}: {ambiguous(text)}", "decimal")
    return ","


def _cast(cells: pl.Series, decimal: str | None) -> pl.Series:
    """Null for all but plain numbers. Beside decimal commas, a point is for `Notation` to judge."""
    if decimal == ",":
        cells = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)
