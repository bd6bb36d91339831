"""The files that a history path stands for."""

import glob
import re
from pathlib import Path

from offnominal_agent.errors import UserError

_TABLES = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", ".xlsx")
_PERHAPS_TABLES = (".txt", ".dat", ".json", ".log")


def find_files(path: Path, notes: list[str]) -> list[Path]:
    """In the order of their names, with 2.csv before 10.csv."""
    path = path.expanduser()
    if path.is_file():
        return [path]
    # Path.glob takes no absolute pattern.
    matches = [path] if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files: set[Path] = set()
    for match in matches:
        files.update(_tables_in(match, notes) if match.is_dir() else [match])
    if not files:
        cause = f"holds no {', '.join(_TABLES)} file" if path.is_dir() else "matches no file"
        raise UserError(
            f"{path} {cause}. Give a history file, a folder of them, or a pattern such as logs/*.csv."
        )
    return sorted(files, key=_natural)


def _tables_in(folder: Path, notes: list[str]) -> list[Path]:
    # Excel keeps a lock file named "~$…" beside an open workbook.
    files = [
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(part.startswith((".", "~$")) for part in file.relative_to(folder).parts)
    ]
    tables = _with_suffix(files, _TABLES) or _with_suffix(files, _PERHAPS_TABLES)
    if others := sorted(file.name for file in set(files) - set(tables)):
        notes.append(f"{folder}: passed over {len(others)} other file(s), such as {others[0]}")
    return tables


def _with_suffix(files: list[Path], suffixes: tuple[str, ...]) -> list[Path]:
    return [file for file in files if file.name.lower().removesuffix(".gz").endswith(suffixes)]


def _natural(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))
