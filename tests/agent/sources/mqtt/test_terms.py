"""Intake keeps to what a broker allows, and passes on the broker's own reasons."""

import pytest

from offnominal_agent.core.message import Publication
from offnominal_agent.demo.broker import embedded_broker
from offnominal_agent.sources.mqtt import session
from tests.agent.runtime.rig import LoneIntake
from tests.support.scripted_broker import ScriptedBroker, reason_string
from tests.support.services import Mosquitto, eventually, free_port, overheard, packet

CROSSING = ["+/pump/amps", "line1/#"]


def test_no_more_is_unconfirmed_than_the_receive_maximum(tmp_path):
    with (
        ScriptedBroker(b"\x21\0\x0a", answer=lambda *_: None) as broker,
        LoneIntake(tmp_path, broker.url).subscribed() as intake,
    ):
        intake.publish([Publication("out", b"%d" % number) for number in range(30)])
        intake.until(lambda status: status.outbox.waiting == 30 and len(broker.published) >= 10)
        assert len(broker.published) == 10
        broker.answer = lambda *_: b""
        broker.send(b"".join(packet(0x40, mid.to_bytes(2)) for _, mid, _ in broker.published))
        intake.until(lambda status: status.outbox.waiting == 0)
        assert broker.payloads("out") == [b"%d" % number for number in range(30)]


def test_twelve_states_pass_a_broker_that_takes_ten_at_once(tmp_path):
    states = [Publication(f"out/{number}", b"normal", retain=True) for number in range(12)]
    with (
        Mosquitto(tmp_path / "broker", settings="max_inflight_messages 10") as broker,
        overheard(broker, "out/#") as heard,
        LoneIntake(tmp_path, broker.url).subscribed() as intake,
    ):
        intake.tell(states)
        eventually(lambda: len(heard) == 12)
        assert intake.subscribed().status.connections == 1


def test_a_broker_with_no_qos_1_no_retained_messages_and_small_packets_is_obeyed(tmp_path):
    with (
        Mosquitto(
            tmp_path / "broker", settings="max_qos 0\nretain_available false\nmax_packet_size 300"
        ) as broker,
        overheard(broker, "out") as heard,
        LoneIntake(tmp_path, broker.url, topic=[f"{'x' * 99}/{n}" for n in range(8)]).subscribed() as intake,
    ):
        intake.publish([Publication("out", bytes(300)), Publication("out", b"small", retain=True)])
        intake.complains_of("no packet of over 300 bytes")
        assert eventually(lambda: heard) == [("out", b"small")]
        assert (intake.status.connections, intake.status.outbox.given_up["too_large"]) == (1, 1)


def test_the_brokers_keep_alive_and_session_expiry_hold(tmp_path, caplog):
    with (
        ScriptedBroker(b"\x13\0\1" + b"\x11" + (3600).to_bytes(4)) as broker,
        LoneIntake(tmp_path, broker.url, keepalive=600).subscribed() as intake,
    ):
        eventually(lambda: broker.pings)
        assert (broker.keepalives[0], intake.status.session_expiry) == (600, 3600)
    assert "for only 60 min" in caplog.text


def test_a_broker_without_wildcards_is_asked_for_the_other_topics(tmp_path):
    with (
        ScriptedBroker(b"\x28\0") as broker,
        LoneIntake(tmp_path, broker.url, topic=["plant/+", "fan"]) as intake,
    ):
        assert intake.complains_of("no wildcard subscriptions").status.connected
        assert broker.subscribed[0] == ["fan"]


def test_a_subscribe_holds_at_most_eight_filters(tmp_path):
    topics = [f"plant/{number}" for number in range(20)]
    with ScriptedBroker() as broker, LoneIntake(tmp_path, broker.url, topic=topics).subscribed():
        assert broker.subscribed[:3] == [topics[:8], topics[8:16], topics[16:]]


def test_a_dismissal_is_told_in_the_brokers_words_and_never_blamed_on_the_client_id(tmp_path, caplog):
    with ScriptedBroker() as broker, LoneIntake(tmp_path, broker.url) as intake:
        for count in range(1, 4):
            intake.until(lambda status, count=count: status.connected and status.connections == count)
            broker.send(packet(0xE0, b"\x93" + reason_string("Too many in flight")))
        intake.complains_of("Receive maximum exceeded (reason code 0x93): Too many in flight")
    assert "0x93" in caplog.text and "another client" not in caplog.text


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_filters_that_cross_bring_each_of_their_messages_once_and_no_other(tmp_path, broker, protocol):
    sent = [("line1/pump/amps", b"both")] * 3 + [("line2/fan/rpm", b"neither"), ("line2/pump/amps", b"one")]
    with LoneIntake(tmp_path, broker.url, topic=CROSSING, protocol=protocol).subscribed() as intake:
        broker.flood(sent)
        intake.payloads_up_to(b"one")
    broker.flood([*sent, ("line1/fan", b"last")])
    with LoneIntake(tmp_path, broker.url, topic=CROSSING, protocol=protocol) as intake:
        assert intake.payloads_up_to(b"last") == ([b"both"] * 3 + [b"one"]) * 2 + [b"last"]
        assert intake.until(lambda status: status.received >= 5).status.unrouted == 0


def test_a_retained_value_is_heard_again_at_each_connection(tmp_path, broker):
    broker.publish("plant/state", [b"RUN"], retain=True)
    for count in (1, 2):
        with LoneIntake(tmp_path, broker.url) as intake:
            eventually(lambda count=count: [each.retained for each in intake.messages()] == [True] * count)


def test_a_broker_that_never_answers_mqtt_5_is_spoken_to_in_the_older_protocol(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "_ANSWER_SECONDS", 0.5)
    with embedded_broker(port := free_port()), LoneIntake(tmp_path, f"mqtt://127.0.0.1:{port}") as intake:
        assert intake.subscribed().status.connected
