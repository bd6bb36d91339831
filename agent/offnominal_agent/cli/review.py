"""The review queue from a terminal."""

from typing import Any

import click

from offnominal_agent.cli.shared import config_option, json_option, print_json, print_table, user_name
from offnominal_agent.config import Config
from offnominal_agent.text import printable

_COLUMNS = (
    *("id", "monitor", "kind", "verdict", "started", "raised", "alarmed"),
    *("steps", "open", "late", "label", "acknowledged_by", "work_order", "summary"),
)


@click.group()
def review() -> None:
    """List, label and acknowledge episodes."""


@review.command("list")
@click.option("--monitor", help="Only this monitor's, and its assets'.")
@click.option("--waiting", is_flag=True, help="Only those with no label, alarms first.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=200, show_default=True)
@config_option
@json_option
def list_episodes(monitor: str | None, waiting: bool, limit: int, config: Config, as_json: bool) -> None:
    """Show episodes, newest first."""
    from offnominal_agent.queries.monitors import require
    from offnominal_agent.store import episodes
    from offnominal_agent.store.database import Database

    with Database(config.data_dir) as database:
        if monitor:
            require(config, database, monitor)
        found = episodes.find(database, monitor=monitor, waiting=waiting, limit=limit + 1)
    if as_json:
        print_json(found[:limit])
    elif found:
        print_table(_COLUMNS, [[_cell(record[column]) for column in _COLUMNS] for record in found[:limit]])
    else:
        click.echo("No episodes are waiting." if waiting else "There are no episodes.")
    if len(found) > limit:
        click.echo(f"There are more than these {limit}. Raise --limit to see them.", err=True)


def _cell(value: object) -> object:
    return ("yes" if value else "no") if isinstance(value, bool) else value


@review.command()
@click.argument("episode", metavar="ID", type=click.IntRange(0, 2**62))
@click.argument("label", type=click.Choice(["normal", "fault", "sensor", "none"], case_sensitive=False))
@click.option("--kind", help="What kind of fault it was.")
@click.option("--note")
@config_option
def label(episode: int, label: Any, kind: str | None, note: str | None, config: Config) -> None:
    """Say what an episode was: normal, a fault of the machine, or a sensor problem. none clears it."""
    from offnominal_agent.store import episodes, labels
    from offnominal_agent.store.database import Database

    decision = labels.Label(None if label == "none" else label, kind, note)
    with Database(config.data_dir) as database:
        before = episodes.get(database, episode)
        labels.label_as_seen(database, episode, decision, user_name(), before["revision"])
    click.echo(f"Episode {episode} is {f'labelled {label}' if decision.label else 'back in the queue'}.")
    if before["label"]:
        click.echo(printable(f"That replaces {before['label']}, from {before['labelled_by']}."))


@review.command()
@click.argument("episode", metavar="ID", type=click.IntRange(0, 2**62))
@click.option("--work-order", default="", help="Its number in your maintenance system.")
@config_option
def acknowledge(episode: int, work_order: str, config: Config) -> None:
    """Say that somebody is seeing to an alarm, so that it is not sent again."""
    from offnominal_agent.store import acknowledgements
    from offnominal_agent.store.database import Database

    with Database(config.data_dir) as database:
        done = acknowledgements.acknowledge(database, episode, user_name(), work_order)
    order = f", with work order {done['work_order']}" if done["work_order"] else ""
    click.echo(printable(f"Episode {episode} is acknowledged by {done['acknowledged_by']}{order}."))


@review.command()
@click.argument("monitor")
@click.argument("duration")
@click.option("--note", default="")
@config_option
def shelve(monitor: str, duration: str, note: str, config: Config) -> None:
    """Hold back a monitor's alarms for a time such as 8h. 0 ends it."""
    from offnominal_agent.config import Duration
    from offnominal_agent.queries.monitors import require
    from offnominal_agent.store import shelving
    from offnominal_agent.store.database import Database

    try:
        span = Duration.parse(duration)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    with Database(config.data_dir) as database:
        require(config, database, monitor)
        shelving.shelve(database, monitor, span, user_name(), note)
    click.echo(f"{monitor} is shelved for {span}." if span else f"{monitor} is no longer shelved.")
