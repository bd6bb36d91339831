"""History files, read into samples."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.readings import reading
from offnominal_agent.core.samples import ABSENT, MISSING, SECOND, Flag, Samples
from offnominal_agent.errors import UserError


@dataclass(frozen=True)
class Chunk:
    samples: Samples
    rows: NDArray[np.int64]
    """Each sample's position among the input's data rows, counted across files in order."""


class Table:
    """A file, folder or glob of history."""

    def __init__(self, path: Path, monitor: Monitor) -> None:
        found = path.rglob("*.*") if path.is_dir() else map(Path, glob.glob(str(path)))  # noqa: PTH207
        self.files = sorted(found)
        if not self.files:
            raise UserError(f"{path}: no such history file")
        frame = pl.concat(map(_read, self.files), how="diagonal_relaxed")
        names = (monitor.time_field, "time", "timestamp", "datetime", "ts")
        time = next((name for name in frame.columns if name.lower() in names), None)
        self.notes: list[str] = []
        self.timed = time is not None
        self.rows = len(frame)
        if time is None:
            times = np.arange(len(frame)) * (monitor.period.micros if monitor.period else SECOND)
        else:
            times = np.array([parse_time(text, monitor) for text in frame[time].cast(pl.String)])
        columns = {}
        for name in frame.columns:
            if name != time and (channel := monitor.channel_for(name)):
                words = channel in monitor.context
                cells = frame[name].cast(pl.String)
                columns[channel] = [ABSENT if c is None else reading(c, words=words) for c in cells]
        self.channels = tuple(columns)
        values = np.array(list(columns.values())).T
        values[np.isin(values, monitor.missing)] = MISSING
        self._samples = Samples.of(self.channels, times, values, 0 if self.timed else Flag.UNTIMED)

    def chunks(self) -> Iterator[Chunk]:
        order = np.argsort(self._samples.times, kind="stable")
        yield Chunk(self._samples.take(order), order)


def _read(path: Path) -> pl.DataFrame:
    if path.suffix == ".parquet":
        return pl.read_parquet(path)
    with path.open("rb") as file:
        separator = ";" if b";" in file.readline() else ","
    return pl.read_csv(path, separator=separator, infer_schema=False)


def parse_time(text: str, monitor: Monitor) -> int:
    """Microseconds since 1970."""
    try:
        return round(float(text) * SECOND)
    except ValueError:
        time = datetime.fromisoformat(text)
    return round(time.replace(tzinfo=time.tzinfo or ZoneInfo(monitor.timezone)).timestamp() * SECOND)
