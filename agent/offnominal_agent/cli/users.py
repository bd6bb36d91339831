"""Who may use the review page."""

import sys

import click

from offnominal_agent.cli.shared import config_option, json_option, print_json, print_table
from offnominal_agent.config import Config
from offnominal_agent.store import users as store


@click.group()
def users() -> None:
    """Manage who may log in to the review page. A running agent follows at once."""


@users.command()
@click.argument("name")
@config_option
def add(name: str, config: Config) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    store.add(config.data_dir, name, _password())
    click.echo(f"{name} can log in. The page and the API now need a log-in or a token.")


@users.command()
@click.argument("name")
@config_option
def password(name: str, config: Config) -> None:
    """Change a user's password, log them out everywhere, and end their API tokens."""
    ended = store.set_password(config.data_dir, name, _password())
    click.echo(f"{name} has a new password, and is logged out everywhere.")
    if ended:
        click.echo(f"Their API tokens have ended too. Get a new one with: offnominal users token {name}")


@users.command()
@click.argument("name")
@config_option
def remove(name: str, config: Config) -> None:
    """Remove a user, with their tokens. Their labels stay."""
    store.remove(config.data_dir, name)
    click.echo(f"{name} is removed.")
    if not store.read(config.data_dir):
        click.echo("No user is left. The page now works only on loopback, where it needs no log-in.")


@users.command("list")
@config_option
@json_option
def list_users(config: Config, as_json: bool) -> None:
    """Show the users, and how many tokens each has."""
    found = store.read(config.data_dir)
    if as_json:
        print_json([{"name": name, "tokens": len(user.tokens)} for name, user in found.items()])
    else:
        print_table(("name", "tokens"), [(name, len(user.tokens)) for name, user in found.items()])


@users.command()
@click.argument("name")
@config_option
def token(name: str, config: Config) -> None:
    """Print a new API token that acts as this user. It cannot be shown again."""
    click.echo(store.add_token(config.data_dir, name))


@users.command()
@click.argument("name")
@config_option
def revoke(name: str, config: Config) -> None:
    """End all of a user's API tokens."""
    store.revoke_tokens(config.data_dir, name)
    click.echo(f"{name} has no tokens now.")


def _password() -> str:
    """Never an argument, which other accounts could read in the list of processes."""
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().rstrip("\r\n")
