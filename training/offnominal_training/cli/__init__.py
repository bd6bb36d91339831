"""The `offnominal-train` command."""

from offnominal_agent.cli.shared import command_group
from offnominal_training.cli import backtest, fit, retrain, score, versions


@command_group
def main() -> None:
    """Fit, test and retrain the models that offnominal scores with."""


for module in (fit, score, backtest, retrain, versions):
    for command in module.COMMANDS:
        main.add_command(command)
