"""Commands that run the agent, or ask about it."""

from pathlib import Path

import click

from offnominal_agent.cli.shared import (
    config_option,
    config_path_option,
    json_option,
    load,
    print_json,
    print_table,
)
from offnominal_agent.config import Config, asset_name, configured_name
from offnominal_agent.errors import UserError
from offnominal_agent.text import printable


@click.command()
@config_path_option
@click.option("--shard", metavar="I/N", default="0/1", help="Watch only share I of N of the monitors.")
def run(config_path: Path, shard: str) -> None:
    """Run the agent until it is stopped."""
    from offnominal_agent.runtime.daemon import serve
    from offnominal_agent.runtime.logs import start_logging
    from offnominal_agent.runtime.shard import Shard

    start_logging()
    serve(lambda: load(config_path), shard=Shard.parse(shard))


@click.command()
@config_option
@json_option
def check(config: Config, as_json: bool) -> None:
    """Check the config, and that each model loads and matches it."""
    from offnominal_agent.config.characters import unseen
    from offnominal_agent.config.load import config_text
    from offnominal_agent.files.fleet_paths import unfitted_assets
    from offnominal_agent.runtime.checks import (
        check_models,
        check_settings,
        notes_on_receivers,
        notes_on_streams,
    )

    for note in unseen(config_text(config.path)):
        click.echo(f"Note: {note}", err=True)
    check_settings(config)
    models = check_models(config)
    without_model = unfitted_assets(config, {each.monitor for each in models})
    for note in (*without_model, *notes_on_receivers(config), *notes_on_streams(config)):
        click.echo(f"Note: {printable(note)}", err=True)
    if as_json:
        print_json(models)
    else:
        fleets = {configured_name(each.monitor) for each in models if asset_name(each.monitor)}
        unfitted = dict.fromkeys(fleets, "none shared, so an asset that is not listed has no model")
        rows = [
            (
                each.monitor,
                "refused" if each.problem else each.model or unfitted.get(each.monitor, "no model yet"),
            )
            for each in models
        ]
        print_table(("monitor", "model"), rows)
    if problems := [each.problem for each in models if each.problem]:
        raise UserError("\n".join(problems))


@click.command()
@config_option
@json_option
def status(config: Config, as_json: bool) -> None:
    """Show the state of each monitor."""
    from offnominal_agent.runtime.status_socket import ask_all

    agent = ask_all(config)
    if agent is None:
        stopped = [{"name": name, "state": "stopped"} for name in config.monitors]
        if as_json:
            print_json({"monitors": stopped})
        else:
            print_table(("monitor", "state"), [list(each.values()) for each in stopped])
        click.echo("The agent is not running, so nothing is watched. Start it with: offnominal run", err=True)
        return
    if as_json:
        print_json(agent)
        return
    rows = [
        (
            each.name,
            each.state + (" (shelved)" if each.shelved_until else ""),
            None if each.score is None else f"{each.score:.4g}",
            each.limits and f"{each.limits.review:.4g} / {each.limits.alarm:.4g}",
            sum(each.tally.verdicts.values()),
            sum(each.tally.refused.values()),
            each.tally.set_aside["duplicate"],
            each.explanation,
        )
        for each in agent.monitors
    ]
    print_table(("monitor", "state", "score", "limits", "steps", "refused", "repeats", "detail"), rows)
    for each in agent.monitors:
        for note in each.notes:
            click.echo(printable(f"{each.name}: {note}"))
    for problem in agent.problems():
        click.echo(f"Problem: {printable(problem)}")


@click.command()
@click.option(
    "--seconds", type=click.FloatRange(min=0), help="Stop after this long. By default, run until Ctrl-C."
)
def demo(seconds: float | None) -> None:
    """Watch a simulated plant, with a broker of its own."""
    from offnominal_agent.demo.show import show

    show(seconds)
