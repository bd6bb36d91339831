"""`fit`: a first model for each monitor."""

from pathlib import Path

import click

from offnominal_agent.cli.shared import config_option, json_option, load, print_json, printable
from offnominal_agent.errors import UserError


@click.command()
@click.argument("monitors", metavar="[MONITOR]...", nargs=-1)
@click.option(
    "--use", metavar="START..END", multiple=True, help="Learn only from these times. Either end may be empty."
)
@click.option("--skip", metavar="START..END", multiple=True, help="Leave these times out.")
@config_option
@json_option
def fit(
    monitors: tuple[str, ...], use: tuple[str, ...], skip: tuple[str, ...], config_path: Path, as_json: bool
) -> None:
    """Fit, calibrate and activate a model from normal history. All monitors by default."""
    from offnominal_agent.store.bundles import Bundles
    from offnominal_training.fit_job import fit_monitor
    from offnominal_training.progress import progress_bar
    from offnominal_training.report import describe, summary
    from offnominal_training.selection import Selection
    from offnominal_training.sources import targets

    config = load(config_path)
    failures, summaries = [], []
    for name, monitor in targets(config, monitors).items():
        try:
            with progress_bar(name) as progress:
                model = fit_monitor(config, name, Selection.parse(use, skip, monitor), progress)
        except UserError as error:
            failures.append(f"{name}: {error}")
            continue
        bundles = Bundles(config.data_dir, name)
        model = bundles.save(model)
        bundles.activate(model.version)
        summaries.append(summary(name, model))
        if not as_json:
            click.echo("\n".join(map(printable, describe(name, model))))
    if as_json:
        print_json(summaries)
    if failures:
        raise UserError("\n".join(failures))


COMMANDS = (fit,)
