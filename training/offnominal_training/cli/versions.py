"""`models`, `promote` and `rollback`: a monitor's stored versions."""

import click

from offnominal_agent.cli.shared import config_option, json_option, print_json, print_table, user_name
from offnominal_agent.config import Config
from offnominal_training.cli.options import monitors_argument, print_lines


@click.command()
@monitors_argument
@config_option
@json_option
def models(monitors: tuple[str, ...], config: Config, as_json: bool) -> None:
    """List the stored models, oldest first, and what the gate said of each."""
    from offnominal_agent.store.database import Database
    from offnominal_training.cli.reports import stored_models

    with Database(config.data_dir) as database:
        found = stored_models(config, database, monitors)
    if as_json:
        print_json(found)
    else:
        columns = ("monitor", "version", "status", "reason")
        print_table(columns, [[model[column] for column in columns] for model in found])


@click.command()
@click.argument("monitor")
@click.argument("version")
@click.option("--force", is_flag=True, help="Promote it even though the gate refused it.")
@config_option
def promote(monitor: str, version: str, force: bool, config: Config) -> None:
    """Make a stored model the current one."""
    from offnominal_agent.store import versions
    from offnominal_agent.store.bundles import Bundles
    from offnominal_agent.store.database import Database

    settings, bundles = config.monitor(monitor), Bundles(config.data_dir, monitor)
    with Database(config.data_dir) as database:
        switched = versions.promote(database, bundles, settings, version, user_name(), force=force)
    print_lines([f"{monitor}: the current model is now {version}", *switched.notes])


@click.command()
@click.argument("monitor")
@config_option
def rollback(monitor: str, config: Config) -> None:
    """Go back to the model that the current one replaced."""
    from offnominal_agent.store import versions
    from offnominal_agent.store.bundles import Bundles
    from offnominal_agent.store.database import Database

    settings, bundles = config.monitor(monitor), Bundles(config.data_dir, monitor)
    with Database(config.data_dir) as database:
        switched = versions.roll_back(database, bundles, settings, user_name())
    print_lines([f"{monitor}: rolled back to {switched.version}", *switched.notes])
