"""TODO"""

import click


@click.group()
def logbook() -> None:
    """TODO"""
