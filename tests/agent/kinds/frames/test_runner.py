import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from offnominal_agent import kinds
from offnominal_agent.clock import now
from offnominal_agent.config import Config, Duration
from offnominal_agent.core.message import Message
from offnominal_agent.core.samples import DAY, HOUR, SECOND
from offnominal_agent.kinds import forgetting, runner
from offnominal_agent.runtime.watchdog import Guard
from offnominal_agent.runtime.workers.cursor import JournalCursor
from offnominal_agent.runtime.workers.model_cache import ModelCache
from offnominal_agent.store import episodes, frames
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_agent.store.journal import Journal
from offnominal_detectors import conformance
from offnominal_detectors.contract import Explanation
from offnominal_detectors.ensemble import MaxEnsemble
from offnominal_training.data.learnable import trusted_frames
from tests.support.cameras import Comparer, camera, encoded, good, install, scene
from tests.support.models import fit_frames

STAINED = [encoded(scene(seed, spot=(2, 54))) for seed in range(500, 510)]
DARK, WHITE = encoded(scene(1) // 8), encoded(np.full((48, 64), 255, np.uint8))
CUT = encoded(scene(2), "JPEG", quality=95)[:700] + b"\xff\xd9"


class Line:
    """A runner with its database, driven as the worker drives it."""

    def __init__(self, folder, database, fitted=True, **settings):
        monitor = camera(**{"alarm_rate": 1e-9, "review_rate": 1e-6, **settings})
        self.config, self.database = Config(data_dir=folder, monitors={"cam": monitor}), database
        self.clock, self.guard = now(), Guard()
        if fitted:
            bundles = Bundles(folder, "cam")
            bundles.activate(bundles.save(fit_frames(monitor, good(60))).version)
        self.restart()

    def restart(self):
        context = runner.WorkerContext(
            self.config, self.database, self.guard.heartbeat, ModelCache(self.config, self.guard).current
        )
        self.outbox = context.outbox
        self.runner = kinds.of(self.config.monitors["cam"]).runner(context, "cam")
        self.runner.refresh()

    def send(self, payloads, topic="line/camera", step=1000, **marks):
        """One at a time."""
        for payload in payloads:
            self.clock += step
            self.runner.take([Message(topic, payload, self.clock, **marks)])
            self.runner.catch_up(False)
        return self.save()

    def save(self):
        with self.database.writing():
            self.runner.save({})
        return self.runner.statuses()[0]

    @property
    def episodes(self):
        return episodes.find(self.database)[::-1]

    def pictures(self, episode):
        names = episodes.picture_names(self.database, episode["id"])
        return {name: episodes.picture(self.database, episode["id"], name) for name in names}


@pytest.fixture
def camera_line(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)
    with Database(tmp_path) as database:
        yield lambda **settings: Line(tmp_path, database, **settings)


@pytest.mark.parametrize("options", [{}, {"mute": True}, {"cells": 8}])
def test_each_defective_part_is_an_episode_that_shows_where(camera_line, options):
    line = camera_line(options=options)
    assert line.send([*good(2, 100), *STAINED[:2]]).state == "anomaly"
    assert line.send(good(1, 102)).state == "normal"
    assert [(each["verdict"], each["summary"], each["open"]) for each in line.episodes] == 2 * [
        ("anomaly", "Differs from normal at the top right", False)
    ]
    pictures = line.pictures(line.episodes[1])
    assert set(pictures) == {"frame", "heat", "normal", "original"}
    assert pictures["original"] == STAINED[1]
    heat = np.asarray(Image.open(io.BytesIO(pictures["heat"])))
    assert heat.shape == (48, 64, 4)
    assert heat[6, 58, 3] > 100
    assert not heat[24:, :, 3].any()


def test_a_run_of_video_frames_is_one_episode_across_a_restart(camera_line):
    line = camera_line(feed="video")
    line.send([*STAINED[:3], *good(1, 100)])
    line.restart()
    line.send([*STAINED[3:], *good(3, 101)])
    [episode] = line.episodes
    assert (episode["steps"], episode["open"]) == (10, False)
    assert set(line.pictures(episode)) >= {"frame", "heat", "frame-2", "frame-3", "frame-4"}


def test_video_skips_to_the_newest_frame_and_counts_the_rest(camera_line):
    line = camera_line(feed="video")
    line.runner.take([Message("line/camera", body, now()) for body in [*good(5, 100), STAINED[0], b"hello"]])
    line.save()
    line.restart()
    line.runner.catch_up(False)
    tally = line.save().tally
    assert (tally.received, tally.skipped, tally.refused["unreadable"]) == (7, 5, 1)
    assert tally.verdicts == {"unknown": 0, "normal": 0, "review": 0, "anomaly": 1}


@pytest.mark.parametrize(
    ("payloads", "marks", "words"),
    [
        ([CUT, CUT[:-2]], {}, "cut off"),
        ([DARK] * 6, {}, "dark"),
        ([WHITE], {}, "blown out"),
        ([b""], {"oversized": True}, "oversized"),
    ],
    ids=["cut", "dark", "white", "oversized"],
)
def test_a_faulty_frame_is_an_instrument_episode_and_is_not_recorded(camera_line, payloads, marks, words):
    line = camera_line()
    status = line.send(payloads, **marks)
    assert (status.state, status.tally.verdicts["unknown"]) == ("bad_input", len(payloads))
    assert words in status.detail
    assert len(frames.index(line.database, "cam")) == 0
    line.restart()
    assert line.send(good(3, 100)).state == "normal"
    assert [(each["kind"], each["verdict"], each["open"]) for each in line.episodes] == [
        ("instrument", "unknown", False)
    ]


def test_a_frame_sent_twice_is_scored_and_one_that_keeps_coming_is_frozen(camera_line):
    line = camera_line()
    assert line.send([STAINED[0]] * 2).tally.verdicts["anomaly"] == 2
    assert len(line.episodes) == 1
    assert "frozen" in line.send(good(1, 100) * 8).detail
    assert [each["kind"] for each in line.episodes] == ["machine", "instrument"]
    assert len(frames.index(line.database, "cam")) == 2


def test_a_retained_frame_is_no_alarm_and_no_sign_of_life(camera_line):
    line = camera_line()
    status = line.send([STAINED[0]] * 3, retained=True)
    assert (status.state, status.last_sample, status.tally.processed) == ("waiting", None, 0)
    assert not line.episodes


def test_with_no_model_it_records_and_says_so(camera_line):
    line = camera_line(fitted=False, feed="video")
    status = line.send(good(20), step=SECOND // 4)
    assert (status.state, status.tally.verdicts["unknown"]) == ("no_model", 20)
    assert status.detail.startswith("recording")
    assert [
        frame.body for frame in frames.read(line.database, "cam", trusted_frames(line.database, "cam"))
    ] == good(20)[::4]
    assert "dark, and such frames are not recorded" in line.send([encoded(scene(1) // 16)]).detail


def test_a_flagged_frame_is_trusted_only_once_labelled_normal(camera_line):
    line = camera_line()
    line.send([*STAINED[:3], *good(1, 100)])
    for episode, label in zip(line.episodes, ["normal", "fault"], strict=False):
        line.database.execute("UPDATE episodes SET label = ? WHERE id = ?", label, episode["id"])
    assert [
        frame.body for frame in frames.read(line.database, "cam", trusted_frames(line.database, "cam"))
    ] == [STAINED[0], *good(1, 100)]


def test_a_detector_that_fails_or_hung_gives_unknown(camera_line, monkeypatch):
    line = camera_line()
    line.guard.suspended = {"cam": 2 * now()}
    line.runner.refresh(line.guard.suspension("cam"))
    assert "detector_timeout" in line.send(good(1, 100)).detail
    line.guard.suspended = {}
    line.runner.refresh(line.guard.suspension("cam"))
    monkeypatch.setattr(MaxEnsemble, "score", lambda self, X: np.full(len(X), np.nan))
    status = line.send(good(1, 101))
    assert (status.state, status.tally.verdicts["unknown"]) == ("detector_failed", 2)
    assert "not a number" in status.problem


def test_cameras_that_share_a_model_are_scored_in_one_batch(camera_line, monkeypatch):
    line = camera_line(topic="line/+/camera", max_assets=3)
    sizes, score = [], MaxEnsemble.score
    monkeypatch.setattr(MaxEnsemble, "score", lambda self, X: sizes.append(len(X)) or score(self, X))
    bodies = [STAINED[0], *good(3, 100)]
    line.runner.take([Message(f"line/{at}/camera", body, now()) for at, body in enumerate(bodies)])
    assert line.save().tally.refused["too_many_assets"] == 1
    assert sizes == [3]
    line.restart()
    states = {status.name: status.state for status in line.runner.statuses()}
    assert states == {"cam": "assets", "cam.0": "anomaly", "cam.1": "normal", "cam.2": "normal"}


def test_a_backlog_carries_on_from_the_middle_of_a_batch(tmp_path):
    messages = [Message("line/camera", b"", received) for received in range(1, 6)]
    with Database(tmp_path) as database, Journal(tmp_path) as journal:
        journal.append({"cameras": messages}, {})
        backlog = JournalCursor(journal, database, "cameras", "key")
        assert backlog.take(1000, lambda rest: 2) == messages[:2]
        backlog.save(database)
        backlog.take(1000, lambda rest: 1)
        restarted = JournalCursor(journal, database, "cameras", "key")
        assert restarted.take(2**20, len) == messages[2:]
        assert not restarted.waiting
        assert restarted.take(2**20, len) == []


def test_a_coarse_heat_map_suits_both_the_conformance_check_and_the_agent(camera_line):
    conformance.check("template", {"cells": 8})
    status = camera_line(options={"cells": 8}).send(STAINED[:1])
    assert (status.state, status.problem) == ("anomaly", None)


def test_a_heat_map_that_is_no_map_is_refused_by_both_and_the_alarm_stands(camera_line, monkeypatch):
    line = camera_line()
    monkeypatch.setattr(Comparer, "explain", lambda self, X: Explanation(np.ones(len(X))))
    with pytest.raises(conformance.NotConforming, match="a heat map a frame"):
        conformance.check("template")
    status = line.send(STAINED[:1])
    assert status.state == "anomaly" and "a heat map a frame" in status.problem


def message(line, body, part=None, age=0):
    """Taken `age` before the line's clock."""
    image = base64.b64encode(body).decode()
    return json.dumps({"part_id": part, "time": line.clock - age, "image": image}).encode()


def send_dated(line, bodies, age=0, step=SECOND):
    return [line.send([message(line, body, age=age)], step=step) for body in bodies][-1]


def verdicts(line):
    told = [json.loads(each.payload) for each in line.outbox.publications if each.topic.endswith("/verdict")]
    return [(each["part"], each["verdict"]) for each in told]


def test_a_part_that_is_sent_twice_counts_once_even_after_others_and_a_restart(camera_line):
    line = camera_line()
    twice = message(line, STAINED[0], "A-1")
    line.send([twice, twice, message(line, good(1, 100)[0], "A-2")])
    assert verdicts(line) == [("A-1", "anomaly"), ("A-2", "normal")]
    line.restart()
    status = line.send([twice])
    assert (status.state, status.tally.received, status.tally.set_aside["duplicate"]) == ("normal", 4, 2)
    assert (len(line.episodes), len(frames.index(line.database, "cam")), verdicts(line)) == (1, 2, [])


def test_another_view_of_a_part_and_a_second_inspection_are_no_repeats(camera_line):
    line = camera_line()
    line.send([message(line, body, "A-1") for body in (good(1, 100)[0], STAINED[0])])
    line.send([message(line, STAINED[0], "A-1")])
    assert [verdict for _, verdict in verdicts(line)] == ["normal", "anomaly", "anomaly"]


@pytest.mark.parametrize(
    ("payload", "marks"),
    [
        (b'{"part_id": "A-1", "image": ""}', {}),
        (b'{"part_id": "A-1", "image": null}', {}),
        (b'{"part_id": "A-1"}', {}),
        (b'{"part_id": "A-1", "image": "/9j/A"}', {}),
        (b'{"part_id": "A-1", "image": "no picture"}', {}),
        (b'{"part_id": "A-1", "a": "/9j/", "b": "/9j/"}', {}),
        (b'{"part_id": "A-1", "image": "/9j/4AAQ', {}),
        (b'{"image": [' + b"[0]," * 300_000 + b'[0]], "part_id": "A-1"}', {}),
        (b'{"part_id": "A-1", "image": "/9j/4AAQ', {"oversized": True}),
    ],
    ids=[
        "empty",
        "null",
        "absent",
        "bad base64",
        "text",
        "several",
        "cut off",
        "too many items",
        "oversized",
    ],
)
def test_a_part_with_no_readable_image_gets_the_verdict_unknown_with_its_id(camera_line, payload, marks):
    line = camera_line()
    line.send(good(1, 100))
    status = line.send([payload], **marks)
    assert (status.state, status.tally.received, verdicts(line)[1:]) == ("bad_input", 2, [("A-1", "unknown")])
    assert [(each["kind"], each["part"]) for each in line.episodes] == [("instrument", "A-1")]


def bare(line):
    return [each.publication(now()).payload.decode() for each in line.outbox.bare_verdicts]


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "empty"),
        (b"\0\xff", "no JPEG"),
        (b'{"image": "/9j/', "JSON"),
        (b'{"part_id": "", "image": ""}', "no JPEG"),
    ],
)
def test_a_message_with_no_part_and_no_image_gets_unknown_in_its_turn(camera_line, payload, cause):
    line = camera_line(verdict_deadline=Duration(600))
    line.runner.take(
        [Message("line/camera", body, now()) for body in (*good(1, 100), payload, *good(1, 101))]
    )
    assert [verdict for _, verdict in verdicts(line)] == bare(line) == ["normal", "unknown", "normal"]
    assert cause in json.loads(line.outbox.publications[1].payload)["cause"]
    status = line.send([payload])
    assert (status.state, status.tally.received, status.tally.processed, line.episodes) == (
        "normal",
        4,
        2,
        [],
    )


def test_a_part_of_no_asset_or_of_one_too_many_gets_unknown_where_its_line_listens(camera_line):
    line = camera_line(asset_field="station", max_assets=1)
    part = json.loads(message(line, STAINED[0], "A-1"))
    line.send([json.dumps(part | about).encode() for about in ({"station": "a"}, {"station": "b"}, {})])
    assert verdicts(line) == [("A-1", "anomaly"), ("A-1", "unknown"), ("A-1", "unknown")]
    topics = [f"offnominal/{name}/verdict/value" for name in ("cam.a", "cam.b", "cam")]
    assert [each.topic for each in line.outbox.bare_verdicts] == topics
    assert [status.name for status in line.runner.statuses()] == ["cam", "cam.a"]


def test_parts_that_crash_the_worker_get_unknown_unread(camera_line):
    line = camera_line()
    line.runner.refuse_unread([Message("line/camera", message(line, STAINED[0], "A-1"), now())], "it crashed")
    assert (verdicts(line), bare(line)) == ([("A-1", "unknown")], ["unknown"])


@pytest.mark.parametrize(("feed", "marks"), [("parts", {"retained": True}), ("video", {})])
def test_a_refused_message_that_no_line_waits_for_gets_no_verdict(camera_line, feed, marks):
    line = camera_line(feed=feed)
    line.send([b"hello"], **marks)
    assert verdicts(line) == bare(line) == []


def test_a_bare_verdict_is_unknown_for_a_part_that_waited_anywhere(camera_line):
    line = camera_line(verdict_deadline=Duration(30))
    send_dated(line, good(1, 100))
    line.send(good(1, 101), queued=True)
    line.runner.take([Message("line/camera", good(1, 102)[0], now() - 60 * SECOND)])
    send_dated(line, good(1, 103), age=HOUR)
    send_dated(line, good(1, 104), age=40 * SECOND)
    status = send_dated(line, good(1, 105))
    assert [verdict for _, verdict in verdicts(line)] == 6 * ["normal"]
    assert bare(line) == ["normal", *4 * ["unknown"], "normal"]
    assert status.notes[0].endswith("as unknown: 4")


def test_a_part_that_is_held_up_past_a_short_deadline_is_not_passed_in_the_next_ones_turn(camera_line):
    line = camera_line(verdict_deadline=Duration(0.8))
    for number, age in enumerate((0, 1_100_000)):
        line.clock = now() // SECOND * SECOND + 500_000
        send_dated(line, good(1, 100 + number), age=age, step=0)
    assert bare(line)[1] == "unknown"


@pytest.mark.parametrize("feed", ["parts", "video"])
def test_old_frames_neither_close_nor_disturb_a_live_alarm(camera_line, feed):
    line = camera_line(feed=feed)
    before = send_dated(line, STAINED[:1])
    line.clock += 1
    line.restart()
    after = send_dated(line, [*good(5, 100), DARK], age=3 * HOUR, step=1000)
    assert (after.state, after.score, after.last_sample) == ("anomaly", before.score, before.last_sample)
    assert (after.open, after.tally.verdicts["normal"]) == ({"anomaly": 1}, 5)
    assert [(each["kind"], each["open"], each["late"]) for each in line.episodes] == [
        ("machine", True, False),
        ("instrument", False, True),
    ]


@pytest.mark.parametrize(("feed", "count"), [("parts", 10), ("video", 1)])
@pytest.mark.parametrize("skew", [0, 8 * HOUR, -8 * HOUR])
def test_old_defects_amid_live_frames_reach_the_queue_as_late_and_raise_no_alarm(
    camera_line, feed, count, skew
):
    line = camera_line(feed=feed)
    send_dated(line, good(2, 200), age=skew)
    for live, old in zip(good(10, 100), STAINED, strict=True):
        send_dated(line, [live], age=skew)
        status = send_dated(line, [old], age=skew + 3 * HOUR)
        assert (status.state, status.alarm) == ("normal", False)
    found = [(each["verdict"], each["open"], each["late"]) for each in line.episodes]
    assert found == count * [("anomaly", False, True)]
    assert [verdict for _, verdict in verdicts(line)][2:] == 10 * ["normal", "anomaly"]
    assert feed == "video" or len(frames.index(line.database, "cam")) == 22


@pytest.mark.parametrize("age", [SECOND, HOUR])
def test_an_old_video_frame_does_not_displace_a_newer_one(camera_line, age):
    line = camera_line(feed="video")
    payloads = message(line, STAINED[0]), message(line, good(1, 100)[0], age=age)
    line.runner.take([Message("line/camera", payload, line.clock) for payload in payloads])
    line.runner.catch_up(False)
    assert line.save().state == "anomaly"
    line.runner.catch_up(False)
    assert (line.save().tally.received, line.runner.waiting_since) == (2, None)


@pytest.mark.parametrize("feed", ["parts", "video"])
def test_a_clock_that_is_set_back_for_good_is_followed(camera_line, feed):
    line = camera_line(feed=feed)
    send_dated(line, good(2, 100))
    send_dated(line, good(10, 102), age=HOUR)
    send_dated(line, STAINED[:1], age=HOUR)
    assert [(each["open"], each["late"]) for each in line.episodes] == [(True, False)]


def test_a_clock_that_stops_in_the_past_is_followed_and_a_fast_backlog_is_not(camera_line):
    line = camera_line()
    send_dated(line, good(1, 100))
    for count, body in enumerate(good(20, 101)):
        status = send_dated(line, [body], age=HOUR - 10 * count * SECOND)
    assert status.tally.set_aside["late"] == 20
    stopped = line.clock - DAY
    for body in STAINED[:6]:
        send_dated(line, [body], age=line.clock - stopped, step=60 * SECOND)
    assert (line.episodes[0]["late"], line.episodes[-1]["late"]) == (True, False)


@pytest.mark.parametrize("before", [0, 2])
def test_one_frame_dated_tomorrow_does_not_make_the_next_late(camera_line, before):
    line = camera_line()
    for body, age in zip(good(before + 1, 100), [0] * before + [-DAY], strict=True):
        send_dated(line, [body], age=age)
    assert send_dated(line, STAINED[:1]).alarm


def test_a_forgotten_camera_frees_its_place_and_its_waiting_frame_does_not_bring_it_back(camera_line):
    line = camera_line(topic="line/+/camera", feed="video", max_assets=1)
    line.send(STAINED[:1], "line/a/camera")
    line.runner.take([Message("line/a/camera", STAINED[1], now())])
    forgetting.ask(line.config, line.database, ["cam.a"], "test", is_running=True)
    line.runner.refresh()
    line.save()
    tally = line.send(good(1, 100), "line/b/camera").tally
    assert [status.name for status in line.runner.statuses()] == ["cam", "cam.b"]
    assert (tally.received, [each["open"] for each in line.episodes]) == (3, [False])
