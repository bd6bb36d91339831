"""A data folder as one ZIP file, made while the agent runs, and the way back."""

import os
import shutil
import sqlite3
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

from offnominal_agent.clock import now
from offnominal_agent.core.timestamps import iso_seconds
from offnominal_agent.errors import UserError
from offnominal_agent.store import drafts, space
from offnominal_agent.store.files import replacing
from offnominal_agent.store.salvage import SET_ASIDE
from offnominal_agent.store.sqlite import SIDE_FILES

_MARK = b"offnominal backup, format 1"
_DATABASE = "offnominal.db"
_FORMER = "before-restore-"


def back_up(data_dir: Path, target: Path, secrets: Collection[Path] = ()) -> int:
    """Returns the number of files. An earlier backup at `target` is replaced only by a complete one.

    The files in `secrets` are left out, should they lie in the data folder.
    """
    if not data_dir.is_dir():
        raise UserError(f"{data_dir} does not exist, so there is nothing to back up.")
    if target.exists() and target.stat().st_size and not _is_backup(target):
        raise UserError(f"{target} exists, and is not a backup. Name another file.")
    if not target.parent.is_dir():
        raise UserError(f"the folder {target.parent} does not exist.")
    with drafts.folder(target.parent) as scratch:
        _check_room(data_dir, target.parent)
        with replacing(target, mode=0o600) as file:
            return _pack(data_dir, file, scratch, {path.resolve() for path in secrets})


def restore(source: Path, data_dir: Path) -> Path | None:
    """Call it with no agent running. Returns the folder that holds what was replaced, if anything was."""
    if not _is_backup(source):
        raise UserError(f"{source} is not a file from `offnominal backup`, or has been cut short.")
    former = data_dir / f"{_FORMER}{iso_seconds(now()).replace(':', '')}"
    with drafts.folder(data_dir) as scratch:
        _unpack(source, scratch, data_dir.stat())
        arriving = [path.name for path in scratch.iterdir()]
        # A journal or a write-ahead log that stayed would be applied to a database that is not its own.
        bound = [_DATABASE, "models", *(journal.parent.name for journal in data_dir.glob("*/journal.db"))]
        names = {name + suffix for name in (*arriving, *bound) for suffix in ("", *SIDE_FILES)}
        leaving = [name for name in names if (data_dir / name).exists()]
        with drafts.undisturbed():
            if leaving:
                former.mkdir()
            for name in leaving:
                (data_dir / name).rename(former / name)
            for name in arriving:
                (scratch / name).rename(data_dir / name)
    os.sync()
    return former if leaving else None


def _check_room(data_dir: Path, folder: Path) -> None:
    """Retention would remove history to make room for a backup on the data folder's own disk."""
    if folder.stat().st_dev != data_dir.stat().st_dev:
        return
    needed = 2 * sum(path.stat().st_size for path in data_dir.glob(_DATABASE))
    if needed > max(space.spare(data_dir), space.floor(data_dir)):
        raise UserError(
            f"the disk that holds {data_dir} cannot spare the {needed / 1e6:,.0f} MB that a backup needs. "
            "Save it to another disk."
        )


def _pack(data_dir: Path, file: BinaryIO, scratch: Path, secrets: Collection[Path]) -> int:
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        archive.comment = _MARK
        # What points goes before what it points to: a journal to the database, `current` to a model.
        for pointers in (True, False):
            for path in _files(data_dir):
                if (path.name in ("journal.db", "current")) == pointers and path.resolve() not in secrets:
                    _add(archive, path, path.relative_to(data_dir), scratch)
        return len(archive.namelist())


def _is_backup(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment == _MARK
    return False


def _files(data_dir: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for folder, folders, names in os.walk(data_dir, onerror=refuse, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith((".", _FORMER, "lost+found")))
        for name in sorted(names):
            passing = name.startswith(".") or name.endswith((*SIDE_FILES, ".turn", "lock"))
            if not passing and SET_ASIDE not in name and Path(folder, name).is_file():
                yield Path(folder, name)


def _add(archive: zipfile.ZipFile, path: Path, name: Path, scratch: Path) -> None:
    if path.suffix == ".db":
        snapshot = scratch / "snapshot"
        _snapshot(path, snapshot)
        with closing(sqlite3.connect(snapshot)) as copy:
            copy.execute("PRAGMA journal_mode = WAL")
        shutil.copymode(path, snapshot)
        archive.write(snapshot, name)
        snapshot.unlink()
        return
    # An old model may be pruned meanwhile.
    with suppress(FileNotFoundError):
        if not _is_backup(path):
            archive.write(path, name)


def _snapshot(path: Path, snapshot: Path) -> None:
    with closing(sqlite3.connect(path, timeout=30)) as live:
        # A signal's handler can run only when SQLite calls back.
        live.set_progress_handler(lambda: None, 1000)
        try:
            # One read transaction. Unlike a copy of pages it reads each row, so it fails on a damaged file.
            live.execute("VACUUM INTO ?", (str(snapshot),))
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT:
                raise KeyboardInterrupt from None
            raise


def _unpack(source: Path, folder: Path, owner: os.stat_result) -> None:
    try:
        with zipfile.ZipFile(source) as archive:
            for member in archive.infolist():
                Path(archive.extract(member, folder)).chmod(member.external_attr >> 16 & 0o777)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(f"{source} is damaged ({error}). Nothing was changed.") from None
    if os.geteuid() == 0:
        for path in folder.rglob("*"):
            os.chown(path, owner.st_uid, owner.st_gid)
