"""A folder of images as a camera's frames."""

import glob
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from offnominal_agent.core.camera.frame import Frame
from offnominal_agent.core.message import MAX_PAYLOAD_BYTES
from offnominal_agent.errors import UserError

_SUFFIXES = (".jpg", ".jpeg", ".png")
_MOST_NAMED = 10


class ImageFolder:
    """A folder with all below it, a pattern, or one file. In order of name, with 2.jpg before 10.jpg."""

    def __init__(self, path: Path) -> None:
        path = path.expanduser()
        # Path.glob takes no absolute pattern.
        matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        self.paths: list[Path] = []
        strays = []
        for file, hidden in sorted(dict(_files(matches)).items(), key=lambda found: _by_number(found[0])):
            if file.suffix.lower() in _SUFFIXES and not hidden:
                self.paths.append(file)
            else:
                strays.append(name_of(file))
        self.notes = [f"Skipped what is not a JPEG or PNG image: {listed(strays)}."] if strays else []
        if not self.paths:
            problem = f"{path} holds no {', '.join(_SUFFIXES)} file. Give a folder of images, or a pattern."
            raise UserError(" ".join([problem, *self.notes]))

    def __len__(self) -> int:
        return len(self.paths)

    def __iter__(self) -> Iterator[Frame]:
        """Each frame has the time at which its file was last changed."""
        for path in self.paths:
            try:
                facts = path.stat()
                oversized = facts.st_size > MAX_PAYLOAD_BYTES
                body = b"" if oversized else path.read_bytes()
            except OSError as error:
                raise UserError(f"cannot read {path}: {error.strerror}") from None
            yield Frame(body, facts.st_mtime_ns // 1000, name=name_of(path), oversized=oversized)


def name_of(path: Path) -> str:
    """Safe to print, whatever the file is called."""
    return "".join(letter if letter.isprintable() else "?" for letter in str(path))


def listed(names: list[str]) -> str:
    more = f", and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _files(matches: Iterable[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it is hidden, as thumbnails and macOS's "._" copies are."""
    for match in matches:
        for file in match.rglob("*") if match.is_dir() else [match]:
            if file.is_file():
                yield file, any(part.startswith(".") for part in file.relative_to(match).parts)


def _by_number(path: Path) -> list[str | int]:
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", str(path)))]
