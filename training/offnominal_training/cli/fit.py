"""`fit`: a first model for each monitor."""

import click

from offnominal_agent.cli.shared import config_option, json_option, print_json, user_name
from offnominal_agent.config import Config, configured_name
from offnominal_agent.errors import UserError
from offnominal_training.cli.options import monitors_argument, print_lines, scheduler_option


@click.command()
@monitors_argument
@click.option(
    "--use", metavar="START..END", multiple=True, help="Learn only from these times. Either end may be empty."
)
@click.option(
    "--skip",
    metavar="START..END|FILE",
    multiple=True,
    help="Leave out these times, or those in a file of events.",
)
@scheduler_option
@config_option
@json_option
def fit(
    monitors: tuple[str, ...],
    use: tuple[str, ...],
    skip: tuple[str, ...],
    scheduler: str | None,
    config: Config,
    as_json: bool,
) -> None:
    """Fit, calibrate and activate a model from normal history. All monitors by default."""
    from offnominal_agent.queries.models import summary
    from offnominal_training.cli.reports import describe, describe_other_assets
    from offnominal_training.data.time_ranges import AROUND_FAILURES, names_file
    from offnominal_training.executor import JobFailure
    from offnominal_training.fit import fit_all

    failures, summaries, fitted = [], [], set()
    for name, model in fit_all(config, monitors, use, skip, scheduler, user_name()):
        if isinstance(model, JobFailure):
            failures.append(f"{name}: {model.reason}")
            continue
        fitted.add(configured_name(name))
        summaries.append({"monitor": name} | summary(model))
        if not as_json:
            print_lines(describe(name, config.monitor(name), model))
    if as_json:
        print_json(summaries)
    elif others := describe_other_assets(
        config, [name for name in monitors or config.monitors if name in fitted]
    ):
        print_lines(others)
    if failures:
        hint = [f"In a file for --skip: {AROUND_FAILURES}"] if any(map(names_file, skip)) else []
        raise UserError("\n".join(failures + hint))
