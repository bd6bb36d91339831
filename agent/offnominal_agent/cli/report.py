"""TODO"""

import click


@click.group()
def report() -> None:
    """TODO"""
