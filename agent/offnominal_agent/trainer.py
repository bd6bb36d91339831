"""The agent reaches training only by its command, and so never loads what training needs."""

import sys
from pathlib import Path


def train_command(action: str, config_path: Path, *arguments: str) -> list[str]:
    """By way of this interpreter, since `offnominal-train` need not be on the PATH."""
    return [sys.executable, "-P", "-m", "offnominal_training", action, "-c", str(config_path), *arguments]
