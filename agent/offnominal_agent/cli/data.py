"""Commands that move data in and out: replay, export, backup and restore."""

import sys
from pathlib import Path

import click

from offnominal_agent.cli.shared import FILE, config_option
from offnominal_agent.config import Config, asset_name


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
def replay(monitor: str, path: Path, speed: float, config: Config) -> None:
    """Publish a history file or an image folder to a monitor's topic."""
    from offnominal_agent import kinds
    from offnominal_agent.kinds import histories
    from offnominal_agent.runtime.status_socket import ask_all
    from offnominal_agent.sinks.mqtt.replay import check_replayable, publish
    from offnominal_agent.store.bundles import Bundles

    settings = config.monitor(monitor)
    check_replayable(monitor, settings)
    modes = Bundles.serving(config.data_dir, monitor).known_modes() if settings.mode else []
    count = publish(config, histories.replay(kinds.of(settings), path, asset_name(monitor), modes), speed)
    click.echo(f"Published {count:,} messages.", err=True)
    if ask_all(config) is None:
        click.echo("No agent is running here to score them. Start one first, with: offnominal run", err=True)


@click.command()
@click.argument("monitor")
@config_option
def export(monitor: str, config: Config) -> None:
    """Print a monitor's recorded history as CSV."""
    from offnominal_agent import kinds
    from offnominal_agent.queries.monitors import require
    from offnominal_agent.store.database import Database

    with Database(config.data_dir) as database:
        kinds.of(require(config, database, monitor)).export(database, monitor, sys.stdout.buffer)


@click.command()
@click.argument("file", type=FILE)
@config_option
def backup(file: Path, config: Config) -> None:
    """Save the data folder to FILE. The agent may be running."""
    from offnominal_agent.store.backup import back_up

    secrets = [receiver.url_file for receiver in config.notify.values() if receiver.url_file]
    secrets += [monitor.stream_file for monitor in config.monitors.values() if monitor.stream_file]
    count = back_up(config.data_dir, file, secrets)
    click.echo(f"Saved {count} files to {file} ({file.stat().st_size / 1e6:,.1f} MB).")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@config_option
def restore(file: Path, config: Config) -> None:
    """Put a backup in the data folder. The agent must be stopped."""
    from offnominal_agent.runtime.lock import excluding
    from offnominal_agent.store.backup import restore

    with excluding(config.data_dir):
        former = restore(file, config.data_dir)
    click.echo(f"Restored {config.data_dir}." + (f" What it held before is in {former}." if former else ""))
