"""Messages that wait, in the journal or at the broker, while a monitor's `topic` is edited."""

import contextlib
import signal

import msgspec
import psutil

from offnominal_agent.clock import now
from offnominal_agent.core.message import Message
from offnominal_agent.sources.mqtt.routing import RouterWithHistory
from offnominal_agent.store import topic_history
from offnominal_agent.store.journal import Journal
from tests.agent.runtime.rig import VALUES, install, recorded_rows, send, wait_for_steps
from tests.support import plant
from tests.support.services import eventually


def monitors(**topics):
    return "".join(
        f'[monitors.{name}]\ntopic = "{topic}"\ndetector = "rapp"\n' for name, topic in topics.items()
    )


def rows(topic, start, stop):
    return [(topic, msgspec.json.encode(row)) for row in plant.payloads(VALUES[start:stop], start)]


def test_a_backlog_is_scored_under_the_topics_that_it_was_sent_to(site, broker, pump_model):
    data = site.folder / "data"
    install(data, pump_model, "pump", "fleet")
    site.configure(
        monitors(pump="plant/pump", fleet="old/{asset}/data", tags="tags/+", gone="gone")
    ).start().stop()
    journaled = (
        rows("plant/pump", 0, 200) + rows("old/a/data", 0, 200) + [("tags/amps", b"1"), ("gone", b"1")]
    )
    with Journal(data / "agent") as journal:
        journal.append({"sensors": [Message(*each, now()) for each in journaled]}, {})
    broker.flood(
        rows("plant/pump", 200, 300) + rows("old/a/data", 200, 300) + [("tags/rpm", b"2"), ("gone", b"1")]
    )
    site.configure(monitors(pump="site/pump", fleet="new/hall/{asset}", tags="tags2")).start()
    broker.flood(rows("plant/pump", 900, 910) + rows("site/pump", 300, 400) + rows("new/hall/a", 300, 400))
    for name in ("pump", "fleet.a"):
        wait_for_steps(site, name, 400)
        assert recorded_rows(data, name) == list(range(400))
    assert {"amps", "rpm"} <= site.table("offnominal", "export", "tags")[0].keys()
    eventually(lambda: site.metric("broker_unrouted_messages_total") == 2)
    assert "no monitor takes gone any more" in site.log


def test_monitors_that_swap_topics_at_a_reload_each_keep_their_own_backlog(site, broker):
    site.configure(monitors(pump="plant/one", fan="plant/other")).start()
    worker, intake = site.processes()["sensors"], site.processes()["intake"]
    worker.suspend()
    send(broker, "one", 0, 100)
    with Journal(site.folder / "data/agent") as journal:
        eventually(lambda: sum(bool(each.topic) for each in journal.read("sensors", 0, 1000)[1]) == 100)
    site.configure(monitors(pump="plant/other", fan="plant/one")).agent.send_signal(signal.SIGHUP)
    eventually(lambda: not intake.is_running())
    with contextlib.suppress(psutil.NoSuchProcess):
        worker.kill()
    eventually(lambda: "loaded the config again" in site.log)
    site.wait_until_ready()
    send(broker, "one", 100, 130)
    wait_for_steps(site, "fan", 30)
    wait_for_steps(site, "pump", 100)


def test_what_the_broker_queued_goes_to_whichever_monitor_last_had_the_topic(tmp_path):
    for batch, topics in enumerate([{"a": "x"}, {"a": "y", "b": "x"}, {"a": "z"}]):
        config = {name: plant.monitor(topic=topic) for name, topic in topics.items()}
        router = RouterWithHistory(config, "offnominal", topic_history.begin(tmp_path, config, 10 * batch))
    assert [list(router.takers("x", router.era_of(batch))) for batch in (10, 20, 21)] == [["a"], [], []]
    assert router.takers("y", router.era_of())["a"].topics == ("y",)
