"""A data folder into a file, and back."""

import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from offnominal_agent.core.message import Message
from offnominal_agent.errors import UserError
from offnominal_agent.store import checkpoints, drafts
from offnominal_agent.store.backup import back_up, restore
from offnominal_agent.store.database import Database
from offnominal_agent.store.journal import Journal


def set_position(database, batch):
    with database.writing():
        checkpoints.save_position(database, "worker", batch)


def position(folder):
    with Database(folder) as database:
        return checkpoints.position(database, "worker")


@pytest.fixture
def data_dir(tmp_path):
    folder = tmp_path / "data"
    (folder / "models/pump").mkdir(parents=True)
    (folder / "models/pump/current").write_text("version one")
    (folder / "users.json").touch(0o600)
    with Database(folder) as database:
        set_position(database, 1)
    return folder


def test_a_backup_holds_every_commit_and_nothing_of_an_open_transaction(data_dir, tmp_path):
    with Database(data_dir) as database:
        set_position(database, 2)
        with database.writing():
            checkpoints.save_position(database, "worker", 3)
            back_up(data_dir, tmp_path / "backup")
    (new := tmp_path / "new").mkdir()
    assert restore(tmp_path / "backup", new) is None
    assert position(new) == 2
    assert (new / "models/pump/current").read_text() == "version one"
    assert {path.stat().st_mode & 0o777 for path in (new / "users.json", tmp_path / "backup")} == {0o600}
    with Database(new) as database:
        assert database.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
        assert database.execute("PRAGMA auto_vacuum").fetchone()[0] == 2


def test_a_restore_keeps_what_it_replaces_and_leaves_no_newer_journal(data_dir, tmp_path):
    back_up(data_dir, tmp_path / "backup")
    with Database(data_dir) as database, Journal(data_dir / "agent") as journal:
        set_position(database, 2)
        journal.append({"sensors": [Message("plant/pump", b"1", 1)]}, {})
    former = restore(tmp_path / "backup", data_dir)
    assert (position(data_dir), position(former)) == (1, 2)
    assert not (data_dir / "agent").exists()


def test_a_backup_inside_the_data_folder_does_not_hold_the_one_before(data_dir):
    assert back_up(data_dir, data_dir / "monday") == back_up(data_dir, data_dir / "tuesday") == 3


def test_a_backup_replaces_only_a_backup(data_dir):
    with pytest.raises(UserError, match="is not a backup"):
        back_up(data_dir, data_dir / "offnominal.db")
    assert position(data_dir) == 1


@pytest.mark.parametrize(
    "spoil", [lambda body: body[:-100], lambda body: body.replace(b"ion one", b"ion two")]
)
def test_a_damaged_backup_changes_nothing(data_dir, tmp_path, spoil):
    back_up(data_dir, file := tmp_path / "backup")
    file.write_bytes(spoil(file.read_bytes()))
    before = sorted(data_dir.rglob("*"))
    with pytest.raises(UserError, match=r"cut short|damaged"):
        restore(file, data_dir)
    assert sorted(data_dir.rglob("*")) == before


def interrupted(call, at, number):
    """Runs `call` in a process that gets a signal when it first comes to the function `at`."""
    script = f"""
import os, pathlib, signal, zipfile
signal.signal(signal.SIGHUP, signal.SIG_DFL)
from pathlib import Path, PosixPath
from offnominal_agent.store.backup import back_up, restore
def signalled(*arguments, sound={at}):
    os.kill(os.getpid(), {number:d})
    return sound(*arguments)
{at} = signalled
{call}
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -number


def hidden(folder):
    return list(folder.rglob(".*"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_backup_that_is_stopped_leaves_only_the_one_before(data_dir, tmp_path, number):
    target = tmp_path / "edge.zip"
    back_up(data_dir, target)
    before = target.read_bytes()
    interrupted(f"back_up({data_dir!r}, {target!r})", "zipfile.ZipFile.write", number)
    assert not hidden(tmp_path)
    assert target.read_bytes() == before


def test_what_a_killed_backup_left_goes_with_the_next_and_a_running_one_is_left_alone(data_dir, tmp_path):
    target = tmp_path / "edge.zip"
    interrupted(f"back_up({data_dir!r}, {target!r})", "zipfile.ZipFile.write", signal.SIGKILL)
    assert hidden(tmp_path)
    back_up(data_dir, target)
    assert not hidden(tmp_path)
    with drafts.folder(tmp_path) as running:
        back_up(data_dir, target)
        assert running.exists()


@pytest.mark.parametrize(("at", "expected"), [("zipfile.ZipFile.extract", 2), ("pathlib.Path.rename", 1)])
def test_a_restore_that_is_stopped_has_happened_wholly_or_not_at_all(data_dir, tmp_path, at, expected):
    back_up(data_dir, tmp_path / "edge.zip")
    with Database(data_dir) as database:
        set_position(database, 2)
    interrupted(f"restore({tmp_path / 'edge.zip'!r}, {data_dir!r})", at, signal.SIGTERM)
    assert not hidden(tmp_path)
    assert position(data_dir) == expected
    assert (data_dir / "models/pump/current").exists()


def test_a_backup_does_not_push_history_off_its_own_disk(data_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=1e6, free=5e5))
    with pytest.raises(UserError, match="another disk"):
        back_up(data_dir, tmp_path / "edge.zip")
