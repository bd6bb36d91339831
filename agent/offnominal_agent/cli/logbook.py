"""A machine's repairs and missed failures, from a terminal."""

from typing import Any

import click

from offnominal_agent.cli.shared import config_option, json_option, print_json, print_table, user_name
from offnominal_agent.config import Config
from offnominal_agent.core.timestamps import iso_seconds, parse_iso
from offnominal_agent.text import printable

_at_option = click.option(
    "--at", metavar="TIME", help='In this box\'s zone, such as "2026-03-02 14:00". By default, now.'
)


@click.group()
def logbook() -> None:
    """Record repairs, and failures that raised no alarm."""


@logbook.command()
@click.argument("machine")
@_at_option
@click.option("--note", default="", help="What was done.")
@config_option
def repair(machine: str, at: str | None, note: str, config: Config) -> None:
    """Record when a machine was back in order. Retraining learns how it has run since."""
    _record(config, machine, "repair", at, note)


@logbook.command()
@click.argument("machine")
@_at_option
@click.option("--note", default="", help="What failed.")
@config_option
def missed(machine: str, at: str | None, note: str, config: Config) -> None:
    """Record a failure that raised no alarm. Retraining never takes its lead-up for normal."""
    _record(config, machine, "missed", at, note)


def _record(config: Config, machine: str, kind: Any, at: str | None, note: str) -> None:
    from offnominal_agent.queries.logbook import require_one_machine
    from offnominal_agent.queries.monitors import require
    from offnominal_agent.store.database import Database
    from offnominal_agent.store.logbook import KINDS, record

    with Database(config.data_dir) as database:
        require(config, database, machine)
        require_one_machine(config, database, machine)
        entry = record(database, machine, kind, parse_iso(at) if at else None, user_name(), note)
    click.echo(printable(f"Entry {entry.id}: a {KINDS[kind]} of {machine} at {iso_seconds(entry.time)}."))
    click.echo("The next retrain uses it. To start one: offnominal-train retrain")


@logbook.command("list")
@click.argument("monitor", required=False)
@config_option
@json_option
def list_entries(monitor: str | None, config: Config, as_json: bool) -> None:
    """Show the entries, oldest first: all, or those of one monitor and its assets."""
    from offnominal_agent.queries.logbook import of, shown
    from offnominal_agent.queries.monitors import require
    from offnominal_agent.store.database import Database
    from offnominal_agent.store.logbook import Entry

    with Database(config.data_dir) as database:
        if monitor:
            require(config, database, monitor)
        found = of(database, monitor)
    if as_json:
        print_json([shown(entry) for entry in found])
    elif found:
        print_table(
            Entry._fields, [[*(shown(each) | {"time": iso_seconds(each.time)}).values()] for each in found]
        )
    else:
        click.echo("The logbook is empty.")


@logbook.command()
@click.argument("entry", metavar="ID", type=click.IntRange(0, 2**62))
@config_option
def retract(entry: int, config: Config) -> None:
    """Take back an entry. The next retrain does without it."""
    from offnominal_agent.store import logbook as store
    from offnominal_agent.store.database import Database

    with Database(config.data_dir) as database:
        gone = store.retract(database, entry, user_name())
    what = f"{store.KINDS[gone.kind]} of {gone.monitor} at {iso_seconds(gone.time)}"
    click.echo(printable(f"Retracted the {what}. The next retrain does without it."))
