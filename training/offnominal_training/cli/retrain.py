"""`retrain`, `drift` and `baseline`: keeping models current."""

import os
from typing import Any

import click

from offnominal_agent.cli.shared import config_option, json_option, print_json, print_table, user_name
from offnominal_agent.config import Config
from offnominal_agent.errors import UserError
from offnominal_training.cli.options import monitors_argument, print_lines, scheduler_option


@click.command()
@monitors_argument
@scheduler_option
@config_option
@json_option
def retrain(monitors: tuple[str, ...], scheduler: str | None, config: Config, as_json: bool) -> None:
    """Learn from labels and recorded history, and promote a model that passes the gate.

    It exits 0 whether it promotes or keeps the current model. All monitors by default.
    """
    # Before any thread starts, since a thread keeps the priority that it began with.
    os.nice(10)
    from offnominal_training.cli.reports import describe_retrain, retrain_summary
    from offnominal_training.retrain.job import retrain_all

    def on_wait() -> None:
        click.echo("Waiting for another retrain to end.", err=True)

    failures, summaries = [], []
    for name, result, gate in retrain_all(config, monitors, scheduler, on_wait):
        summaries.append(retrain_summary(name, result, gate))
        if result.outcome == "failed":
            failures += describe_retrain(name, result, gate)
        elif not as_json:
            print_lines(describe_retrain(name, result, gate))
    if as_json:
        print_json(summaries)
    if failures:
        raise UserError("\n".join(failures))


@click.command()
@monitors_argument
@config_option
@json_option
def drift(monitors: tuple[str, ...], config: Config, as_json: bool) -> None:
    """Check whether scores or channels have moved so that retraining is due."""
    from offnominal_agent.store.training_records import Drift
    from offnominal_training.executor import JobFailure
    from offnominal_training.retrain.drift import refresh_all

    failures = []
    rows: list[dict[str, Any]] = []
    for name, result in refresh_all(config, monitors):
        if isinstance(result, Drift):
            rows.append({"monitor": name, "due": result.due, "on": result.on, "reason": result.reason})
        elif isinstance(result, JobFailure):
            failures.append(f"{name}: {result.reason}")
        else:
            rows.append({"monitor": name, "due": None, "on": [], "reason": "It has no usable model."})
    if as_json:
        print_json(rows)
    else:
        words = {True: "yes", False: "no", None: "unknown"}
        print_table(("monitor", "due", "why"), [(r["monitor"], words[r["due"]], r["reason"]) for r in rows])
    if failures:
        raise UserError("\n".join(failures))


@click.command()
@click.argument("monitor")
@click.option("--since", metavar="TIME", help="When the machine was back to normal. By default, from now on.")
@click.option(
    "--for", "length", default="1d", show_default=True, help="The length of the new reference period."
)
@click.option("--note", default="", help="What was repaired, for the logbook.")
@click.option("--withdraw", is_flag=True, help="Take back the latest baseline, and its repair.")
@config_option
def baseline(monitor: str, since: str | None, length: str, note: str, withdraw: bool, config: Config) -> None:
    """Record a repair, and declare that the machine as it now runs is normal. `retrain` then learns it."""
    from offnominal_agent.core.timestamps import iso_seconds
    from offnominal_agent.store import logbook
    from offnominal_agent.store.database import Database

    if withdraw:
        if since or note:
            raise click.UsageError("--withdraw takes back the latest baseline, and needs no other option.")
        with Database(config.data_dir) as database:
            for name, gone in logbook.withdraw_baseline(database, monitor, user_name()).items():
                print_lines([f"{name}: the baseline from {iso_seconds(gone.since)} is withdrawn."])
        return
    from offnominal_training.retrain.baseline import declare

    for name, repair in declare(config, monitor, since, length, user_name(), note).items():
        period = f"{iso_seconds(repair.since)} to {iso_seconds(repair.until)}"
        print_lines(
            [f"{name}: the reference period is now {period}. Learn it with: offnominal-train retrain"]
        )
