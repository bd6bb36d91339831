"""The `offnominal-train` command."""

import os

from offnominal_agent.cli.shared import command_group
from offnominal_training.cli import files, fit, retrain, versions


@command_group(
    *(fit.fit, files.score, files.backtest, retrain.retrain, retrain.drift, retrain.baseline),
    *(versions.models, versions.promote, versions.rollback),
)
def main() -> None:
    """Fit, test and retrain the models that offnominal scores with."""
    # Threads that spin while they wait make a fit many times slower on a box that is also scoring.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
