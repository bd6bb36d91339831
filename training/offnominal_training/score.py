"""Scores a file, and writes one line for each of its rows."""

from functools import partial
from pathlib import Path
from typing import BinaryIO

import click
import polars as pl

from offnominal_agent import kinds
from offnominal_agent.config import Config, asset_name
from offnominal_agent.core.limits import REASON_NAMES, VERDICT_NAMES
from offnominal_agent.errors import UserError
from offnominal_agent.files.export import time_column, write_csv
from offnominal_agent.kinds.histories import Histories
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.text import as_text, printable
from offnominal_training.data.targets import in_file
from offnominal_training.executor import JobFailure, guarded
from offnominal_training.kinds import trainer_for


def write_scores(config: Config, name: str, path: Path, version: str | None, out: BinaryIO) -> None:
    """A fleet's assets come one after another, each by its own model, and are named in a last column."""
    histories = Histories(kinds.of(config.monitor(name)), path)
    names, told = in_file(config, name, histories), set[str]()
    scores_of = partial(_scores, config, histories, version, told)
    if asset_name(name) or not histories.is_fleet:
        write_csv(scores_of(names[0]), out)
        return
    failures, has_header = [], False
    for each in names:
        scores = guarded(partial(scores_of, each))
        if isinstance(scores, JobFailure):
            failures.append(f"{each}: {scores.reason}")
            continue
        write_csv(scores.with_columns(asset=pl.lit(as_text(asset_name(each)))), out, header=not has_header)
        has_header = True
    if failures:
        raise UserError("\n".join(failures))


def _scores(
    config: Config, histories: Histories, version: str | None, told: set[str], name: str
) -> pl.DataFrame:
    """Prints the notes that are not among those `told`."""
    trainer = trainer_for(config.monitor(name), name)
    model = Bundles.serving(config.data_dir, name).load_for(trainer.monitor, version)
    scored = trainer.score_file(model, histories.of(asset_name(name), trainer.notes, model.units))
    for note in trainer.notes:
        if note not in told:
            click.echo(printable(note), err=True)
    told.update(trainer.notes)
    rows = scored.rows
    columns = {
        "time": time_column(rows.times) if scored.names is None else pl.Series(scored.names),
        "score": pl.Series(rows.scores, nan_to_null=True),
        "verdict": pl.Series(VERDICT_NAMES).gather(rows.verdicts),
        "reason": pl.Series([reason or None for reason in REASON_NAMES]).gather(rows.reasons),
    }
    return pl.DataFrame(columns)
