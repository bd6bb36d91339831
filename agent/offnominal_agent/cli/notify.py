"""TODO"""

import click


@click.group()
def notify() -> None:
    """TODO"""
