"""Commands for the receivers under [notify]."""

import click

from offnominal_agent.cli.shared import config_option
from offnominal_agent.config import Config
from offnominal_agent.errors import UserError


@click.group()
def notify() -> None:
    """Try the receivers that are told of alarms."""


@notify.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@config_option
def test(names: tuple[str, ...], config: Config) -> None:
    """Send a test message to each receiver, or to those named. The agent need not be running."""
    if not config.notify:
        raise UserError('the config has no receivers. Add one under [notify.NAME], with url = "…".')
    if unknown := [name for name in names if name not in config.notify]:
        raise UserError(f'there is no receiver "{unknown[0]}". The config has: {", ".join(config.notify)}')

    from offnominal_agent.sinks.notify import wording
    from offnominal_agent.sinks.notify.service import Service

    failed = []
    for name in dict.fromkeys(names or config.notify):
        try:
            Service(name, config.notify[name]).send(wording.trial(config, name))
            click.echo(f"{name}: sent")
        except UserError as error:
            click.echo(f"{name}: failed: {error}")
            failed.append(name)
    if failed:
        raise UserError(f"the test did not reach {', '.join(failed)}")
