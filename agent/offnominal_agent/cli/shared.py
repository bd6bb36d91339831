"""What both commands share. Each subcommand imports its own work, so that --help is quick."""

import sqlite3
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from offnominal_agent.config import Config
from offnominal_agent.errors import UserError
from offnominal_agent.text import printable

_TWO_COMMANDS = "`offnominal` sets up, watches and reviews. `offnominal-train` fits, tests and retrains."

_CONFIG: dict[str, Any] = {"default": "offnominal.toml", "show_default": True, "help": "The config file."}
FILE = click.Path(dir_okay=False, path_type=Path)

config_path_option = click.option("-c", "--config", "config_path", type=FILE, **_CONFIG)
config_option = click.option("-c", "--config", type=FILE, callback=lambda _, __, path: load(path), **_CONFIG)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")


class Commands(click.Group):
    """Shows what a user can put right as one message, with no traceback."""

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        try:
            return super().resolve_command(ctx, args)
        except click.UsageError as error:
            raise click.UsageError(f"{error.format_message()}\n{_TWO_COMMANDS}", ctx) from None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (UserError, OSError) as error:
            raise click.ClickException(str(error)) from None
        except sqlite3.DatabaseError as error:
            raise click.ClickException(f"the database in the data folder cannot be used: {error}") from None


def command_group(*commands: click.Command) -> Callable[[Callable[[], None]], click.Group]:
    group = click.group(
        cls=Commands, commands=commands, context_settings={"help_option_names": ["-h", "--help"]}
    )
    return lambda function: group(click.version_option(package_name="offnominal")(function))


def load(path: Path) -> Config:
    from offnominal_agent.config.load import load_config

    return load_config(path)


def print_json(value: object) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(value)).decode())


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable("" if cell is None else str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 400).print(table)


def user_name() -> str:
    """Who is at the terminal, for the audit trail."""
    import getpass

    return getpass.getuser()
