"""A folder of images as a camera's frames."""

from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from offnominal_agent.core.frame import IMAGE_FORMATS, Frame, mode_of
from offnominal_agent.core.message import MAX_PAYLOAD_BYTES
from offnominal_agent.core.words import NORMAL_WORDS
from offnominal_agent.errors import UserError
from offnominal_agent.files.paths import by_number, is_hidden, matching
from offnominal_agent.text import listed, printable

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff")
_NO_PRODUCTS = (*NORMAL_WORDS, "train", "test")


class ImageFolder:
    """A folder with all below it, a pattern, or one file. In order of name, with 2.jpg before 10.jpg.

    An image's product is the first of its folders that names one of the `modes`, or else its first subfolder.
    With no `modes` at all, it has none.
    """

    def __init__(self, path: Path, modes: Container[float | None] | None = None) -> None:
        path = path.expanduser()
        self._modes = modes
        self._base = next(each for each in (path, *path.parents) if each.is_dir())
        hidden = dict(_files(matching(path)))
        self.paths: list[Path] = []
        strays = []
        for file in sorted(hidden, key=by_number):
            if file.suffix.lower() in _SUFFIXES and not hidden[file]:
                self.paths.append(file)
            else:
                strays.append(printable(file))
        self.notes = [f"Skipped what is not a {IMAGE_FORMATS} image: {listed(strays)}."] if strays else []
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
            yield Frame(
                body,
                facts.st_mtime_ns // 1000,
                name=printable(path),
                oversized=oversized,
                mode=self._product(path),
            )

    @property
    def own_product(self) -> str | None:
        """For images that lie in the folder itself."""
        return _first_name([printable(self._base.absolute().name)])

    def _product(self, path: Path) -> str | None:
        if self._modes is None:
            return None
        below = [printable(each) for each in path.parent.relative_to(self._base).parts]
        above = [printable(each.name) for each in (self._base.absolute(), self._base.absolute().parent)]
        known = (each for each in (*below, *above) if mode_of(each) in self._modes)
        return next(known, None) or _first_name(below)


def _first_name(folders: list[str]) -> str | None:
    return next((each for each in folders if each.casefold() not in _NO_PRODUCTS), None)


def _files(matches: Iterable[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it is hidden."""
    for match in matches:
        for file in match.rglob("*") if match.is_dir() else [match]:
            if file.is_file():
                yield file, is_hidden(file.relative_to(match))
