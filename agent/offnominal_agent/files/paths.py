"""A path that a user gives may be a file, a folder or a pattern."""

import glob
import re
from pathlib import Path

from offnominal_agent.core.frame import IMAGE_FORMATS
from offnominal_agent.errors import UserError

_TABLES = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", ".xlsx")
_PERHAPS_TABLES = (".txt", ".dat", ".json", ".log")


def matching(path: Path) -> list[Path]:
    # Path.glob takes no absolute pattern.
    return [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207


def is_hidden(path: Path) -> bool:
    """As thumbnails and macOS's "._" copies are, and the lock file that Excel keeps beside a workbook."""
    return any(part.startswith((".", "~$")) for part in path.parts)


def by_number(path: Path | str) -> list[str | int]:
    """A key that puts 2.csv before 10.csv."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", str(path)))]


def find_files(path: Path, notes: list[str]) -> list[Path]:
    """In the order of their names, with 2.csv before 10.csv."""
    path = path.expanduser()
    files: set[Path] = set()
    for match in matching(path):
        files.update(_tables_in(match, notes) if match.is_dir() else [match])
    if not files:
        cause = f"holds no {', '.join(_TABLES)} file" if path.is_dir() else "matches no file"
        raise UserError(
            f"{path} {cause}. Give a history file, a folder of them, or a pattern such as logs/*.csv."
            + f" A camera's pictures must be {IMAGE_FORMATS}." * path.is_dir()
        )
    return sorted(files, key=by_number)


def _tables_in(folder: Path, notes: list[str]) -> list[Path]:
    files = [file for file in folder.rglob("*") if file.is_file() and not is_hidden(file.relative_to(folder))]
    tables = _with_suffix(files, _TABLES) or _with_suffix(files, _PERHAPS_TABLES)
    if others := sorted(file.name for file in set(files) - set(tables)):
        notes.append(f"{folder}: passed over {len(others)} other file(s), such as {others[0]}")
    return tables


def _with_suffix(files: list[Path], suffixes: tuple[str, ...]) -> list[Path]:
    return [file for file in files if file.name.lower().removesuffix(".gz").endswith(suffixes)]
