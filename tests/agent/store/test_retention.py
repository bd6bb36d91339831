"""What is removed as history grows and ages, and what never is."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from offnominal_agent.config import Duration
from offnominal_agent.config.schema import Retention
from offnominal_agent.core.episodes.episode import Episode, Evidence
from offnominal_agent.core.samples import SECOND
from offnominal_agent.store import episodes, labels, retention, space, trend
from offnominal_agent.store.database import Database
from tests.support import labelling

DAY = 86_400 * SECOND
TODAY = 21_000 * DAY
TEN_DAYS = Retention(age=Duration(10 * 86_400))


@pytest.fixture
def database(tmp_path):
    with Database(tmp_path) as opened:
        yield opened


def record(database, monitor, days_ago, size=100):
    """A day's history, a frame and a point of trend for each of these days."""
    with database.writing():
        for start in (TODAY - each * DAY for each in days_ago):
            chunk = monitor, start, start + DAY - 1, start, size
            database.execute("INSERT INTO history VALUES (NULL, ?, ?, ?, ?, 1, 1, zeroblob(?))", *chunk)
            database.execute(
                "INSERT INTO frames VALUES (NULL, ?, ?, 'normal', NULL, x'00', NULL)", monitor, start + 5
            )
            trend.add(database, monitor, start, 1.0, 1.0, 1)


def add_episode(database, days_ago, label):
    start = TODAY - days_ago * DAY
    episode = Episode(verdict="anomaly", started=start + 2, ended=start + 9, open=False, pictures={"a": b"!"})
    with database.writing():
        episodes.save(database, "pump", episode)
    labelling.label(database, [episode.id], labels.Label(label), "someone")
    return episode.id


def days(database, monitor="pump", query="SELECT first FROM history"):
    rows = database.execute(f"{query} WHERE monitor = ?", monitor)
    return sorted(round((TODAY - time) / DAY) for (time,) in rows)


def test_old_history_frames_and_trend_go(database):
    record(database, "pump", range(30, -1, -1))
    list(retention.trim(database, TEN_DAYS, TODAY))
    for query in ("SELECT first FROM history", "SELECT time FROM frames", "SELECT minute * 60e6 FROM trend"):
        assert days(database, query=query) == list(range(11))


@pytest.mark.parametrize("rule", [TEN_DAYS, Retention(history_gb=1000e-9)])
def test_a_labelled_episode_keeps_its_history_and_every_episode_its_evidence(database, rule):
    record(database, "pump", range(30, 0, -1))
    labelled, unlabelled = add_episode(database, 25, "fault"), add_episode(database, 18, None)
    list(retention.trim(database, rule, TODAY))
    assert days(database) == [*range(1, 11), 24, 25, 26]
    assert 25 in days(database, query="SELECT time FROM frames")
    assert episodes.get(database, labelled)["label"] == "fault"
    assert episodes.picture_names(database, unlabelled) == ["a"]


def test_the_budget_falls_on_the_largest_in_small_steps_and_the_file_shrinks(database, tmp_path):
    record(database, "slow", range(300, 200, -1))
    record(database, "pump", range(40, 0, -1), size=1_000_000)
    left = [len(days(database)) for _ in retention.trim(database, Retention(history_gb=0.0051), TODAY)]
    assert days(database) == [1, 2, 3, 4, 5]
    assert len(days(database, "slow")) == 100
    assert -np.diff([40, *left]).min() < 10
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 7_000_000


def test_what_was_recorded_under_a_clock_of_1970_is_not_old(database):
    record(database, "pump", [3, 21_000, 1])
    list(retention.trim(database, TEN_DAYS, TODAY))
    assert days(database) == [1, 3, 21_000]


def test_a_camera_whose_clock_is_years_behind_keeps_its_latest_frames(database):
    record(database, "camera", [5020, 5001, 5000])
    list(retention.trim(database, TEN_DAYS, TODAY))
    assert days(database, "camera", "SELECT time FROM frames") == [5000, 5001]


def test_a_clock_that_jumps_years_ahead_does_not_age_everything(tmp_path, monkeypatch):
    def believed(clock, running_for=SECOND):
        monkeypatch.setattr(retention, "now", lambda: clock)
        return retention.believable_time(tmp_path, running_for)

    assert believed(DAY) == DAY
    assert believed(TODAY) == TODAY
    assert believed(TODAY + 9000 * DAY) < TODAY + DAY
    assert believed(DAY) == DAY
    assert believed(TODAY + 3 * DAY, running_for=DAY) == TODAY + 3 * DAY


def test_frames_are_held_to_a_budget_of_their_own(database):
    record(database, "pump", range(30, 0, -1))
    add_episode(database, 25, "fault")
    list(retention.trim(database, Retention(frames_gb=4.5e-9), TODAY))
    assert days(database, query="SELECT time FROM frames") == [1, 2, 3, 4, 25]
    assert len(days(database)) == 30


def test_only_a_busy_cameras_oldest_unlabelled_episodes_lose_their_full_size_frame(database):
    with database.writing():
        for camera in ["line", "quiet", *["line"] * 4]:
            pictures = {"original": bytes(1000), "frame": b"!"}
            episodes.save(
                database, camera, Episode(verdict="review", started=1, ended=1, open=False, pictures=pictures)
            )
    labelling.label(database, [1], labels.Label("fault"), "test")
    list(retention.trim(database, Retention(frames_gb=3500 / 1e9), TODAY))
    kept = [episodes.picture_names(database, number) for number in range(1, 7)]
    assert kept == [["frame", "original"]] * 2 + [["frame"]] * 2 + [["frame", "original"]] * 2


def flag_parts(database, camera, count, *, is_open=False):
    evidence = Evidence(("a",), *[np.zeros(1)] * 4)
    with database.writing():
        for _ in range(count):
            pictures = {"frame": bytes(5000), "heat": bytes(4000), "original": b"!"}
            part = Episode(
                verdict="review", started=1, ended=1, open=is_open, pictures=pictures, evidence=evidence
            )
            episodes.save(database, camera, part)


def test_the_oldest_unlabelled_episodes_of_a_busy_camera_lose_their_evidence_and_stay(database):
    flag_parts(database, "quiet", 1)
    flag_parts(database, "line", 1, is_open=True)
    flag_parts(database, "line", 6)
    labelling.label(database, [4], labels.Label("normal"), "test")
    list(retention.trim(database, Retention(evidence_gb=30_000 / 1e9), TODAY))
    numbers = range(1, 9)
    assert [each for each in numbers if "frame" in episodes.picture_names(database, each)] == [1, 2, 4, 7, 8]
    assert [each for each in numbers if episodes.evidence(database, each)] == [1, 2, 4, 7, 8]
    assert episodes.picture_names(database, 3) == ["original"]
    assert len(episodes.find(database)) == 8


def test_a_label_given_while_history_is_being_removed_still_keeps_it(database):
    record(database, "pump", range(40, 0, -1), size=1_000_000)
    steps = retention.trim(database, Retention(history_gb=0.002), TODAY)
    next(steps)
    add_episode(database, 20, "fault")
    list(steps)
    assert days(database) == [1, 2, 19, 20, 21]


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """One of 100 MB that holds the data folder, and so many `other` bytes."""
    disk = SimpleNamespace(total=100e6, other=0)

    def usage(_):
        used = disk.other + sum(path.stat().st_size for path in tmp_path.iterdir())
        return SimpleNamespace(total=disk.total, free=max(disk.total - used, 0))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    return disk


def make_room(database):
    made = retention.RoomMade()
    list(retention.make_room(database, made))
    return made


def test_the_largest_history_makes_room_before_intake_has_to_pause(database, disk, tmp_path):
    record(database, "slow", range(300, 200, -1))
    record(database, "pump", range(32, 0, -1), size=1_000_000)
    add_episode(database, 30, "fault")
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert not make_room(database).removed
    disk.other = 35e6
    assert not space.is_nearly_full(tmp_path)
    made = make_room(database)
    assert (dict(made.removed), made.is_at_floor) == ({"history": 13e6}, False)
    assert not space.shortfall(tmp_path)
    assert days(database) == [*range(1, 17), 29, 30, 31]
    assert len(days(database, "slow")) == 100


def test_something_else_that_fills_the_disk_leaves_the_newest_history_and_all_labelled_work(database, disk):
    record(database, "pump", range(30, 0, -1), size=1_000_000)
    labelled = add_episode(database, 25, "fault")
    disk.other = disk.total
    assert make_room(database).is_at_floor
    assert not make_room(database).removed
    assert days(database) == [*range(1, 10), 24, 25, 26]
    assert episodes.picture_names(database, labelled) == ["a"]


def test_pictures_and_the_trend_make_room_too(database, disk):
    disk.total = disk.other = 10e6
    flag_parts(database, "line", 200)
    with database.writing():
        for minute in range(30 * 1440):
            trend.add(database, "pump", TODAY + minute * 60 * SECOND, 1.0, 1.0, 1)
    assert make_room(database).removed.keys() == {"evidence", "the score trend"}
    assert "frame" in episodes.picture_names(database, 200)
    assert trend.read(database, "pump", 0)[-1][0] == TODAY + 30 * DAY - 60 * SECOND


def test_a_reader_that_keeps_the_file_from_shrinking_costs_no_further_history(database, disk, tmp_path):
    record(database, "pump", range(32, 0, -1), size=1_000_000)
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    disk.other = 35e6
    with Database(tmp_path) as reader, reader.reading():
        days(reader)
        assert make_room(database).removed
        assert not make_room(database).removed
        assert not space.is_nearly_full(tmp_path)
    assert not make_room(database).removed
    assert not space.shortfall(tmp_path)
