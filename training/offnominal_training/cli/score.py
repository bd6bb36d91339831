"""`score`: a file through a monitor's model."""

import sys
from pathlib import Path

import click

from offnominal_agent.cli.shared import config_option, load


@click.command()
@click.argument("monitor")
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--model", "version", metavar="VERSION", help="By default, the current one.")
@config_option
def score(monitor: str, path: Path, version: str | None, config_path: Path) -> None:
    """Print time, score, verdict and reason for each row or image, as CSV."""
    from offnominal_agent.store.bundles import Bundles
    from offnominal_training.score import write_scores

    config = load(config_path)
    settings = config.monitor(monitor)
    model = Bundles.serving(config.data_dir, monitor).load_for(settings, version)
    write_scores(monitor, settings, model, path, sys.stdout.buffer)


COMMANDS = (score,)
