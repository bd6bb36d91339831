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
    from offnominal_agent.runtime.status_socket import ask_all
    from offnominal_agent.sinks.mqtt.replay import publish_file

    config = load(config_path)
    count = publish_file(config, monitor, path, speed)
    click.echo(f"Published {count:,} messages.", err=True)
    if ask_all(config) is None:
        click.echo("No agent is running here to score them. Start one first, with: offnominal run", err=True)


@click.command()
@click.argument("monitor")
@config_option
def export(monitor: str, config_path: Path) -> None:
    """Print a monitor's recorded history as CSV."""
    from offnominal_agent.files.export import write_history

    write_history(load(config_path), monitor, sys.stdout.buffer)


COMMANDS = (replay, export)
