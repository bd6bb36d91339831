"""A path with {asset} in it, which names a file, a folder or a pattern for each machine of a fleet."""

import glob
import re
from collections.abc import Container, Iterator
from itertools import cycle
from pathlib import Path

from offnominal_agent.config import Config, Monitor
from offnominal_agent.core.topics import ASSET, Topics
from offnominal_agent.errors import UserError
from offnominal_agent.files.paths import by_number, is_hidden, matching
from offnominal_agent.text import listed

_FURTHER_LEVELS = 3
"""How many slashes are looked for in the value of an `asset_field`."""
_PIECE = re.compile(rf"({re.escape(ASSET)}|\*\*/|\*|\?|\[[^]/]+\])")
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*?", "?": "[^/]"}
DATE = re.compile(r"(?<!\d)(19|20)\d\d[-_.]?(0[1-9]|1[0-2])([-_.]?[0-3]\d([-_.T ]?\d\d){0,3})?(?!\d)")


def has_asset_mark(path: Path) -> bool:
    return ASSET in str(path) and not path.exists()


def names_asset(path: Path, asset: str) -> bool:
    """Whether a plain path has the asset's name as a word, in its own name or its folder's."""
    tail = "/".join(path.parts[-2 - asset.count("/") :])
    return re.search(rf"(?i)(?<![^\W_]){re.escape(asset)}(?![^\W_])", tail) is not None


def asset_paths(path: Path, monitor: Monitor) -> dict[str, Path]:
    """In the order of the assets' names. Raises UserError where there is none."""
    topics = Topics(monitor)
    if not topics.per_asset:
        raise UserError(
            f"{path} names a history for each asset, but the monitor has no assets. "
            f"Put {ASSET} in `topic`, as in plant/{ASSET}/telemetry, or set `asset_field`."
        )
    pattern = _Pattern(path.expanduser())
    levels = topics.asset_levels + bool(monitor.asset_field)
    further = _FURTHER_LEVELS if monitor.asset_field and path.name != ASSET else 0
    found = pattern.assets(range(levels, levels + further + 1)) or pattern.assets(range(1, 2))
    if not found:
        raise UserError(f"{path} matches no file. {ASSET} stands for an asset's name.")
    return dict(sorted(found.items(), key=lambda item: by_number(item[0])))


def unfitted_assets(config: Config, fitted: Container[str]) -> Iterator[str]:
    """Notes, and no errors, since the agent runs without the histories."""
    for name, monitor in config.monitors.items():
        if monitor.history and has_asset_mark(monitor.history):
            try:
                assets = asset_paths(monitor.history, monitor)
            except UserError as error:
                yield f"{name}: {error}"
                continue
            if lacking := [asset for asset in assets if f"{name}.{asset}" not in fitted]:
                yield f"{name}: these assets have a history but no model of their own: {listed(lacking)}."


class _Pattern:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._folder = next(folder for folder in path.parents if folder.is_dir())
        """It is text, whatever brackets its name has."""
        self._text = str(path.relative_to(self._folder))

    def assets(self, depths: range) -> dict[str, Path]:
        """Those whose names have so many levels."""
        files: dict[tuple[str, ...], list[Path]] = {}
        for depth in depths:
            for marks, file in self._matches(depth):
                files.setdefault(marks, []).append(file)
        return {"/".join(marks): self._one_path(marks, own) for marks, own in files.items()}

    def _matches(self, depth: int) -> Iterator[tuple[tuple[str, ...], Path]]:
        """Each match, with what stands for each mark. As in a topic, there may be a mark for each level."""
        count = self._text.count(ASSET)
        levels = 1 if count == depth else depth
        spelled = self._regex(levels, repeats=count != depth)
        for file in matching(self._filled(["/".join("*" * levels)])):
            text = str(file.relative_to(self._folder))
            if is_hidden(Path(text)) or (self._path.name == ASSET and not file.is_dir()):
                continue
            # Beside a star the name takes all that it can, short of a date.
            undated = DATE.sub(lambda date: "\0" * len(date[0]), text)
            if match := spelled.fullmatch(undated) or spelled.fullmatch(text):
                yield match.groups(), file

    def _regex(self, levels: int, *, repeats: bool) -> re.Pattern[str]:
        name = "/".join([r"[^/\0]+"] * levels)
        pieces, spelled = [piece for piece in _PIECE.split(self._text) if piece], []
        for at, piece in enumerate(pieces):
            if piece != ASSET:
                is_set = _PIECE.fullmatch(piece) and piece.startswith("[")
                spelled.append("[^/]" if is_set else _WILDCARDS.get(piece, re.escape(piece)))
            elif repeats and ASSET in pieces[:at]:
                spelled.append(r"(?:\1)")
            else:
                start = "(?![-_. ])" * (pieces[:at][-1:] == ["*"])
                end = "(?<![-_. ])" * (pieces[at + 1 : at + 2] == ["*"])
                spelled.append(f"{start}({name}){end}")
        return re.compile("".join(spelled))

    def _one_path(self, marks: tuple[str, ...], files: list[Path]) -> Path:
        if len(files) == 1:
            return files[0]
        own = self._filled([glob.escape(mark) for mark in marks])
        if others := set(matching(own)) - set(files):
            raise UserError(
                f'in {self._path}, {min(others).name} may belong to "{marks[0]}" or to another asset. '
                f"Write ? for each letter that * stands for, or give each asset a folder: {ASSET}/*"
            )
        return own

    def _filled(self, marks: list[str]) -> Path:
        first, *pieces = self._text.split(ASSET)
        text = first + "".join(mark + piece for mark, piece in zip(cycle(marks), pieces))
        return Path(glob.escape(str(self._folder)), text)
