"""A table in which each tag has its own column of times, seen as a long table."""

import re
from collections.abc import Iterator, Mapping

import polars as pl

from offnominal_agent.core.field_names import TIME_NAMES, names_values
from offnominal_agent.files.tables.header import Header, kind_of
from offnominal_agent.files.tables.raw_table import HEAD_ROWS, LINE, RawTable


class Stacked(RawTable):
    """Its columns are the tag, the time, the value, and any more that each tag has, such as a quality."""

    def __init__(self, grid: RawTable, header: Header, size: int) -> None:
        self.name, self.unit, self.separator, self.encoding = (
            grid.name,
            grid.unit,
            grid.separator,
            grid.encoding,
        )
        self._grid, self._header, self._size = grid, header, size
        names = header.names
        self._tags = {at: _tag(names[at], names[at + 1]) for at in range(0, len(names) - size + 1, size)}
        self.names = [
            "tag",
            "time",
            "value",
            *(name.rpartition(" ")[2].rpartition(".")[2] for name in names[2:size]),
        ]
        rows = list(zip(*header.cells, strict=True))
        self.head = [[tag, *row[at : at + size]] for row in rows for at, tag in self._tags.items()][
            :HEAD_ROWS
        ]

    def blocks(self, start: int, width: int, numeric: Mapping[int, str] = {}) -> Iterator[pl.DataFrame]:
        for block in self._grid.blocks(self._header.start, len(self._header.names)):
            yield pl.concat(
                block.select(
                    LINE,
                    pl.lit(tag).alias("0"),
                    *(pl.col(str(first + at)).cast(pl.String).alias(str(at + 1)) for at in range(self._size)),
                ).filter(pl.col("1").is_not_null() | pl.col("2").is_not_null())
                for first, tag in self._tags.items()
            )


def group_size(header: Header) -> int | None:
    """How many columns each tag has, if the times come in columns that are named and spaced alike."""
    names = header.names
    times = [at for at, cells in enumerate(header.cells) if "time" in map(kind_of, cells[:5])]
    if len(times) < 2 or (size := times[1]) < 2 or times != list(range(0, times[-1] + 1, size)):
        return None
    if times[-1] + 1 == len(names) or any(map(any, header.cells[times[-1] + size :])):
        return None
    headings = {frozenset(_words(names[at]) - _words(names[at + 1])) for at in times if names[at + 1]}
    return size if len(headings) <= 1 else None


def _tag(above_time: str, above_value: str) -> str:
    """The heading of its values, or else that of its times."""
    says_nothing = not above_value or (names_values(above_value) and _words(above_time) - {*TIME_NAMES})
    return above_time if says_nothing else above_value


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name.casefold()))
