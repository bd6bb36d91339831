"""What a PLC hears of its parts, through a real broker."""

import json

from offnominal_agent.clock import now
from offnominal_agent.core.message import BareVerdict, Publication
from offnominal_agent.core.samples import MINUTE
from offnominal_agent.runtime.ipc import BareVerdicts
from offnominal_agent.store import outbox
from offnominal_agent.store.database import Database
from tests.agent.runtime.rig import LoneIntake
from tests.agent.runtime.rig import install as install_model
from tests.support.cameras import camera, encoded, good, install, scene
from tests.support.models import fit_frames
from tests.support.services import Mosquitto, Site, eventually, overheard

VALUE = "offnominal/cam/verdict/value"


def test_each_part_gets_one_word_and_those_that_waited_at_the_broker_do_not_pass(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)
    with (
        Mosquitto(tmp_path / "broker", settings="max_inflight_messages 5") as broker,
        Site(tmp_path / "site", broker.url) as site,
        overheard(broker) as heard,
    ):

        def words(count):
            eventually(lambda: sum(topic == VALUE for topic, _ in list(heard)) >= count)
            return [body.decode() for topic, body in list(heard) if topic == VALUE]

        install_model(
            site.folder / "data", fit_frames(camera(alarm_rate=1e-9, review_rate=1e-6), good(60)), "cam"
        )
        monitor = '[monitors.cam]\ntopic = "#"\ndetector = "template"\nverdict_deadline = "5m"'
        site.configure(monitor, broker='protocol = "3.1.1"').start()
        broker.publish("line", [*good(1, 100), b"", encoded(scene(500, spot=(2, 54)))])
        assert words(3) == ["normal", "unknown", "anomaly"]
        eventually(lambda: site.metric("samples_total") == 3 and not site.metric("outbox_publications"))
        site.stop()
        broker.publish("line", good(23, 200))
        site.start()
        assert words(26)[3:] == 23 * ["unknown"]
        eventually(lambda: site.metric("samples_total") == 26)
        broker.publish("line", good(1, 300))
        assert words(27)[26:] == ["normal"]
        eventually(lambda: site.metric("samples_total", verdict="normal") == 25)
        told = [json.loads(body) for topic, body in list(heard) if topic == "offnominal/cam/verdict"]
        assert (told[1]["verdict"], told[1]["reason"]) == ("unknown", "bad_input")
        assert site.metric("messages_received_total") == 27


def test_a_word_is_unknown_once_overdue_and_is_kept_neither_by_the_agent_nor_by_the_broker(broker, tmp_path):
    def tell(*verdicts):
        intake.tell(BareVerdicts([BareVerdict(VALUE, word, now() - age, MINUTE) for word, age in verdicts]))

    with LoneIntake(tmp_path, broker.url) as intake:
        intake.subscribed()
        broker.stop()
        intake.until(lambda status: not status.connected)
        tell(("review", 0))
        broker.start()
        with overheard(broker, VALUE) as heard:
            intake.subscribed()
            tell(("normal", 2 * MINUTE), ("normal", 0))
            eventually(lambda: len(heard) >= 2)
        assert [body for _, body in heard] == [b"unknown", b"normal"]
        with overheard(broker, VALUE) as heard:
            tell(("anomaly", 0))
            assert eventually(lambda: heard) == [(VALUE, b"anomaly")]


def test_a_full_outbox_gives_up_the_verdicts_of_parts_after_the_others(tmp_path):
    part, step = (
        Publication(topic, b"", expendable=True, of_part=topic == "part") for topic in ("part", "step")
    )
    with Database(tmp_path) as database, database.writing():
        outbox.add(database, [part, step])
        outbox.shed(database, outbox.ANY_AGENT, 1, 0)
        assert [row.publications for row in outbox.following(database, outbox.ANY_AGENT, 0, 5)] == [[part]]
