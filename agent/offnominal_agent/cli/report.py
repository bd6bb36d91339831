"""`offnominal report`."""

from pathlib import Path

import click

from offnominal_agent.cli.shared import FILE, config_option, json_option, print_json, print_table
from offnominal_agent.config import Config
from offnominal_agent.core.timestamps import local
from offnominal_agent.text import printable


@click.command()
@click.argument("monitor", required=False)
@click.option("--since", metavar="DATE", help="Such as 2026-03-01. By default, 30 days before the end.")
@click.option("--until", metavar="DATE", help="The last day. By default, now.")
@click.option("-o", "--output", type=FILE, help="Also write the sheet as HTML, to print or to send on.")
@config_option
@json_option
def report(
    monitor: str | None,
    since: str | None,
    until: str | None,
    output: Path | None,
    config: Config,
    as_json: bool,
) -> None:
    """Sum up a period: time watched, faults caught and missed, false alarms, and time to acknowledge."""
    from offnominal_agent.store.database import Database
    from offnominal_agent.web.report_page import as_file, for_period, span

    with Database(config.data_dir) as database:
        found = for_period(config, database, since, until, monitor)
    if output:
        output.write_text(as_file(found), encoding="utf-8")
    if as_json:
        print_json(found)
        return
    click.echo(f"From {local(found.since, '%Y-%m-%d %H:%M')} to {local(found.until, '%Y-%m-%d %H:%M %Z')}")
    header = ("machine", "time watched", "faults caught", "missed", "warning time", "alarms", "false alarms")
    shown = found.machines if len(found.machines) == 1 else [*found.machines, found.total]
    rows = [
        (
            each.name,
            span(each.watched_seconds)
            + ("" if each.watched_share is None else f" ({each.watched_share:.1%})"),
            *(each.caught, each.missed, span(each.warning_seconds), each.alarms, each.false_alarms),
            *(each.unlabelled_alarms, span(each.acknowledge_seconds)),
        )
        for each in shown
    ]
    print_table((*header, "no label", "time to acknowledge"), rows)
    for note in found.notes:
        click.echo(printable(note))
    click.echo(f"Wrote {output}." if output else "For a sheet to print, add: -o report.html")
