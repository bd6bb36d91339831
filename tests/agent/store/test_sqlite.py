"""What the journal and the database have in common."""

import fcntl

import pytest

from offnominal_agent.errors import UserError
from offnominal_agent.store.database import Database
from offnominal_agent.store.sqlite import turn_file


def test_a_writer_keeps_others_out_until_its_commit_and_checkpoint_are_over(tmp_path):
    with Database(tmp_path) as database, turn_file(database.path).open("a") as other:
        with database.writing(), pytest.raises(BlockingIOError):
            fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_file_from_a_newer_version_is_refused(tmp_path):
    with Database(tmp_path) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="newer offnominal"):
        Database(tmp_path)
