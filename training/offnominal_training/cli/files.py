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
    from offnominal_training.score import write_scores

    write_scores(config, monitor, path, version, sys.stdout.buffer)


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
    from offnominal_training.backtest import page, summary
    from offnominal_training.backtest.each_asset import Backtests
    from offnominal_training.executor import JobFailure

    backtests = Backtests(config, monitor, path, column)
    backtests.check_output(output, events)
    failures, summaries = [], []
    for name, result in backtests.run(version, faults, events, scheduler):
        if isinstance(result, JobFailure):
            failures.append(f"{name}: {result.reason}")
            continue
        report = backtests.report_path(name, output)
        report.write_text(page.render(result), encoding="utf-8")
        if as_json:
            summaries.append(summary.summary(result) | {"report": str(report)})
        else:
            print_lines([*summary.describe(result), f"Report: {report}"])
    if summaries:
        print_json(summaries if backtests.is_fleet else summaries[0])
    if failures:
        raise UserError("\n".join(failures))
