"""The outbox on its way to the broker."""

import time

from offnominal_agent.core.message import Publication
from offnominal_agent.runtime.ipc import Command
from offnominal_agent.sinks.mqtt import outbox_reader, sender
from offnominal_agent.store import outbox, salvage
from offnominal_agent.store.database import Database
from tests.agent.runtime.rig import Cable, LoneIntake
from tests.support.scripted_broker import ScriptedBroker, reason_string
from tests.support.services import SAFE_BROKER, Mosquitto, eventually, overheard


def numbered(count, topic="out", **how):
    return [Publication(topic, b"%d" % number, **how) for number in range(count)]


def bodies(publications):
    return [each.payload for each in publications]


def test_what_was_not_confirmed_at_either_qos_is_sent_after_a_cut(tmp_path, broker):
    sent = numbered(300, qos=0) + numbered(300)
    with (
        overheard(broker, "out") as heard,
        Cable(broker.port) as cable,
        LoneIntake(tmp_path, cable.url).subscribed() as intake,
    ):
        cable.upward = False
        intake.publish(sent)
        eventually(lambda: b"out" in cable.withheld)
        assert intake.waiting() == 600
        cable.cut()
        cable.upward = True
        eventually(lambda: len(heard) >= 600 and not intake.waiting())
    assert [body for _, body in heard] == bodies(sent)


def test_the_next_start_goes_on_from_the_first_that_was_not_confirmed(tmp_path):
    with ScriptedBroker(answer=lambda topic, body: None if body == b"7" else b"") as broker:
        with LoneIntake(tmp_path, broker.url).publish(numbered(10)) as intake:
            eventually(lambda: intake.waiting() == 3)
        broker.answer = lambda *_: b""
        with LoneIntake(tmp_path, broker.url) as intake:
            eventually(lambda: not intake.waiting())
        assert broker.payloads("out") == bodies(numbered(10) + numbered(10)[7:])


def test_a_topic_that_the_broker_refuses_is_counted_and_holds_nothing_up(tmp_path):
    (tmp_path / "acl").write_text("topic read #\ntopic write out\ntopic write offnominal/#\n")
    with (
        Mosquitto(tmp_path / "broker", settings=f"{SAFE_BROKER}acl_file {tmp_path}/acl") as broker,
        overheard(broker, "out") as heard,
        LoneIntake(tmp_path, broker.url).publish(numbered(3, "closed") + numbered(1)) as intake,
    ):
        intake.complains_of("published to closed: Not authorized (reason code 0x87)")
        intake.until(lambda status: status.outbox.given_up["refused"] == 3)
        eventually(lambda: heard and not intake.waiting())


def test_a_topic_that_the_broker_hangs_up_on_is_found_and_holds_nothing_up(tmp_path):
    sent = [*numbered(2), *numbered(3, "closed"), Publication("out", b"last")]

    def answer(topic, body):
        if topic == "closed":
            raise ConnectionAbortedError
        return b""

    with (
        ScriptedBroker(answer=answer) as broker,
        LoneIntake(tmp_path, broker.url).publish(sent) as intake,
    ):
        intake.until(lambda status: status.outbox.given_up["refused"] == 3)
        eventually(lambda: not intake.waiting())
        assert set(broker.payloads("out")) == {b"0", b"1", b"last"}
        assert "published to closed: it hangs up" in intake.status.outbox.problem


def test_what_a_broker_puts_off_for_its_quota_is_sent_again(tmp_path, monkeypatch):
    monkeypatch.setattr(sender, "_QUOTA_SECONDS", 0.05)

    def answer(topic, body):
        return b"\x97" + reason_string("slow down") if 0 < len(broker.payloads("out")) < 3 else b""

    with (
        ScriptedBroker(answer=answer) as broker,
        LoneIntake(tmp_path, broker.url).publish(numbered(1)) as intake,
    ):
        eventually(lambda: not intake.waiting())
        assert broker.payloads("out") == [b"0"] * 3


def test_a_full_outbox_gives_up_the_oldest_verdicts_before_any_episode(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox_reader, "_MOST_BYTES", 30_000)
    episodes, verdicts = numbered(5, "episode"), numbered(5000, "verdict", expendable=True)
    with LoneIntake(tmp_path, "mqtt://127.0.0.1:1").publish(episodes + verdicts) as intake:
        dropped = intake.complains_of("the oldest verdicts go").status.outbox.given_up["full"]
    with Database(tmp_path) as database:
        rows = outbox.following(database, outbox.of_agent(tmp_path), 0, 100)
    assert 0 < dropped < 5000
    assert [each for row in rows for each in row.publications] == episodes + verdicts[dropped:]


def test_a_damaged_row_is_counted_and_a_salvaged_database_is_followed(tmp_path):
    with Database(tmp_path) as database, database.writing():
        outbox.add(database, numbered(4), outbox.of_agent(tmp_path))
        database.execute("UPDATE outbox SET body = x'c1'")
    with ScriptedBroker() as broker, LoneIntake(tmp_path, broker.url) as intake:
        intake.until(lambda status: status.outbox.given_up["damaged"] == 4)
        salvage.salvage(tmp_path / "offnominal.db", Database)
        intake.publish(numbered(2))
        eventually(lambda: not intake.waiting())
        assert broker.payloads("out") == [b"0", b"1"]


def test_a_command_waits_for_the_subscriptions_and_is_not_sent_once_it_is_stale(tmp_path):
    with ScriptedBroker() as broker:
        broker.acknowledges_subscriptions = False
        with LoneIntake(tmp_path, broker.url, publish=False) as intake:
            for body, seconds in ((b"stale", 0), (b"fresh", 600)):
                intake.tell(
                    Command(Publication(body.decode(), body, 0, always=True), time.monotonic() + seconds)
                )
            intake.complains_of("subscribing")
            eventually(lambda: broker.subscribed)
            assert not broker.published
            broker.acknowledges_subscriptions = True
            broker.cut()
            assert eventually(lambda: broker.published) == [("fresh", 0, b"fresh")]
