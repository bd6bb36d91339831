"""The `offnominal-train` command."""

import os

from offnominal_agent.cli.shared import command_group
from offnominal_training.cli import backtest, fit, retrain, score, versions


@command_group
def main() -> None:
    """Fit, test and retrain the models that offnominal scores with."""
    # Threads that spin while they wait make a fit many times slower on a box that is also scoring.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


for module in (fit, score, backtest, retrain, versions):
    for command in module.COMMANDS:
        main.add_command(command)
