"""History files, read into samples. docs/inputs.md gives the rules.

A `RawTable` gives a file's cells, `ColumnRoles` says what they are for, and a `GridReader` makes pieces.
A capture of payloads goes to a `CaptureReader` instead. A survey reads all the pieces once, so that `merged`
can then stream them in time order.
"""

import re
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.samples import Flag, Samples
from offnominal_agent.errors import UserError
from offnominal_agent.files.paths import find_files
from offnominal_agent.files.tables.capture import CaptureReader
from offnominal_agent.files.tables.date_order import find_order
from offnominal_agent.files.tables.formats import open_grids, open_payloads
from offnominal_agent.files.tables.grid_reader import GridReader
from offnominal_agent.files.tables.merge import ROW, TIME, merged
from offnominal_agent.files.tables.reader import FileReader
from offnominal_agent.files.tables.source_watch import SeveralSources
from offnominal_agent.files.tables.survey import Survey
from offnominal_agent.files.tables.time_column import check_timezone
from offnominal_agent.formats.common.fields import Features
from offnominal_agent.text import listed

_FIRST = {"dmy": "day", "mdy": "month", "ymd": "year"}


@dataclass(frozen=True)
class Chunk:
    samples: Samples
    rows: NDArray[np.int64]
    """Each sample's position among the input's data rows, counted across files in order."""


class Table:
    """A file, folder or glob of history. Any fault in it is raised here, as a UserError.

    Readings are given in `units`, by channel. With `features`, each payload is a burst, as for `Decoder`.
    """

    def __init__(
        self,
        path: Path,
        monitor: Monitor,
        units: Mapping[str, str] | None = None,
        features: Features | None = None,
    ) -> None:
        check_timezone(monitor.timezone)
        self._path, self._features = path, features
        try:
            self._survey = self._read(monitor, units or {})
        except SeveralSources as found:
            if found.setting != "tag_field":
                raise
            self._survey = self._read(structs.replace(monitor, tag_field=found.suggestion), units or {})
            self._notes.append(f'read "{found.suggestion}" as the tag of each row; tag_field overrides this')
        readers = [reader for reader in self._survey.readers if reader.rows]
        if not readers:
            raise UserError(
                f"{path} holds no rows of data. Export a period that has some, or check separator."
            )
        self.timed = _are_timed(readers)
        """False where there is no time column. Times are then the row number times the monitor's period."""
        self.has_local_times = any(reader.met_local_time for reader in readers)
        self.guessed = _agreed([reader.guessed for reader in readers])
        """The settings that say what was worked out about the layout, where all the files agree."""
        self.columns = tuple(self._survey.state.naming.channels)
        """The channels, and those that would be channels if they held any numbers."""
        self.units = self._survey.state.cells.notation.units
        self.sources = self._survey.state.sources
        self.assets = tuple(filter(None, self._survey.tallies))
        """Those that `asset_field` names, or the topics of a broker's log."""
        self._assets = list(self._survey.tallies) or [""]
        self._note(monitor)
        if len(self._assets) == 1:
            self._survey.channels(path, self._asset)

    def of(self, asset: str) -> "Table":
        """One of `assets` by itself."""
        view = copy(self)
        view._assets = [asset]
        vars(view).pop("channels", None)
        return view

    @cached_property
    def channels(self) -> tuple[str, ...]:
        return self._survey.channels(self._path, self._asset)

    @property
    def rows(self) -> int:
        """The number of samples. For a long table it is an estimate."""
        return self._survey.tallies[self._asset].samples

    @property
    def notes(self) -> list[str]:
        """What was skipped or assumed."""
        return self._notes + self._survey.notes(self._asset)

    @property
    def overlap(self) -> tuple[str, str] | None:
        """Two files with the same columns and period."""
        return self._survey.tallies[self._asset].overlap()

    def check_loss(self) -> None:
        """Raises where most of the readings are put aside, which a fit must not pass over."""
        self._survey.check_loss(self._path)

    def chunks(self) -> Iterator[Chunk]:
        """Every sample, stably sorted by time."""
        flag = 0 if self.timed else Flag.UNTIMED
        words = dict(self._survey.state.cells.words)
        for frame in merged(self._survey.streams(self._asset), self.channels):
            values = frame.drop(TIME, ROW).to_numpy(order="c", writable=True)
            samples = Samples.of(self.channels, frame[TIME].to_numpy(writable=True), values, flag)
            yield Chunk(replace(samples, words=words), frame[ROW].to_numpy(writable=True))

    def payloads(self) -> Iterator[bytes]:
        """Of the files that are captures, as they were sent."""
        for reader in self._survey.readers:
            yield from reader.payloads() if isinstance(reader, CaptureReader) else ()

    @property
    def _asset(self) -> str:
        if len(self._assets) > 1:
            names = listed([asset or "rows that name none" for asset in self._assets])
            raise UserError(f"{self._path} holds several assets: {names}. Name one, as in MONITOR.ASSET.")
        return self._assets[0]

    def _read(self, monitor: Monitor, units: Mapping[str, str]) -> Survey:
        self._notes: list[str] = []
        self.files = find_files(self._path, self._notes)
        readers = [reader for file in self.files for reader in self._readers(file, monitor)]
        dates = [reader.unordered_dates() for reader in readers] if monitor.date_order is None else []
        order, is_proved = find_order(dates, monitor.timezone)
        for reader in readers:
            reader.order = order or monitor.date_order
        if order and is_proved:
            for reader in readers:
                reader.guessed["date_order"] = order
            self._notes.append(f"read dates with the {_FIRST[order]} first; date_order overrides this")
        survey = Survey(readers, monitor, units)
        grids = [reader for reader in readers if isinstance(reader, GridReader) and reader.has_only_a_value]
        if len(grids) == len(readers) and survey.tallies.get("") and survey.tallies[""].overlap():
            self._notes.append(
                'the files each hold one "value" for the same period, so channels take their names'
            )
            for reader in grids:
                stem = re.sub(r"(?i)\.\w+(\.gz)?$", "", Path(reader.name).name)
                reader.layout.names[reader.layout.values[0]], reader.columns = stem, frozenset([stem])
            return Survey(readers, monitor, units)
        return survey

    def _readers(self, file: Path, monitor: Monitor) -> list[FileReader]:
        if lines := open_payloads(file, monitor):
            return [CaptureReader(lines, monitor, self._features)]
        if self._features:
            raise UserError(
                f"{file} holds no bursts. A waveform's history has one JSON payload on each line, such as "
                '{"sampleRate": 6400, "x": [0.02, 0.31, ...]}. A recording must first be cut into those.'
            )
        grids = [grid for grid in open_grids(file, self._notes, monitor) if any(map(any, grid.head))]
        self._notes += [] if grids else [f"{file}: holds no rows of data"]
        return [GridReader(grid, monitor) for grid in grids]

    def _note(self, monitor: Monitor) -> None:
        """A note that holds for many files is given once."""
        files: dict[str, list[str]] = {}
        for reader in self._survey.readers:
            for note in reader.notes if reader.rows else ["holds no rows of data"]:
                files.setdefault(note, []).append(reader.name)
        for note, (first, *more) in files.items():
            self._notes.append(f"{first} and {len(more)} more: {note}" if more else f"{first}: {note}")
        if not self.timed:
            self._notes.append(f"no time column, so rows are taken to be {monitor.period or '1 s'} apart")


def _agreed(guesses: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        key: value for key, value in guesses[0].items() if all(each.get(key) == value for each in guesses)
    }


def _are_timed(readers: list[FileReader]) -> bool:
    untimed = [reader for reader in readers if not reader.timed]
    if untimed and len(untimed) < len(readers):
        raise UserError(
            f"{untimed[0].name} has no time column, unlike the other files. "
            "Leave it out with a pattern such as logs/2025*.csv, or set time_field."
        )
    return not untimed
