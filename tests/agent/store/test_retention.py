"""What is removed as history grows and ages, and what never is."""

import numpy as np
import pytest

from offnominal_agent.config import Duration
from offnominal_agent.config.schema import Retention
from offnominal_agent.core.episodes.episode import Episode
from offnominal_agent.core.samples import SECOND
from offnominal_agent.store import episodes, labels, retention, trend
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
                "INSERT INTO frames VALUES (NULL, ?, ?, 'normal', NULL, x'00')", monitor, start + 5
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
