"""Scores a file, and writes one line for each of its rows."""

from pathlib import Path
from typing import BinaryIO

import click
import polars as pl

from offnominal_agent.config import Monitor
from offnominal_agent.core.limits import REASON_NAMES, VERDICT_NAMES
from offnominal_agent.core.model import Model
from offnominal_agent.files.export import time_column, write_csv
from offnominal_training.kinds import trainer_for


def write_scores(name: str, monitor: Monitor, model: Model, path: Path, out: BinaryIO) -> None:
    trainer = trainer_for(monitor, name)
    scored = trainer.score_file(model, path)
    for note in trainer.notes:
        click.echo(note, err=True)
    rows = scored.rows
    columns = {
        "time": time_column(rows.times) if scored.names is None else pl.Series(scored.names),
        "score": pl.Series(rows.scores, nan_to_null=True),
        "verdict": pl.Series(VERDICT_NAMES).gather(rows.verdicts),
        "reason": pl.Series([reason or None for reason in REASON_NAMES]).gather(rows.reasons),
    }
    write_csv(pl.DataFrame(columns), out)
