"""The parts that notify, joined as in the agent, with a real receiver and a clock that the test moves."""

from types import SimpleNamespace

import pytest

from offnominal_agent import kinds
from offnominal_agent.clock import now
from offnominal_agent.config.load import parse_config
from offnominal_agent.core.samples import SECOND
from offnominal_agent.kinds.stats import MonitorStats, SavedStats
from offnominal_agent.queries.broker_status import BrokerStatus
from offnominal_agent.queries.status import AgentStatus, MonitorStatus
from offnominal_agent.sinks.mqtt.outbox import Outbox
from offnominal_agent.sinks.notify.courier import Courier
from offnominal_agent.sinks.notify.episodes import follow_up
from offnominal_agent.sinks.notify.outages import OutageWatch
from offnominal_agent.store import notifications, shelving
from offnominal_agent.store.database import Database
from tests.support import plant
from tests.support.receivers import Webhook

MONITORS = """
[web]
public_url = "https://edge.plant.example"

[monitors.pump]
topic = "plant/pump"
detector = "rapp"
advice = "Check the strainer first."

[monitors.fleet]
topic = "fleet/+"
detector = "rapp"

[monitors.camera]
topic = "plant/camera"
detector = "patches"
"""


class Box:
    def __init__(self, folder, hook):
        self.folder, self.hook, self.time, self.losses = folder, hook, 0, []
        self.database = Database(folder / "data")
        self.agent = AgentStatus(broker=BrokerStatus(connected=True, problem=None), processes={}, monitors=[])

    def start(self, settings="", name="shift", url=None):
        """All that was in memory is lost."""
        receiver = f'[notify.{name}]\nurl = "{url or self.hook.url}"\n{settings}'
        self.config = parse_config(MONITORS + receiver, self.folder)
        with self.database.writing():
            self.lost = notifications.retire(self.database, self.config.notify)
        self.courier = Courier(self.config, name, self.losses.append)
        self._outages = OutageWatch(self.config, lambda _: True)
        return self

    def save(self, episode, monitor="pump", **changes):
        for key, value in changes.items():
            setattr(episode, key, value)
        stats = MonitorStats(
            kinds.of(self.config.monitor(monitor)), self.config, Outbox(), monitor, SavedStats()
        )
        stats.note([episode])
        with self.database.writing():
            stats.save(self.database, shelving.until(shelving.shelved(self.database), monitor) is not None)
        return episode

    def show(self, state, *names, **fields):
        usual = {"model": "v1", "last_sample": now(), "stale_after": 30 * SECOND}
        self.agent.monitors = [
            MonitorStatus(name=name, state=state, **usual | fields) for name in names or ["pump"]
        ]

    def wait(self, seconds=10, step=10):
        """Returns the titles of the messages that come meanwhile."""
        before = len(self.hook.heard)
        for _ in range(seconds // step):
            self.time += step
            follow_up(self.database, self.config.notify, lambda _: True)
            self._outages.advance(self.database, self.agent, step)
            while self.courier.turn():
                pass
        return self.hook.titles[before:]

    @property
    def last(self):
        return self.hook.heard[-1].body


@pytest.fixture
def box(tmp_path, monkeypatch):
    with Webhook() as hook:
        made = Box(tmp_path, hook)
        clock = SimpleNamespace(time_ns=lambda: (plant.START + made.time) * 10**9)
        monkeypatch.setattr("offnominal_agent.clock.time", clock)
        with made.database:
            yield made.start()
