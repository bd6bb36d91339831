"""Intake against a real Mosquitto, and the ways in which MQTT loses or doubles messages."""

import os
import socket
import subprocess
import sys

import pytest

from offnominal_agent.core.topics import Topics
from offnominal_agent.errors import UserError
from offnominal_agent.runtime import intake as intake_module
from offnominal_agent.runtime.ipc import Saved
from offnominal_agent.store.compression import decompress
from offnominal_agent.store.journal import Journal
from tests.agent.runtime.rig import Cable, LoneIntake
from tests.support import plant
from tests.support.needs import program
from tests.support.services import SAFE_BROKER, Mosquitto, eventually, free_port, packet, publish_packet

TOPIC = "plant/pump"


def numbered(count):
    return [b"%d" % number for number in range(count)]


def flood(broker, payloads):
    broker.flood((TOPIC, payload) for payload in payloads)


def test_intake_never_imports_numpy():
    code = "import sys, offnominal_agent.runtime.child, offnominal_agent.runtime.intake; print(*sys.modules)"
    assert "numpy" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_a_window_of_twenty_does_not_wait_for_a_full_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(intake_module, "_BATCH_SECONDS", 3600)
    with (
        Mosquitto(tmp_path / "broker", settings="max_inflight_messages 20") as broker,
        LoneIntake(tmp_path, broker.url, protocol="3.1.1").subscribed() as intake,
    ):
        flood(broker, numbered(500))
        assert intake.payloads_up_to(b"499") == numbered(500)


def test_a_queue_longer_than_the_packet_ids_arrives_in_order_and_in_bounded_batches(tmp_path, broker):
    with LoneIntake(tmp_path, broker.url).subscribed():
        pass
    sent = [payload.ljust(100) for payload in numbered(70_000)]
    flood(broker, sent)
    with LoneIntake(tmp_path, broker.url) as intake:
        intake.until(lambda status: status.received == len(sent))
        assert intake.payloads_up_to(sent[-1]) == sent
    with Journal(tmp_path) as journal:
        assert max(len(decompress(body)) for (body,) in journal.execute("SELECT body FROM batches")) < 2**20


def test_what_a_broker_with_a_short_queue_drops_is_reported(tmp_path):
    with Mosquitto(tmp_path / "broker", settings="max_queued_messages 100\nsys_interval 1") as broker:
        with LoneIntake(tmp_path, broker.url, protocol="3.1.1").subscribed():
            pass
        flood(broker, numbered(1000))
        with LoneIntake(tmp_path, broker.url, protocol="3.1.1") as intake:
            intake.until(lambda status: status.received + (status.dropped_by_broker or 0) >= 1000)
            assert 0 < intake.status.received < 1000


def test_a_killed_broker_is_counted_as_a_lost_session(tmp_path):
    with (
        Mosquitto(tmp_path / "broker", persistence=True) as broker,
        LoneIntake(tmp_path, broker.url).subscribed() as intake,
    ):
        assert intake.status.sessions_lost == 0
        broker.process.kill()
        broker.process.wait()
        broker.start()
        intake.until(lambda status: status.sessions_lost == 1 and status.problem is None)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_equal_payloads_count_once_each_whether_messages_or_acknowledgements_are_lost(
    tmp_path, broker, protocol
):
    with (
        Cable(broker.port) as cable,
        LoneIntake(tmp_path, cable.url, protocol=protocol).subscribed() as intake,
    ):
        cable.upward = False
        flood(broker, [b"12.5"] * 300)
        eventually(lambda: len(intake.messages()) == 300)
        # These come again marked DUP too, and have never been seen.
        cable.downward = False
        flood(broker, [b"12.5"] * 200)
        cable.cut()
        cable.upward = cable.downward = True
        flood(broker, [b"last"])
        assert intake.payloads_up_to(b"last") == [b"12.5"] * 500 + [b"last"]
        intake.until(lambda status: status.redelivered == 300)


def test_unreadable_messages_do_not_use_up_the_window(tmp_path):
    with (
        Mosquitto(tmp_path / "broker", settings="max_inflight_messages 2") as broker,
        LoneIntake(tmp_path, broker.url, protocol="3.1.1").subscribed() as intake,
    ):
        flood(broker, [b"\xff\xfe", b"", bytes(33 * 2**20), bytes(33 * 2**20), b"good"])
        assert intake.payloads_up_to(b"good") == [b"\xff\xfe", b"", bytes(4096), bytes(4096), b"good"]
        assert [message.oversized for message in intake.messages()] == [False, False, True, True, False]


def test_a_byte_order_mark_in_a_property_does_not_break_the_connection(tmp_path, broker):
    content_type = b"\x03\0\7" + "\ufeffjson".encode()
    with LoneIntake(tmp_path, broker.url, protocol="5").subscribed() as intake:
        with socket.create_connection(("127.0.0.1", broker.port)) as line:
            line.sendall(packet(0x10, b"\0\4MQTT\5\2\0\0\0\0\1x"))
            line.sendall(publish_packet(TOPIC, b"marked", 1, properties=b"\x0a" + content_type))
            assert intake.payloads_up_to(b"marked") == [b"marked"]
        assert intake.until(lambda status: status.received == 1).status.connections == 1


def test_two_clients_with_one_id_are_named_as_the_cause(tmp_path, broker):
    with (
        LoneIntake(tmp_path / "one", broker.url, client_id="twin") as one,
        LoneIntake(tmp_path / "other", broker.url, client_id="twin"),
    ):
        one.complains_of('another client is using the id "twin"')


def test_a_shared_subscription_is_refused():
    with pytest.raises(UserError, match="shar"):
        Topics(plant.monitor(topic="$share/agents/plant/pump"))


def test_the_filters_of_an_earlier_config_are_given_up(tmp_path, broker):
    with LoneIntake(tmp_path, broker.url, topic="plant/#").subscribed():
        pass
    with LoneIntake(tmp_path, broker.url, topic=TOPIC).subscribed() as intake:
        broker.flood([("plant/fan", b"unwanted"), (TOPIC, b"wanted"), (TOPIC, b"last")])
        assert intake.payloads_up_to(b"last") == [b"wanted", b"last"]
        assert intake.until(lambda status: status.received >= 2).status.unrouted == 0


@pytest.mark.parametrize("answer", [b"\x20\2\0\1", b""], ids=["refuses", "hangs up"])
def test_a_broker_that_speaks_only_the_older_protocol_is_used(tmp_path, broker, answer):
    with Cable(broker.port, answer) as cable, LoneIntake(tmp_path, cable.url).subscribed() as intake:
        flood(broker, [b"before"])
        intake.payloads_up_to(b"before")
        cable.cut()
        flood(broker, [b"after"])
        assert intake.payloads_up_to(b"after") == [b"before", b"after"]


def test_a_long_backlog_is_left_with_the_broker_until_it_has_been_scored(tmp_path, broker, monkeypatch):
    monkeypatch.setattr(intake_module, "_BACKLOG_BYTES", 500_000)
    with LoneIntake(tmp_path, broker.url).subscribed() as intake:
        flood(broker, [os.urandom(600_000)])
        intake.complains_of("waiting to be scored")
        flood(broker, [b"queued"])
        assert len(intake.messages()) == 1
        with Journal(tmp_path) as journal:
            intake.tell(Saved("sensors", journal.newest()["sensors"]))
        assert intake.payloads_up_to(b"queued") == [b"queued"]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A broker that checks passwords, with a second port that asks for a client certificate."""
    folder, tls_port = tmp_path_factory.mktemp("guarded"), free_port()
    new = f"{program('openssl')} req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    authority = "-addext keyUsage=keyCertSign"
    for name, how in (("ca", authority), ("stranger", authority), ("server", signed), ("client", signed)):
        command = f"{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {how}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    add_user = [program("mosquitto_passwd", "mosquitto"), "-b", "-c", folder / "users", "edge", "s3cret"]
    subprocess.run(add_user, check=True)
    settings = (
        f"{SAFE_BROKER}\npassword_file {folder}/users\n"
        f"listener {tls_port} 127.0.0.1\nrequire_certificate true\n"
        f"cafile {folder}/ca.pem\ncertfile {folder}/server.pem\nkeyfile {folder}/server.key"
    )
    with Mosquitto(folder, settings=settings) as broker:
        broker.tls_url = f"mqtts://127.0.0.1:{tls_port}"
        yield broker


def test_tls_with_a_client_certificate_carries_small_and_large_messages(tmp_path, guarded):
    files = {"ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.key"}
    paths = {key: guarded.folder / name for key, name in files.items()}
    with LoneIntake(tmp_path, guarded.tls_url, **paths).subscribed() as intake:
        sent = [*numbered(3000), bytes(2**20), b"last"]
        flood(guarded, sent)
        assert intake.payloads_up_to(b"last") == sent


@pytest.mark.parametrize(
    ("authority", "words"), [("ca", "certificate required"), ("stranger", "verify failed")]
)
def test_a_missing_client_certificate_or_an_unknown_server_is_named(tmp_path, guarded, authority, words):
    with LoneIntake(tmp_path, guarded.tls_url, ca_file=guarded.folder / f"{authority}.pem") as intake:
        assert not intake.complains_of(words).status.connected


def test_a_password_comes_from_the_environment(tmp_path, guarded, monkeypatch):
    monkeypatch.setenv("BROKER_PASSWORD", "s3cret")
    with LoneIntake(tmp_path, guarded.url, username="edge", password_env="BROKER_PASSWORD") as intake:
        assert intake.subscribed().status.connected


def test_a_wrong_password_is_not_logged_and_a_corrected_file_is_picked_up(tmp_path, guarded, caplog):
    secret = tmp_path / "password"
    secret.write_text("wr0ng\n")
    with LoneIntake(tmp_path, guarded.url, username="edge", password_file=secret) as intake:
        intake.complains_of("refused the connection")
        secret.write_text("s3cret\n")
        intake.subscribed()
    assert "refused the connection" in caplog.text
    assert "wr0ng" not in caplog.text
