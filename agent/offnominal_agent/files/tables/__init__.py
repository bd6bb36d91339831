"""History files, read into samples. docs/inputs.md gives the rules.

A `RawTable` gives a file's cells, `ColumnRoles` says what they are for, and a `FileReader` makes pieces.
A survey reads all the pieces once, so that `merged` can then stream them in time order.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.samples import Flag, Samples
from offnominal_agent.errors import UserError
from offnominal_agent.files.paths import find_files
from offnominal_agent.files.tables.formats import open_grids
from offnominal_agent.files.tables.merge import ROW, TIME, merged
from offnominal_agent.files.tables.source import FileReader, find_date_order
from offnominal_agent.files.tables.survey import KEPT_BYTES, Survey
from offnominal_agent.files.tables.time_column import check_timezone


@dataclass(frozen=True)
class Chunk:
    samples: Samples
    rows: NDArray[np.int64]
    """Each sample's position among the input's data rows, counted across files in order."""


class Table:
    """A file, folder or glob of history. Any fault in it is raised here, as a UserError."""

    def __init__(self, path: Path, monitor: Monitor) -> None:
        check_timezone(monitor.timezone)
        self.notes: list[str] = []
        """What was skipped or assumed."""
        self.files = find_files(path, self.notes)
        room = KEPT_BYTES // len(self.files)
        grids = [grid for file in self.files for grid in open_grids(file, self.notes, room)]
        sources = [FileReader(grid, monitor) for grid in grids if any(map(any, grid.head))]
        self._settle_date_order(sources, monitor)
        self._survey = Survey(sources, monitor)
        if all(map(_has_only_a_value, sources)) and self._survey.overlap():
            self._name_channels_after_files(sources)
            self._survey = Survey(sources, monitor)

        sources = [source for source in sources if source.rows]
        if not sources:
            raise UserError(
                f"{path} holds no rows of data. Export a period that has some, "
                "with commas, semicolons or tabs between the fields."
            )
        filled = {source.grid for source in sources}
        self.notes += [f"{grid.name}: holds no rows of data" for grid in grids if grid not in filled]
        self.timed = _are_timed(sources)
        """False where there is no time column. Times are then the row number times the monitor's period."""
        self.has_local_times = any(source.clock and source.clock.met_local_time for source in sources)
        self.channels = self._survey.channels(path, self.notes)
        self.columns = tuple(self._survey.naming.channels)
        """The channels, and those that would be channels if they held any numbers."""
        self.rows = self._survey.samples
        """The number of samples. For a long table it is an estimate."""
        self._note(sources, monitor)

    def chunks(self) -> Iterator[Chunk]:
        """Every sample, stably sorted by time."""
        flag = 0 if self.timed else Flag.UNTIMED
        words = dict(self._survey.naming.words)
        for frame in merged(self._survey.streams(), self.channels):
            values = frame.drop(TIME, ROW).to_numpy(order="c", writable=True)
            samples = Samples.of(self.channels, frame[TIME].to_numpy(writable=True), values, flag)
            yield Chunk(replace(samples, words=words), frame[ROW].to_numpy(writable=True))

    def _settle_date_order(self, sources: list[FileReader], monitor: Monitor) -> None:
        if monitor.date_order is None and (order := find_date_order(sources, monitor.timezone)):
            first = "day" if order == "dmy" else "month"
            self.notes.append(f"read dates with the {first} first; date_order overrides this")
            for source in sources:
                source.order = order

    def _name_channels_after_files(self, sources: list[FileReader]) -> None:
        self.notes.append('the files each hold one "value" for the same period, so channels take their names')
        for source in sources:
            stem = re.sub(r"(?i)\.\w+(\.gz)?$", "", Path(source.grid.name).name)
            source.layout.names[source.layout.values[0]] = stem

    def _note(self, sources: list[FileReader], monitor: Monitor) -> None:
        """A note that holds for many files is given once."""
        files: dict[str, list[str]] = {}
        for source in sources:
            for note in source.notes:
                files.setdefault(note, []).append(source.grid.name)
        for note, (first, *more) in files.items():
            self.notes.append(f"{first} and {len(more)} more: {note}" if more else f"{first}: {note}")
        if not self.timed:
            self.notes.append(f"no time column, so rows are taken to be {monitor.period or '1 s'} apart")
        if overlap := self._survey.overlap():
            both = " and ".join(source.grid.name for source in overlap)
            self.notes.append(f"{both} cover the same period; the rows of both are kept")


def _has_only_a_value(source: FileReader) -> bool:
    layout = source.layout
    return layout.tag is None and [layout.names[at].casefold() for at in layout.values] == ["value"]


def _are_timed(sources: list[FileReader]) -> bool:
    untimed = [source for source in sources if source.layout.time is None]
    if untimed and len(untimed) < len(sources):
        raise UserError(
            f"{untimed[0].grid.name} has no time column, unlike the other files. "
            "Leave it out with a pattern such as logs/2025*.csv, or set time_field."
        )
    return not untimed
