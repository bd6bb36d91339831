"""Scores a file, and writes one line for each of its rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import click
import numpy as np
import polars as pl

from offnominal_agent.config import Monitor
from offnominal_agent.core.limits import REASON_NAMES, VERDICT_NAMES
from offnominal_agent.core.model import Model, missing_channels, too_slow
from offnominal_agent.core.samples import Samples
from offnominal_agent.errors import UserError
from offnominal_agent.files.export import time_column, write_csv
from offnominal_agent.files.image_folders import ImageFolder
from offnominal_agent.files.sample_files import open_samples
from offnominal_agent.store.spreadsheet import as_text
from offnominal_agent.text import printable
from offnominal_training import offline
from offnominal_training.kinds.frames import score_frames


def write_scores(name: str, monitor: Monitor, model: Model, path: Path, out: BinaryIO) -> None:
    if monitor.kind == "frames":
        _write_image_scores(monitor, model, ImageFolder(path), out)
        return
    table = open_samples(path, monitor)
    if problem := missing_channels(name, model, table.columns, path):
        raise UserError(f"{name}: {problem}")
    positions = []

    def in_time_order() -> Iterator[Samples]:
        for chunk in table.chunks():
            positions.append(chunk.rows)
            yield chunk.samples

    rows = offline.run(monitor, model, in_time_order(), episodes=False).rows()
    if len(rows.times) > 1 and (slow := too_slow(name, model, int(np.median(np.diff(rows.times))))):
        click.echo(f"{name}: {slow}", err=True)
    write_verdicts(rows.take(np.argsort(np.concatenate(positions), kind="stable")), out)


def _write_image_scores(monitor: Monitor, model: Model, folder: ImageFolder, out: BinaryIO) -> None:
    for note in folder.notes:
        click.echo(note, err=True)
    names = pl.Series([as_text(printable(path)) for path in folder.paths])
    write_verdicts(score_frames(monitor, model, folder), out, names)


def write_verdicts(rows: offline.Scores, out: BinaryIO, names: pl.Series | None = None) -> None:
    """`names` stands in the `time` column where the rows are images."""
    columns = {
        "time": time_column(rows.times) if names is None else names,
        "score": pl.Series(rows.scores, nan_to_null=True),
        "verdict": pl.Series(VERDICT_NAMES).gather(rows.verdicts),
        "reason": pl.Series([reason or None for reason in REASON_NAMES]).gather(rows.reasons),
    }
    write_csv(pl.DataFrame(columns), out)
