"""What the training commands share."""

import click

from offnominal_agent.text import printable

monitors_argument = click.argument("monitors", metavar="[MONITOR]...", nargs=-1)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this dask cluster, such as tcp://10.0.0.5:8786."
)


def print_lines(lines: list[str]) -> None:
    click.echo("\n".join(map(printable, lines)))
