"""`score` and `backtest`: a file or an image folder through a model."""

import sys
from pathlib import Path

import click

from offnominal_agent.cli.shared import FILE, config_option, json_option, print_json
from offnominal_agent.config import Config
from offnominal_agent.errors import UserError
from offnominal_training.cli.options import print_lines, scheduler_option

_version_option = click.option("--model", "version", metavar="VERSION", help="By default, the current one.")


@click.command()
@click.argument("monitor")
@click.argument("path", type=click.Path(path_type=Path))
@_version_option
@config_option
def score(monitor: str, path: Path, version: str | None, config: Config) -> None:
    """Print time, score, verdict and reason for each row or image, as CSV."""
    from offnominal_agent.store.bundles import Bundles
    from offnominal_training.score import write_scores

    settings = config.monitor(monitor)
    model = Bundles.serving(config.data_dir, monitor).load_for(settings, version)
    write_scores(monitor, settings, model, path, sys.stdout.buffer)


@click.command()
@click.argument("monitor")
@click.argument("path", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=FILE, help="By default, backtest-MONITOR.html.")
@click.option("--labels", "column", metavar="COLUMN", help="The column that marks faults.")
@click.option("--fault", "faults", metavar="START..END", multiple=True, help="The times of a known fault.")
@click.option("--events", type=FILE, help="A log of failures and other events: rows of start,end,kind.")
@_version_option
@scheduler_option
@config_option
@json_option
def backtest(
    monitor: str,
    path: Path,
    output: Path | None,
    column: str | None,
    faults: tuple[str, ...],
    events: Path | None,
    version: str | None,
    scheduler: str | None,
    config: Config,
    as_json: bool,
) -> None:
    """Write an HTML report of what the model finds in a file or an image folder."""
    from offnominal_agent.store.bundles import Bundles
    from offnominal_agent.store.files import LONGEST_FILE_NAME, file_name
    from offnominal_training.backtest import job, page, summary
    from offnominal_training.executor import JobFailure, run_each
    from offnominal_training.progress import Bar

    settings = config.monitor(monitor)
    model = Bundles.serving(config.data_dir, monitor).load_for(settings, version)
    output = output or Path(file_name(f"backtest-{monitor}", LONGEST_FILE_NAME - len(".html")) + ".html")
    if not output.parent.is_dir() or output.resolve() in (path.resolve(), events and events.resolve()):
        raise UserError(f"the report cannot go to {output}. Give -o a new file, in a folder that exists.")
    request = job.Request(monitor, settings, model, path, column, faults, events)
    [(_, result)] = run_each(
        [monitor], lambda *_: job.prepare(request, travels=bool(scheduler)), scheduler, Bar()
    )
    if isinstance(result, JobFailure):
        raise UserError(f"{monitor}: {result.reason}")
    output.write_text(page.render(result), encoding="utf-8")
    if as_json:
        print_json(summary.summary(result) | {"report": str(output)})
    else:
        print_lines([*summary.describe(result), f"Report: {output}"])
