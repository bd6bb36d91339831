"""A camera's stream under the running agent."""

import json
import signal
import time

import pytest

from offnominal_agent.runtime.status_socket import ask
from offnominal_agent.store.journal import Journal
from tests.agent.runtime.rig import send, table
from tests.support.cameras import install
from tests.support.rtsp import RtspCamera
from tests.support.services import Site, eventually, listening, overheard

CAMERA = '[monitors.cam]\ndetector = "template"\nframe_rate = 20\nalarm_rate = 1e-9\nreview_rate = 1e-6\n'


@pytest.fixture
def camera(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)
    with RtspCamera(tmp_path / "camera") as running:
        yield running


def status(site):
    return next(each for each in ask(site.folder / "data/agent").monitors if each.name == "cam")


def test_a_site_with_no_broker_records_fits_alarms_and_outlasts_its_camera(camera, tmp_path):
    with Site(tmp_path / "site") as site:

        def configure(url):
            site.configure(f'{CAMERA}feed = "parts"\nstream = "{url}"', broker="publish = false")

        configure(camera.stream("bars?token=s3cret"))
        site.start(wait=False)
        eventually(lambda: listening(site.metrics_port) and site.metric("samples_total") >= 30)
        said = [site.run("offnominal-train", "fit").stdout]
        eventually(lambda: status(site).state == "normal")
        assert (site.problems(), site.series("broker_connected")) == ("", [])

        camera.stop()
        eventually(lambda: "refused the connection" in status(site).detail)
        assert (site.state("cam"), site.series("score")) == ("stale", [])
        assert "stream cam: the camera refused" in site.problems()
        pages = ("/", "/monitors/cam", "/api/monitors", "/healthz")
        said += [site.http.get(site.web + page).text for page in pages]
        assert "refused the connection" in said[2]
        said += [repr(site.series("")), repr([each.cmdline() for each in site.processes().values()])]
        scored = site.metric("samples_total")
        camera.start()
        eventually(lambda: site.metric("samples_total") > scored and status(site).state == "normal")
        assert not site.episodes()

        configure(camera.stream("checkers"))
        site.agent.send_signal(signal.SIGHUP)
        eventually(lambda: status(site).state == "anomaly")
    stored = [path.read_bytes() for path in (site.folder / "data").rglob("*") if path.is_file()]
    assert not [text for text in (*said, site.log) if "s3cr" in text]
    assert not [body for body in stored if b"s3cr@t" in body or b"s3cr%40t" in body or b"s3cret" in body]


def test_a_stream_beside_sensors_writes_only_what_is_scored_and_fails_alone(camera, broker, tmp_path):
    with Site(tmp_path / "site", broker.url) as site, overheard(broker, "offnominal/cam/#") as heard:
        (site.folder / "url").write_text(camera.stream() + "\n")
        site.configure(f'{CAMERA}stream_file = "url"\n{table("pump")}').start()
        eventually(lambda: sum(topic.endswith("/verdict") for topic, _ in heard) >= 3)
        assert not [topic for topic, _ in heard if topic.endswith("/value")]

        worker = site.processes()["cameras"]
        with Journal(site.folder / "data/agent") as journal:
            worker.suspend()
            last = journal.newest().get("cameras", 0)
            time.sleep(1)
            written = journal.read("cameras", last, 100)[1]
            worker.resume()
        assert len(written) <= 2

        (site.folder / "url").write_text(camera.stream(password="wrong"))
        site.processes()["stream cam"].kill()
        send(broker, "pump", 0, 50)
        eventually(lambda: "wrong password" in status(site).detail)
        eventually(lambda: site.metric("messages_received_total", monitor="pump") == 50)
        eventually(lambda: any(json.loads(body).get("state") == "stale" for _, body in list(heard)))
        assert site.metric("part_restarts_total") == 1

        broker.stop()
        eventually(lambda: not site.metric("broker_connected"))
        assert "wrong password" in status(site).detail
