"""Commands that move a monitor's data in and out."""

import sys
from pathlib import Path

import click

from offnominal_agent.cli.shared import config_option, load


@click.command()
@click.argument("monitor")
@click.argument("path", type=click.Path(path_type=Path))
@click.option(
    "--speed",
    type=click.FloatRange(min=0),
    default=1.0,
    show_default=True,
    help="Times the recorded pace. 0 is as fast as the broker takes it.",
)
@config_option
def replay(monitor: str, path: Path, speed: float, config_path: Path) -> None:
    """Publish a history file or an image folder to a monitor's topic."""
    from offnominal_agent import kinds
    from offnominal_agent.runtime.status_socket import ask_all
    from offnominal_agent.sinks.mqtt.replay import check_replayable, publish

    config = load(config_path)
    settings = config.monitor(monitor)
    check_replayable(monitor, settings)
    count = publish(config, kinds.of(settings).replay(path, monitor.partition(".")[2]), speed)
    click.echo(f"Published {count:,} messages.", err=True)
    if ask_all(config) is None:
        click.echo("No agent is running here to score them. Start one first, with: offnominal run", err=True)


@click.command()
@click.argument("monitor")
@config_option
def export(monitor: str, config_path: Path) -> None:
    """Print a monitor's recorded history as CSV."""
    from offnominal_agent import kinds
    from offnominal_agent.queries.monitors import require
    from offnominal_agent.store.database import Database

    config = load(config_path)
    with Database(config.data_dir) as database:
        kinds.of(require(config, database, monitor)).export(database, monitor, sys.stdout.buffer)


COMMANDS = (replay, export)
