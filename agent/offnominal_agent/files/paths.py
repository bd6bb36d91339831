"""A path that a user gives may be a file, a folder or a pattern."""

import glob
import re
from pathlib import Path


def matching(path: Path) -> list[Path]:
    # Path.glob takes no absolute pattern.
    return [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207


def by_number(path: Path) -> list[str | int]:
    """A key that puts 2.csv before 10.csv."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", str(path)))]
