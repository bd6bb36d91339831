"""Episodes that are revised while they are open, and those that format 1 stored."""

import sqlite3

import pytest

from offnominal_agent.config.schema import Retention
from offnominal_agent.core.episodes.episode import Driver, Episode
from offnominal_agent.core.limits import Limits
from offnominal_agent.core.timestamps import iso
from offnominal_agent.runtime.db_metrics import read_records
from offnominal_agent.store import backup, episodes, labels, retention, salvage
from offnominal_agent.store.database import Database
from offnominal_agent.store.packing import pack
from tests.support import labelling
from tests.support.episodes import DAY, START, change, fixed_limit, new_conditions

OLD_TIMES = [(iso(START), iso(START)), (iso(START), None)]


class Released(Database):
    migrations = Database.migrations[:1]


@pytest.fixture
def database(tmp_path):
    with Database(tmp_path) as opened:
        yield opened


@pytest.fixture
def released(tmp_path):
    """A data folder in format 1, in which episode 1 is open for review and episode 2 is an open alarm."""
    columns = "monitor, kind, verdict, started, ended, open, steps, summary, model, drivers, look, recorded"
    drivers = '[{"channel": "flow", "share": 1.0, "actual": 26.0, "expected": 30.0}]'
    with Released(tmp_path / "old") as old, old.writing():
        for verdict in ("review", "anomaly"):
            values = "'pump', 'machine', ?1, ?2, ?2, 1, 1, '', 'v1', ?3, 'flow low', 0"
            old.execute(f"INSERT INTO episodes ({columns}) VALUES ({values})", verdict, START, drivers)
    return tmp_path / "old"


def save(database, episode):
    with database.writing():
        return episodes.save(database, "pump", episode)


def times_in(folder):
    with Database(folder) as database:
        assert database.execute("PRAGMA user_version").fetchone()[0] == 4
        return [(each["raised"], each["alarmed"]) for each in episodes.find(database)]


def test_old_episodes_are_dated_by_their_start_and_their_drivers_have_every_field(released):
    assert times_in(released) == OLD_TIMES
    with Database(released) as database:
        [driver] = episodes.get(database, 1)["drivers"]
    assert (driver["actual"], driver["unit"], driver["per_day"]) == (26, "", None)


def test_a_backup_in_format_1_is_restored_over_format_2_and_migrated(released, tmp_path):
    backup.back_up(released, tmp_path / "old.zip")
    Database(tmp_path / "new").close()
    backup.restore(tmp_path / "old.zip", tmp_path / "new")
    assert times_in(tmp_path / "new") == OLD_TIMES


@pytest.mark.parametrize("migrated", [False, True])
@pytest.mark.parametrize("lost_bytes", [0, 4096])
def test_a_salvaged_file_of_either_format_has_its_times(released, migrated, lost_bytes):
    with Released(released) as old, old.writing():
        old.execute("INSERT INTO evidence VALUES (1, ?)", pack(bytes(100_000)))
    if migrated:
        Database(released).close()
    with (released / "offnominal.db").open("r+b") as file:
        file.write(b"?" * lost_bytes)
    salvage.salvage(released / "offnominal.db", Database)
    assert times_in(released) == OLD_TIMES


def test_a_scrape_reads_format_1_and_leaves_it_so(released):
    assert read_records(released).queue["pump"]["anomaly"].episodes == 1
    Released(released).close()


def test_a_migration_that_fails_leaves_format_1_whole(released):
    class Failing(Database):
        migrations = (Database.migrations[0], f"{Database.migrations[1]}; SELECT nonsense")

    with pytest.raises(sqlite3.OperationalError):
        Failing(released)
    assert times_in(released) == OLD_TIMES


def test_an_episode_from_a_released_checkpoint_keeps_its_times_and_is_counted_once(released):
    with Database(released) as database:
        reached = [
            save(database, Episode(id=number, verdict="anomaly", started=START, ended=START + DAY)).reached
            for number in (2, 1)
        ]
    assert reached == [set(), {"anomaly"}]
    assert times_in(released) == [OLD_TIMES[0], (iso(START), iso(START + DAY))]


def test_a_revised_start_and_kind_are_saved_and_the_new_kind_is_news(database):
    episode = Episode(verdict="review", started=START + DAY, ended=START + DAY, peak=4, limits=Limits(3, 5))
    save(database, episode)
    news = save(database, change(id=episode.id)).news
    assert (news["kind"], news["started"], news["alarm_limit"]) == ("change", iso(START), None)


def test_normal_is_withdrawn_only_when_the_verdict_gets_worse(database):
    episode = change("anomaly")
    save(database, episode)
    labelling.label(database, [episode.id], labels.Label("normal"), "someone")
    for episode.verdict, label in (("review", "normal"), ("anomaly", None)):
        assert save(database, episode).news["label"] == label


def test_looks_hold_no_numbers_and_keep_the_causes_apart(database):
    sudden = Episode(verdict="review", started=0, ended=0, peak=4, drivers=change().drivers)
    grown = change(summary="more", drivers=[Driver("bearing_temp", 1.0, 70, 61, "°C", 1.5)])
    made = (sudden, change(), grown, fixed_limit(), new_conditions(), new_conditions(-20))
    assert [save(database, each).news["look"] for each in made] == [
        "bearing_temp high",
        *["lasting change: bearing_temp high"] * 2,
        "fixed limit: bearing_temp high",
        *["unknown conditions: ambient low"] * 2,
    ]


def test_the_labels_of_any_number_of_episodes_take_one_query(database):
    for _ in range(3):
        save(database, change())
    labelling.label(database, [2], labels.Label("sensor"), "someone")
    statements = []
    database.connection.set_trace_callback(statements.append)
    assert episodes.labels_of(database, range(2, 300_000)) == {2: "sensor", 3: None}
    assert len(statements) == 1
    assert episodes.labels_of(database, []) == {}


def test_retention_leaves_an_open_episode_and_its_evidence_however_old(database):
    episode = change()
    save(database, episode)
    list(retention.trim(database, Retention(history_gb=1e-9, frames_gb=1e-9), START + 4000 * DAY))
    assert episodes.get(database, episode.id)["open"]
    assert episodes.evidence(database, episode.id)
