"""A data folder into a file, and back."""

import pytest

from offnominal_agent.core.message import Message
from offnominal_agent.errors import UserError
from offnominal_agent.store import checkpoints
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
