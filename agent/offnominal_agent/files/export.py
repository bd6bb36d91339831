"""Recorded history and scores as CSV."""

from typing import BinaryIO

import numpy as np
import polars as pl

from offnominal_agent.core.samples import ABSENT, Samples, Times
from offnominal_agent.errors import UserError
from offnominal_agent.store import history
from offnominal_agent.store.database import Database
from offnominal_agent.text import as_text

_ROWS_AT_ONCE = 200_000


def time_column(times: Times) -> pl.Series:
    return pl.Series("time", times).cast(pl.Datetime("us"))


def write_csv(frame: pl.DataFrame, out: BinaryIO, *, header: bool = True) -> None:
    # Through `out` itself, so that a closed pipe is a BrokenPipeError, on which a command ends quietly.
    for start in range(0, max(len(frame), 1), _ROWS_AT_ONCE):
        part = frame.slice(start, _ROWS_AT_ONCE)
        text = part.write_csv(include_header=header and not start, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
        out.write(text.encode())


def write_history(database: Database, name: str, out: BinaryIO) -> None:
    """A cell is empty where there was no value. Where that can also mean unchanged, a bad value is NaN."""
    if assets := [each for each in history.monitors(database) if each.startswith(f"{name}.")]:
        raise UserError(f"{name} has a history for each asset. Name one, such as {assets[0]}.")
    # One snapshot for both passes: the first finds the channels that any row has a value for.
    with database.reading():
        valued: dict[str, None] = {}
        on_change = False
        for chunk in history.read(database, name):
            valued |= dict.fromkeys(np.array(chunk.channels, object)[np.isfinite(chunk.values).any(axis=0)])
            on_change |= bool((_said(chunk).values == ABSENT).any())
        channels = tuple(valued)
        write_csv(_frame(Samples.of((), np.zeros(0), np.zeros(0)), channels, on_change), out)
        for chunk in history.read(database, name):
            write_csv(_frame(_said(chunk), channels, on_change), out, header=False)


def _said(samples: Samples) -> Samples:
    return samples.take((samples.values != ABSENT).any(axis=1))


def _frame(samples: Samples, channels: tuple[str, ...], on_change: bool) -> pl.DataFrame:
    columns = [time_column(samples.times)]
    words = {str(code): as_text(word) for code, word in samples.words.items()}
    for channel, values in zip(channels, samples.columns(channels).T, strict=True):
        title = as_text(channel) + ("_" if channel == "time" else "")
        column = pl.Series(title, values, nan_to_null=not on_change).replace(ABSENT, None)
        columns.append(column.cast(pl.String).replace(words) if words else column)
    return pl.DataFrame(columns)
