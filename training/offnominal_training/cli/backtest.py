"""`backtest`: a file or an image folder through a model, as a report."""

from pathlib import Path

import click

from offnominal_agent.cli.shared import config_option, json_option, load, print_json
from offnominal_agent.errors import UserError
from offnominal_training.cli.options import print_lines, scheduler_option


@click.command()
@click.argument("monitor")
@click.argument("path", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="By default, backtest-MONITOR.html.",
)
@click.option("--labels", "column", metavar="COLUMN", help="The column that marks faults.")
@click.option("--fault", "faults", metavar="START..END", multiple=True, help="The times of a known fault.")
@click.option("--model", "version", metavar="VERSION", help="By default, the current one.")
@scheduler_option
@config_option
@json_option
def backtest(
    monitor: str,
    path: Path,
    output: Path | None,
    column: str | None,
    faults: tuple[str, ...],
    version: str | None,
    scheduler: str | None,
    config_path: Path,
    as_json: bool,
) -> None:
    """Write an HTML report of what the model finds in a file or an image folder."""
    from urllib.parse import quote

    from offnominal_agent.store.bundles import Bundles
    from offnominal_training.backtest import job, page, summary
    from offnominal_training.executor import JobFailure, run_each
    from offnominal_training.progress import Bar

    config = load(config_path)
    settings = config.monitor(monitor)
    model = Bundles.serving(config.data_dir, monitor).load_for(settings, version)
    output = output or Path(f"backtest-{quote(monitor, safe='')}.html")
    if not output.parent.is_dir() or output.resolve() == path.resolve():
        raise UserError(f"the report cannot go to {output}. Give -o a new file, in a folder that exists.")
    request = job.Request(monitor, settings, model, path, column, faults)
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


COMMANDS = (backtest,)
