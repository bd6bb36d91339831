"""What reads one file, or one sheet, into pieces: frames of times, row numbers and readings."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from offnominal_agent.config.schema import Monitor, matches
from offnominal_agent.core.samples import SECOND
from offnominal_agent.files.tables.cells import CellReader
from offnominal_agent.files.tables.merge import ROW, TIME
from offnominal_agent.files.tables.naming import Naming
from offnominal_agent.files.tables.source_watch import SourceWatch


class TableState:
    """What the files of a table share while they are read."""

    def __init__(self, monitor: Monitor, units: Mapping[str, str]) -> None:
        self.naming = Naming(monitor)
        self.cells = CellReader(monitor, units)
        self.sources: dict[str, dict[str, str]] = {}
        """The `Decoder.sources` of the captures so far."""
        self.watches: dict[object, SourceWatch] = {}

    def watch(self, column: str, layout: object, *, is_text: bool, has_one_value: bool) -> SourceWatch:
        """Files with another layout hold other channels, and so may well speak at the same time."""
        new = SourceWatch(column, is_text=is_text, has_one_value=has_one_value)
        return self.watches.setdefault((column, layout), new)


class FileReader(ABC):
    """The attributes that `pieces` sets describe its latest pass."""

    name: str
    timed = True
    columns: frozenset[str] | None = None
    """The same for the files of successive periods. None for a long table."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.order: str | None = monitor.date_order
        self.guessed: dict[str, Any] = {}
        self.notes: list[str] = []
        self.first_row = self.rows = self.lost = 0
        """`lost` counts the numbers that were read and then put aside."""
        self.why_lost = ""
        self.met_local_time = False

    @abstractmethod
    def unordered_dates(self) -> Iterator[pl.Series]:
        """The time cells, if their day, month and year could be in another order. The first come quickly."""

    @abstractmethod
    def pieces(self, state: TableState) -> Iterator[tuple[str, pl.DataFrame]]:
        """Each with its asset, or "" where the file names none."""

    def _placed(self, times: pl.Series | None, rows: pl.Series, before: int) -> pl.DataFrame:
        """Rows with no time are a period apart. `before` counts the asset's earlier ones."""
        if times is None:
            step = self.monitor.period.micros if self.monitor.period else SECOND
            times = (pl.int_range(len(rows), eager=True) + self.first_row + before) * step
        return pl.DataFrame({TIME: times, ROW: rows})

    def _is_watched(self, column: str) -> bool:
        """Whether to ask if it tells sources apart."""
        return not matches(column, self.monitor.ignore) and column not in self.monitor.context
