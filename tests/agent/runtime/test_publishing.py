"""What a running agent publishes, through backlogs, reloads, crashes and an absent broker."""

import json
import signal

import msgspec

from offnominal_agent.clock import now
from offnominal_agent.config import Broker, Config
from offnominal_agent.core.message import Message, Publication
from offnominal_agent.core.samples import SECOND
from offnominal_agent.formats.sparkplug.schema import Payload
from offnominal_agent.queries.status import MonitorStatus
from offnominal_agent.runtime.incidents import Incidents
from offnominal_agent.runtime.shard import Shard
from offnominal_agent.runtime.supervision.stores import Stores
from offnominal_agent.sinks.mqtt.outbox import cleared_state
from offnominal_agent.sinks.mqtt.state_publisher import StatePublisher
from offnominal_agent.store import outbox
from offnominal_agent.store.database import Database
from offnominal_agent.store.journal import Journal
from tests.agent.runtime.rig import VALUES, add_module, install, send, table
from tests.support import plant
from tests.support.models import fit_model
from tests.support.services import eventually, overheard

FLEET = '[monitors.fleet]\ntopic = "plant/{asset}"\ndetector = "rapp"\n'
BROKEN_WORKER = """
import os, sys
if sys.orig_argv[-1] == "sensors" and os.path.exists("broken"):
    os._exit(3)
"""


def on(heard, leaf):
    return [json.loads(body) for topic, body in list(heard) if topic == f"offnominal/{leaf}"]


def test_a_backlog_of_parts_scored_while_the_broker_is_away_is_published_whole_after_a_crash(site, broker):
    data, count, parts = site.folder / "data", 40_000, table("press", more='kind = "vectors"')
    install(data, fit_model(plant.monitor(kind="vectors"), [plant.samples(plant.readings(1000))]), "press")
    values = VALUES[:count].copy()
    values[::1000, 2] += 50
    with Journal(data / "agent") as journal:
        rows = map(msgspec.json.encode, plant.payloads(values))
        journal.append({"sensors": [Message("plant/press", row, now()) for row in rows]}, {})
    site.broker_url = "mqtt://127.0.0.1:1"
    site.configure(parts).start(wait=False)
    eventually(lambda: "review page" in site.log and site.metric("samples_total") == count)
    eventually(lambda: site.metric("outbox_publications") > count)
    site.kill()
    site.broker_url = broker.url
    with overheard(broker) as heard:
        site.configure(parts).start()
        with Database(data) as database:
            eventually(lambda: not outbox.waiting(database, "mqtt/agent")[0])
        broker.publish("offnominal/end", [b"1"])
        eventually(lambda: on(heard, "end"))
    times = [verdict["time"] for verdict in on(heard, "press/verdict")]
    assert (len(times), times) == (count, sorted(set(times)))
    with Database(data) as database:
        episodes = {number for (number,) in database.execute("SELECT id FROM episodes")}
    assert {each["id"] for each in on(heard, "press/episode")} == episodes
    assert len(episodes) >= 40


def test_an_alarm_stays_published_through_a_reload_a_restart_and_a_worker_that_stays_down(
    site, broker, pump_model
):
    install(site.folder / "data", pump_model, "fleet")
    add_module(site, "sitecustomize", BROKEN_WORKER)
    site.configure(FLEET).start()
    send(broker, "a", 0, 200)
    send(broker, "a", 200, 300, amps=5)
    with overheard(broker) as heard:
        eventually(lambda: any(each["alarm"] for each in on(heard, "fleet.a/state")))
        heard.clear()
        site.configure(FLEET + 'stale_after = "1h"').agent.send_signal(signal.SIGHUP)
        assert eventually(lambda: on(heard, "fleet.a/state"))[0]["state"] != "worker_down"
        site.stop()
        (site.folder / "broken").touch()
        site.start(wait=False)
        eventually(lambda: on(heard, "fleet.a/state")[-1]["state"] == "worker_down")
    *passing, last = on(heard, "fleet.a/state")
    assert all(each["alarm"] and each["state"] != "worker_down" for each in passing) and last["alarm"]


def test_no_monitor_is_watching_while_the_broker_is_away_and_its_alarm_stays_on(site, broker, pump_model):
    install(site.folder / "data", pump_model, "pump")
    site.configure(table("pump", more='stale_after = "1h"')).start()
    send(broker, "pump", 0, 200)
    send(broker, "pump", 200, 300, amps=5)
    eventually(lambda: site.state("pump") == "anomaly")
    broker.stop()
    eventually(lambda: site.state("pump") == "stale")
    assert (site.metric("alarm"), site.series("score")) == (1, [])
    assert "the broker is not connected" in site.run("offnominal", "status", check=False).stdout


def test_a_rebirth_is_requested_for_a_live_message_and_not_for_an_old_one(site, broker):
    data = Payload(seq=1)
    data.metrics.add(alias=1, double_value=1.0)
    with Journal(site.folder / "data/agent") as journal:
        old = Message("spBv1.0/plant/NDATA/old", data.SerializeToString(), now() - 3600 * SECOND)
        journal.append({"sensors": [old]}, {})
    monitor = '[monitors.edge]\ntopic = "spBv1.0/plant/+/+"\ndetector = "rapp"\nrequest_rebirth = true'
    with overheard(broker, "spBv1.0/plant/NCMD/+") as heard:
        site.configure(monitor, broker="publish = false").start()
        broker.flood([("spBv1.0/plant/NDATA/live", data.SerializeToString())])
        eventually(lambda: "spBv1.0/plant/NCMD/live" in dict(heard))
    assert [topic for topic, _ in heard] == ["spBv1.0/plant/NCMD/live"]


def opened(data_dir, names, shard=Shard(), **broker):  # noqa: B008
    """What waits for the agent once its stores are ready."""
    config = Config(
        data_dir=data_dir, broker=Broker(**broker), monitors=dict.fromkeys(names, plant.monitor())
    )
    stores = Stores(shard.share_of(config), shard, ["sensors"], Incidents())
    eventually(lambda: stores.poll() or stores.database_ready)
    with Database(data_dir) as database:
        rows = outbox.following(database, outbox.of_agent(shard.folder(data_dir)), 0, 100)
    return [each for row in rows for each in row.publications]


def test_clearing_a_removed_monitors_state_waits_for_the_broker_through_restarts(tmp_path):
    assert opened(tmp_path, ["pump", "fan"]) == []
    assert opened(tmp_path, ["pump"]) == opened(tmp_path, ["pump"]) == [cleared_state(Config(), "fan")]
    assert opened(tmp_path, ["pump"], publish=False) == []


def test_a_shard_takes_over_what_no_other_shard_will_send(tmp_path):
    with Database(tmp_path) as database, database.writing():
        for destination in (outbox.ANY_AGENT, "mqtt/agent", "mqtt/agent-1-of-2"):
            outbox.add(database, [Publication(destination, b"")], destination)
    assert [each.topic for each in opened(tmp_path, [], Shard(0, 2))] == ["mqtt", "mqtt/agent"]
    assert [each.topic for each in opened(tmp_path, [], Shard(1, 2))] == ["mqtt/agent-1-of-2"]


def test_a_forgotten_asset_stays_cleared_and_one_that_comes_back_is_published_again():
    told, asset = [], [MonitorStatus(name="fleet.a", state="normal")]
    publisher = StatePublisher(Config(), told.extend)

    def next_body(monitors):
        told.clear()
        eventually(lambda: publisher.publish_states(lambda: (monitors, ())) or told)
        return [each.payload and json.loads(each.payload)["state"] for each in told]

    assert next_body(asset) == ["normal"]
    publisher.start_over()
    assert next_body([]) == [b""]
    assert next_body(asset) == ["normal"]
    # It was forgotten and came back between two reports.
    publisher.publish_again(asset, {"offnominal/fleet.a/state"})
    assert next_body(asset) == ["normal"]
