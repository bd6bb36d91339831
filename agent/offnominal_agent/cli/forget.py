"""`forget`: assets that have left the plant."""

import sys
import time

import click

from offnominal_agent.cli.shared import config_option, user_name
from offnominal_agent.config import Config, configured_name
from offnominal_agent.text import listed, printable

_PATIENCE_SECONDS = 20


@click.command()
@click.argument("monitor")
@config_option
def forget(monitor: str, config: Config) -> None:
    """Stop showing an asset that has left, and end its episodes. Its history, labels and models stay.

    MONITOR is an asset such as fleet.pump7, or a monitor for all of its assets.
    """
    from offnominal_agent.kinds import forgetting
    from offnominal_agent.store import forget_requests
    from offnominal_agent.store.database import Database

    whole, live = configured_name(monitor), _live(config)
    with Database(config.data_dir) as database:
        names = forgetting.named_by(config, database, monitor, live)
        shown = printable(listed(names))
        if not names:
            click.echo(f"{printable(monitor)} is already forgotten.")
            return
        if monitor in config.monitors and sys.stdin.isatty():
            click.confirm(f"Forget {shown}? Any that still send start afresh", abort=True)
        forgetting.ask(config, database, names, user_name(), is_running=whole in live)
        if whole not in live:
            click.echo(f"Forgot {shown}. The broker is told when the agent next starts.")
            return
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while set(names) & set(forget_requests.waiting(database, whole)):
            if time.monotonic() > deadline:
                click.echo(f"The agent is busy or its worker is down. It will forget {shown} when it can.")
                return
            time.sleep(0.1)
    click.echo(f"Forgot {shown}.")


def _live(config: Config) -> set[str]:
    from offnominal_agent.runtime.status_socket import ask_all

    agent = ask_all(config)
    return {each.name for each in agent.monitors if each.state != "stopped"} if agent else set()
