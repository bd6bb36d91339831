"""Damaged files: finding the damage, and keeping what can be read."""

import os
import random
import sqlite3

import pytest

from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.message import Message
from offnominal_agent.store import checkpoints, episodes, labels, salvage
from offnominal_agent.store.database import Database
from offnominal_agent.store.journal import Journal
from tests.support import labelling

PAGE = 4096
COUNT = 1000


@pytest.fixture
def path(tmp_path):
    with Database(tmp_path) as database:
        with database.writing():
            for number in range(1, COUNT + 1):
                episode = Episode(verdict="review", started=number, ended=number, summary=f"pump {number:04}")
                episodes.save(database, "pump", episode)
        labelling.label(database, range(1, COUNT + 1), labels.Label("fault"), "someone")
    return database.path


def spoil(path, page, filling=b"?" * PAGE):
    with path.open("r+b") as file:
        file.seek(page * PAGE)
        file.write(filling)


def salvaged_labels(path):
    assert salvage.damage(path)
    before = path.read_bytes()
    assert salvage.salvage(path, Database).read_bytes() == before
    assert salvage.damage(path) is None
    with Database(path.parent) as database:
        return [number for (number,) in database.execute("SELECT id FROM episodes WHERE label = 'fault'")]


def test_a_sound_file_shows_no_damage(path):
    assert salvage.damage(path) is None


def test_only_the_rows_of_a_spoiled_page_are_lost(path):
    with Database(path.parent) as database:
        database.execute("VACUUM")
    content = path.read_bytes()
    page = content.index(b"pump 0500") // PAGE
    on_page = content[page * PAGE : (page + 1) * PAGE].count(b"pump 0") // 2
    spoil(path, page)
    assert len(salvaged_labels(path)) == COUNT - on_page


def test_a_lost_header_costs_nothing(path):
    spoil(path, 0)
    assert len(salvaged_labels(path)) == COUNT


def test_a_file_that_was_cut_short_keeps_its_beginning(path):
    os.truncate(path, path.stat().st_size // 2)
    assert 1 in salvaged_labels(path)


@pytest.mark.parametrize("seed", range(8))
def test_any_damage_ends_in_a_file_that_works(path, seed):
    chance, pages = random.Random(seed), path.stat().st_size // PAGE
    for page in chance.sample(range(pages), [3, 10, 40, pages][seed % 4]):
        spoil(path, page, chance.randbytes(PAGE))
    assert set(salvaged_labels(path)) <= set(range(1, COUNT + 1))


def test_a_journal_loses_only_the_batch_that_cannot_be_decoded(tmp_path):
    with Journal(tmp_path) as journal:
        for payload in (b"1", b"2", b"3"):
            journal.append({"sensors": [Message("plant/pump", payload, 1)]}, {})
        journal.execute("UPDATE batches SET body = x'c1' WHERE id = (SELECT min(id) FROM batches)")
    assert salvage.damage(journal.path)
    with Journal(tmp_path) as reader:
        salvage.salvage(journal.path, Journal)
        with pytest.raises(sqlite3.OperationalError, match="replaced"):
            reader.read("sensors", 0, 1000)
    with Journal(tmp_path) as journal:
        assert [message.payload for message in journal.read("sensors", 0, 1000)[1]] == [b"2", b"3"]


def test_a_process_that_still_has_the_old_file_cannot_write_to_it(path):
    with Database(path.parent) as old:
        salvage.salvage(path, Database)
        with pytest.raises(sqlite3.OperationalError, match="replaced"):
            labelling.label(old, [1], labels.Label("normal"), "someone")


def test_an_unreadable_checkpoint_ends_its_episodes_and_starts_afresh(path):
    with Database(path.parent) as database:
        database.execute("INSERT INTO checkpoints VALUES ('pump', x'c1')")
        assert checkpoints.load(database, "pump", dict) is None
        assert not episodes.get(database, 1)["open"]
