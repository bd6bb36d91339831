"""Backup and restore."""

from pathlib import Path

import click

from offnominal_agent.cli.shared import config_option, load


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@config_option
def backup(file: Path, config_path: Path) -> None:
    """Save the data folder to FILE. The agent may be running."""
    from offnominal_agent.store.backup import back_up

    count = back_up(load(config_path).data_dir, file)
    click.echo(f"Saved {count} files to {file} ({file.stat().st_size / 1e6:,.1f} MB).")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@config_option
def restore(file: Path, config_path: Path) -> None:
    """Put a backup in the data folder. The agent must be stopped."""
    from offnominal_agent.runtime.lock import excluding
    from offnominal_agent.store.backup import restore

    data_dir = load(config_path).data_dir
    with excluding(data_dir):
        former = restore(file, data_dir)
    click.echo(f"Restored {data_dir}." + (f" What it held before is in {former}." if former else ""))


COMMANDS = (backup, restore)
