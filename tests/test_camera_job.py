"""Images to a model, and frames through a real broker to the review queue."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from offnominal_agent.store import episodes
from offnominal_agent.store.database import Database
from tests.support.cameras import encoded, good, install, pretrained_backbone, scene
from tests.support.services import eventually

SLOW = """
[monitors.cam]
topic = "line/camera"
detector = "template"
feed = "{feed}"
history = "good"
detector_timeout = "2s"
options = {{ pace = "{pace}" }}

[monitors.pump]
topic = "line/pump"
detector = "rapp"
"""


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)


def test_a_bent_transistor_reaches_the_queue_with_its_heat_map(site, broker, data):
    pretrained_backbone("resnet")
    source, line = data / "images/mvtec_transistor", site.folder / "line"
    line.mkdir()
    for name in ("good/000", "good/001", "bent_lead/000"):
        shutil.copy(source / f"test/{name}.jpg", line / f"{name.replace('/', '-')}.jpg")
    (line / "notes.txt").write_text("first shift")
    history = json.dumps(str(source / "train/good"))
    site.configure(f'[monitors.cam]\ntopic = "line/camera"\ndetector = "patches"\nhistory = {history}')
    assert "Learned from 213 frames" in site.run("offnominal-train", "fit").stdout
    scored = site.table("offnominal-train", "score", "cam", "line")
    assert scored[0]["time"] == "line/bent_lead-000.jpg"
    assert scored[0]["verdict"] == "anomaly"
    assert [row["verdict"] for row in scored[1:]] == ["normal", "normal"]

    site.start()
    live = []
    with broker.client() as listener:
        listener.on_message = lambda client, userdata, message: live.append(json.loads(message.payload))
        listener.subscribe("offnominal/cam/verdict")
        assert "notes.txt" in site.run("offnominal", "replay", "cam", "line", "--speed", "0").stderr
        eventually(lambda: len(live) == 3 == site.metric("samples_total", monitor="cam"))
    assert [(each["part"], each["score"], each["verdict"]) for each in live] == [
        (row["time"], float(row["score"]), row["verdict"]) for row in scored
    ]

    with Database(site.folder / "data") as database:
        [episode] = episodes.find(database)
        pictures = {name: episodes.picture(database, episode["id"], name) for name in ("original", "heat")}
    assert episode["part"] == "line/bent_lead-000.jpg"
    assert pictures["original"] == (line / "bent_lead-000.jpg").read_bytes()
    opacity = np.asarray(Image.open(io.BytesIO(pictures["heat"])))[..., 3]
    damage = np.asarray(Image.open(source / "ground_truth/bent_lead/000_mask.png").convert("L")) > 127
    assert opacity[damage].mean() > 4 * opacity[~damage].mean()


def start_slow_camera(site, feed, seconds):
    (site.folder / "good").mkdir()
    for number, body in enumerate(good(30)):
        (site.folder / f"good/{number}.png").write_bytes(body)
    site.configure(SLOW.format(feed=feed, pace=site.folder / "pace"), broker='keepalive = "1s"')
    site.run("offnominal-train", "fit", "cam")
    (site.folder / "pace").write_text(str(seconds))
    site.start()


def test_a_slow_video_detector_skips_frames_and_holds_up_no_sensor(plug_in, site, broker):
    # A flagged frame takes two calls, which together outlast `detector_timeout`.
    start_slow_camera(site, "video", 1.4)
    broker.publish("line/camera", [encoded(scene(seed, spot=(2, 2))) for seed in range(100, 150)])
    broker.publish("line/pump", [{"flow": step} for step in range(20)])
    eventually(lambda: site.metric("samples_total", monitor="pump") == 20)
    eventually(
        lambda: site.metric("samples_total", monitor="cam") + site.metric("frames_skipped_total") == 50
    )
    assert site.metric("frames_skipped_total") > 0
    assert site.metric("samples_total", monitor="cam", verdict="unknown") == 0
    assert "started again" not in site.log


def test_a_backlog_of_slow_parts_is_no_hang_and_each_counts_once_across_a_crash(plug_in, site, broker):
    start_slow_camera(site, "parts", 0.2)
    broker.publish("line/camera", good(30, 100))
    eventually(lambda: site.metric("samples_total", monitor="cam") >= 12)
    assert "started again" not in site.log
    site.kill()
    site.start()
    eventually(lambda: site.metric("samples_total", monitor="cam") >= 30)
    assert site.metric("samples_total", monitor="cam", verdict="unknown") == 0
    assert site.stop() == 0
    with Database(site.folder / "data") as database:
        assert [body for (body,) in database.execute("SELECT body FROM frames")] == good(30, 100)
