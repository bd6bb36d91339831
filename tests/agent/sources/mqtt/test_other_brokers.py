"""Intake against NATS and RabbitMQ. RabbitMQ is slow to start, so it runs only where it is asked for."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import faults
from offnominal_agent.config import Broker
from offnominal_agent.core.message import Publication
from offnominal_agent.errors import UserError
from offnominal_agent.onboarding.listening import listen
from tests.agent.runtime.rig import Cable, LoneIntake, install
from tests.support import plant
from tests.support.models import fit_model
from tests.support.other_brokers import Nats, RabbitMq
from tests.support.scripted_broker import ScriptedBroker
from tests.support.services import eventually, overheard, publish_packet


@pytest.fixture
def nats(tmp_path):
    with Nats(tmp_path / "nats", ack_wait="2s") as running:
        yield running


@pytest.fixture(scope="module")
def rabbitmq(tmp_path_factory):
    """Its user may not read $SYS, nor write under `closed`."""
    if not os.environ.get("OFFNOMINAL_RABBITMQ"):
        pytest.skip("set OFFNOMINAL_RABBITMQ=1 to run the tests against RabbitMQ")
    with RabbitMq(tmp_path_factory.mktemp("rabbitmq"), may_read="^[^$]", may_write="^(?!closed)") as running:
        yield running


@pytest.mark.parametrize("kind", ["nats", "rabbitmq"])
def test_equal_payloads_in_flight_at_a_cut_are_not_lost(tmp_path, request, kind):
    broker = request.getfixturevalue(kind)
    with Cable(broker.port) as cable, LoneIntake(tmp_path, cable.url).subscribed() as intake:
        broker.flood([("plant/pump", b"12.5")] * 30)
        intake.until(lambda status: status.received >= 30)
        # Whatever confirms this has come after the acknowledgements.
        intake.publish([Publication("out", b"")])
        eventually(lambda: not intake.waiting())
        cable.downward = False
        broker.flood([("plant/pump", b"12.5")] * 8)
        eventually(lambda: b"12.5" in cable.withheld)
        cable.cut()
        cable.downward = True
        eventually(lambda: len(intake.messages()) >= 38)


def test_kills_and_restarts_of_nats_lose_nothing(tmp_path, pump_model):
    install(tmp_path, pump_model, "timed")
    install(
        tmp_path, fit_model(plant.monitor(kind="vectors"), [plant.samples(plant.readings(1000))]), "untimed"
    )
    values, strikes = faults.faulty_readings(3000, seed=0), ["everything", "broker", "intake"]
    records = faults.run(
        tmp_path, lambda folder: Nats(folder, ack_wait="2s"), tmp_path / "models", values, strikes, 0
    )
    assert [set(record.numbers) == set(range(3000)) for record in records.values()] == [True, True]


def test_what_nats_has_queued_under_a_filter_arrives_before_it_is_given_up(tmp_path, nats):
    with LoneIntake(tmp_path, nats.url, topic="old").subscribed():
        pass
    nats.flood(("old", b"%d" % number) for number in range(3000))
    with LoneIntake(tmp_path, nats.url, topic="new").subscribed() as intake:
        assert intake.status.received >= 3000


def test_a_filter_that_nats_refuses_is_named_and_can_be_taken_out_again(tmp_path, nats):
    with LoneIntake(tmp_path, nats.url, topic=["plant", "spBv1.0/#"]) as intake:
        intake.complains_of("refused the subscription to spBv1.0")
    with LoneIntake(tmp_path, nats.url, topic="plant").subscribed() as intake:
        assert intake.status.connected


def test_an_assets_topic_that_nats_refuses_is_percent_encoded(tmp_path, nats):
    with overheard(nats, "out/#") as heard, LoneIntake(tmp_path, nats.url) as intake:
        intake.publish([Publication("out/fleet.a", b"1", qos=0), Publication("out/fleet.b", b"2")])
        eventually(lambda: len(heard) == 2)
    assert sorted((topic.replace("%2E", "."), body) for topic, body in heard) == [
        ("out/fleet.a", b"1"),
        ("out/fleet.b", b"2"),
    ]


def test_rabbitmq_is_used_without_sys_and_without_a_topic_that_it_hangs_up_on(tmp_path, rabbitmq):
    with overheard(rabbitmq, "open") as heard, LoneIntake(tmp_path, rabbitmq.url).subscribed() as intake:
        intake.publish([Publication("closed", b"1"), Publication("closed", b"2"), Publication("open", b"3")])
        intake.until(lambda status: status.outbox.given_up["refused"] == 2 and status.connected)
        assert eventually(lambda: heard)[0] == ("open", b"3")


def test_the_filters_of_an_earlier_config_are_given_up_on_rabbitmq(tmp_path, rabbitmq):
    with LoneIntake(tmp_path, rabbitmq.url, topic="old").subscribed():
        pass
    with LoneIntake(tmp_path, rabbitmq.url, topic="new").subscribed() as intake:
        rabbitmq.flood([("old", b"unwanted"), ("new", b"last")])
        assert intake.until(lambda status: status.received > status.unrouted).status.unrouted == 0


def test_rabbitmqs_spelling_of_sparkplug_is_named(tmp_path, rabbitmq):
    with LoneIntake(tmp_path, rabbitmq.url, topic="spBv1.0/plant/+/edge").subscribed() as intake:
        rabbitmq.flood([("spBv1.0/plant/NDATA/edge", b"\x08\1")])
        intake.complains_of("mqtt.sparkplug = true")


def test_sniff_names_rabbitmqs_spelling_of_sparkplug(rabbitmq):
    with ThreadPoolExecutor(1) as pool:
        sniffed = pool.submit(listen, Broker(url=rabbitmq.url), "spBv1.0/#", 60)
        eventually(lambda: rabbitmq.flood([("spBv1.0/plant/NDATA/edge", b"\x08\1")]) or sniffed.done())
    with pytest.raises(UserError, match=r"mqtt\.sparkplug = true"):
        sniffed.result()


@pytest.mark.parametrize("kind", ["nats", "rabbitmq"])
def test_filters_that_cross_bring_a_message_once_with_no_subscription_identifiers(tmp_path, request, kind):
    broker, crossing = request.getfixturevalue(kind), ["+/pump/amps", "line1/#"]
    sent = [("line1/pump/amps", b"both")] * 3 + [("line2/pump/amps", b"one"), ("line1/fan", b"other")]
    with LoneIntake(tmp_path, broker.url, topic=crossing).subscribed() as intake:
        # This is confirmed after the agent's presence.
        intake.publish([Publication("out", b"")])
        eventually(lambda: not intake.waiting())
        broker.flood(sent)
        assert sorted(intake.payloads_up_to(b"one", b"other")) == [b"both"] * 3 + [b"one", b"other"]
    broker.flood([*sent[:3], ("line2/pump/amps", b"two"), ("line1/fan", b"last")])
    with LoneIntake(tmp_path, broker.url, topic=crossing) as intake:
        assert intake.payloads_up_to(b"two", b"last").count(b"both") == 6


def test_a_broker_that_hangs_up_on_sys_is_used_without(tmp_path):
    class Strict(ScriptedBroker):
        def send(self, data):
            if data[0] == 0x90 and self.subscribed[-1][0].startswith("$SYS"):
                self.cut()
            super().send(data)

    with Strict() as broker, LoneIntake(tmp_path, broker.url).subscribed() as intake:
        assert intake.status.connected


@pytest.mark.parametrize(
    ("asked", "delivered", "words"),
    [
        ("spBv1.0/g/+/n", "spBv1/0/g/NDATA/n", "mqtt.sparkplug = true"),
        ("pump.1/+", "pump/1/amps", "dots of pump.1/+"),
    ],
)
def test_a_topic_whose_dots_come_as_slashes_is_named_as_the_cause(tmp_path, asked, delivered, words):
    with ScriptedBroker() as broker, LoneIntake(tmp_path, broker.url, topic=asked).subscribed() as intake:
        broker.send(publish_packet(delivered, b"1", 1, properties=b"\0"))
        intake.complains_of(words)
