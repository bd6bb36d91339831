"""Assets that leave, and monitors that gain or lose their wildcard."""

import gc
import json
import signal
import weakref

import msgspec
import numpy as np
import pytest

from offnominal_agent import kinds
from offnominal_agent.cli import main as agent
from offnominal_agent.clock import now
from offnominal_agent.config import Duration
from offnominal_agent.config.load import load_config
from offnominal_agent.core.message import Message
from offnominal_agent.kinds import forgetting
from offnominal_agent.kinds.runner import WorkerContext
from offnominal_agent.runtime.watchdog import Guard
from offnominal_agent.runtime.workers.model_cache import ModelCache
from offnominal_agent.store import episodes, outbox, shelving
from offnominal_agent.store.audit import trail
from offnominal_agent.store.database import Database
from tests.agent.runtime.rig import VALUES, install, recorded_rows, send
from tests.support import plant
from tests.support.commands import output, refusal
from tests.support.services import eventually

WILD = '[monitors.fleet]\ntopic = "plant/{asset}"\ndetector = "rapp"\nmax_assets = 2\n'
PLAIN = WILD.replace("{asset}", "a")


class Fleet:
    """A runner that is driven as the worker drives it, in the folder where commands are run."""

    def __init__(self, folder, database):
        self.folder, self.database = folder, database

    def start(self, text=WILD):
        (self.folder / "offnominal.toml").write_text(text)
        config, guard = load_config(self.folder / "offnominal.toml"), Guard()
        self.models = ModelCache(config, guard)
        self.context = WorkerContext(config, self.database, guard.heartbeat, self.models.current)
        self.runner = kinds.of(config.monitors["fleet"]).runner(self.context, "fleet")
        return self.save()

    def send(self, asset, start=0, stop=200, amps=0):
        rows = plant.payloads(VALUES[start:stop] + np.array([0, 0, amps, 0]), start)
        self.runner.take([Message(f"plant/{asset}", msgspec.json.encode(row), now()) for row in rows])
        return self.save()

    def alarm(self, asset):
        self.send(asset)
        return self.send(asset, 200, 300, amps=5)

    def save(self):
        self.runner.refresh()
        self.context.outbox.publications = []
        with self.database.writing():
            self.runner.save({})
        return {status.name: status for status in self.runner.statuses()}

    @property
    def open(self):
        return [each["monitor"] for each in episodes.find(self.database) if each["open"]]


def told(publications):
    """Each episode's message as whether it is open, and each state's as its payload."""
    return [
        (each.topic, each.payload if each.retain else json.loads(each.payload)["open"])
        for each in publications
    ]


def ending_of(name):
    return [(f"offnominal/{name}/episode", False), (f"offnominal/{name}/state", b"")]


@pytest.fixture
def fleet(workdir, pump_model):
    install(workdir / "data", pump_model, "fleet")
    with Database(workdir / "data") as database:
        yield Fleet(workdir, database)


def test_an_asset_that_is_forgotten_with_the_agent_stopped_ends_at_once_and_frees_its_place(fleet):
    fleet.start()
    fleet.alarm("a")
    fleet.alarm("b")
    shelving.shelve(fleet.database, "fleet.a", Duration(3600), "test")
    assert "fleet.c" not in fleet.send("c")
    assert "Forgot fleet.a" in output(agent, "forget", "fleet.a")

    [row] = outbox.following(fleet.database, outbox.ANY_AGENT, 0, 10)
    assert told(row.publications) == ending_of("fleet.a")
    assert (fleet.open, shelving.shelved(fleet.database)) == (["fleet.b"], {})
    assert "already forgotten" in output(agent, "forget", "fleet.a")
    assert [each["action"] for each in trail(fleet.database, 9, "fleet.a")] == ["forget", "shelve"]
    assert recorded_rows(fleet.folder / "data", "fleet.a") == list(range(300))

    assert list(fleet.start()) == list(fleet.start()) == ["fleet", "fleet.b"]
    assert fleet.send("c")["fleet.c"].state == "normal"


def test_a_crash_while_forgetting_leaves_the_request_and_the_asset_comes_back_afresh(fleet):
    fleet.start()
    fleet.alarm("a")
    forgetting.ask(fleet.context.config, fleet.database, ["fleet.a"], "test", is_running=True)
    fleet.runner.refresh()
    with pytest.raises(ZeroDivisionError), fleet.database.writing():
        fleet.runner.save({})
        raise ZeroDivisionError
    assert fleet.open == ["fleet.a"]

    assert list(fleet.start()) == ["fleet"]
    assert told(fleet.context.outbox.publications) == ending_of("fleet.a")
    again = fleet.send("a", 300, 500)["fleet.a"]
    assert (again.state, sum(again.tally.verdicts.values()), fleet.open) == ("normal", 200, [])
    assert "fleet.a" in fleet.start()


def test_a_monitor_stands_for_all_of_its_assets_and_their_models_leave_memory(fleet, pump_model):
    install(fleet.folder / "data", pump_model, "fleet.a")
    fleet.start()
    fleet.alarm("a")
    fleet.alarm("b")
    model = weakref.ref(fleet.models.current("fleet.a")[0])
    assert "Forgot fleet.a, fleet.b" in output(agent, "forget", "fleet")
    assert [list(fleet.save()) for _ in range(3)] == 3 * [["fleet"]]
    gc.collect()
    assert (fleet.open, model()) == ([], None)
    assert fleet.models.current("fleet.a")[0].model.version != fleet.models.current("fleet")[0].model.version


def test_a_monitor_that_has_left_the_config_can_be_forgotten(fleet):
    fleet.start(PLAIN)
    fleet.alarm("a")
    (fleet.folder / "offnominal.toml").write_text(PLAIN.replace("fleet", "other"))
    assert "Forgot fleet." in output(agent, "forget", "fleet")
    assert fleet.open == []


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("fleet.typo", "no asset of that name"),
        ("flet", "The config has: fleet"),
        ("fleet", "out of the config"),
    ],
)
def test_a_name_with_nothing_to_forget_is_refused(fleet, name, words):
    fleet.start(PLAIN)
    fleet.alarm("a")
    assert words in refusal(agent, "forget", name)
    assert (fleet.open, trail(fleet.database, 9)) == (["fleet"], [])


@pytest.mark.parametrize("list_was_lost", [False, True])
def test_assets_end_by_themselves_when_the_wildcard_is_removed(fleet, list_was_lost):
    fleet.start()
    fleet.alarm("b")
    if list_was_lost:
        fleet.database.execute("DELETE FROM checkpoints WHERE name = 'fleet'")
    assert list(fleet.start(PLAIN)) == ["fleet"]
    assert (told(fleet.context.outbox.publications), fleet.open) == (ending_of("fleet.b"), [])
    assert list(fleet.start(WILD)) == ["fleet"]


def test_a_monitors_own_alarm_ends_when_it_gains_a_wildcard(fleet):
    fleet.start(PLAIN)
    assert fleet.alarm("a")["fleet"].alarm
    whole = fleet.start(WILD)["fleet"]
    assert (whole.state, whole.alarm, whole.tally.received) == ("waiting", False, 300)
    assert (told(fleet.context.outbox.publications), fleet.open) == (ending_of("fleet")[:1], [])
    fleet.alarm("a")
    statuses = fleet.start(WILD)
    assert (statuses["fleet"].tally.received, statuses["fleet.a"].alarm) == (600, True)


def test_assets_end_by_themselves_when_asset_field_is_removed(fleet):
    fleet.start(PLAIN + 'asset_field = "unit"')
    rows = plant.payloads(VALUES[:5])
    fleet.runner.take([Message("plant/a", msgspec.json.encode(row | {"unit": "u1"}), now()) for row in rows])
    assert list(fleet.save()) == ["fleet", "fleet.u1"]
    assert list(fleet.start(PLAIN)) == ["fleet"]
    assert told(fleet.context.outbox.publications) == ending_of("fleet.u1")[1:]


def test_a_running_shard_forgets_an_asset_with_a_long_name_and_tells_the_broker(site, broker, pump_model):
    asset, heard = "ж" * 54, {}
    name, state = f"fleet.{asset}", "offnominal/fleet." + "%D0%B6" * 54 + "/state"
    install(site.folder / "data", pump_model, "fleet")
    with broker.client() as listener:
        listener.on_message = lambda client, _, message: heard.update({message.topic: message.payload})
        listener.subscribe("offnominal/#", 1)
        site.configure(WILD).start("--shard", "0/2")

        def is_in_alarm():
            return b'"alarm":true' in heard.get(state, b"")

        def raise_alarm(start):
            send(broker, asset, start, start + 200)
            send(broker, asset, start + 200, start + 300, amps=5)
            eventually(is_in_alarm)

        raise_alarm(0)
        assert site.problems() == ""
        assert site.run("offnominal", "forget", name).stdout == f"Forgot {name}.\n"
        eventually(lambda: heard[state] == b"" and not site.state(name))
        eventually(lambda: not json.loads(heard[state.replace("state", "episode")])["open"])
        assert name not in site.http.get(f"{site.web}/api/monitors").text

        raise_alarm(300)
        site.configure(PLAIN).agent.send_signal(signal.SIGHUP)
        eventually(lambda: heard[state] == b"")
    assert not [each for each in site.episodes() if each["open"]]
