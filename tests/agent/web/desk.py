"""The web port over a data folder that a test fills, with no agent behind it."""

import socket
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect, sync_playwright

from offnominal_agent.config import Address, Config
from offnominal_agent.config.schema import Web
from offnominal_agent.core.episodes.episode import Driver, Episode, Evidence
from offnominal_agent.core.limits import Limits
from offnominal_agent.core.samples import SECOND
from offnominal_agent.queries.broker_status import BrokerStatus
from offnominal_agent.queries.status import AgentStatus, MonitorStatus
from offnominal_agent.runtime.servers import Servers
from offnominal_agent.store import episodes
from offnominal_agent.store.database import Database
from tests.support import plant
from tests.support.needs import program

LIMITS = Limits(3, 5)


def episode(verdict="review", channel="flow", second=0, steps=100, **fields):
    """A simulated episode in which one channel reads low."""
    started = (plant.START + second) * SECOND
    times = started + (np.arange(steps) - 40) * SECOND
    during = (times >= started) & (times <= started + 20 * SECOND)
    expected = plant.readings(steps)
    actual = plant.readings(steps, seed=1) - np.outer(during, [4, 0, 0, 0])
    channels = (channel, *plant.CHANNELS[1:])
    usual = {
        "verdict": verdict,
        "started": started,
        "ended": started + 20 * SECOND,
        "open": False,
        "steps": 21,
        "summary": f"{channel} read 26, expected 30",
        "peak": 8.0,
        "limits": LIMITS,
        "drivers": [Driver(channel, 0.9, 26, 30)],
        "evidence": Evidence(channels, times, 1 + 7.0 * during, actual, expected),
    }
    return Episode(**usual | fields)


class Desk:
    def __init__(self, folder, **web):
        monitors = {"pump": plant.monitor(), "pump-2": plant.monitor(), "fleet": plant.monitor()}
        self.config = Config(
            path=folder / "offnominal.toml", data_dir=folder / "data", monitors=monitors, web=Web(**web)
        )
        self.database = Database(self.config.data_dir)
        self.status = AgentStatus(
            broker=BrokerStatus(connected=True, problem=None), processes={}, monitors=[]
        )
        self.watch("pump")

    def watch(self, name, state="normal", **fields):
        others = [each for each in self.status.monitors if each.name != name]
        self.status.monitors = [*others, MonitorStatus(name=name, state=state, limits=LIMITS, **fields)]

    def save(self, saved, monitor="pump"):
        with self.database.writing():
            episodes.save(self.database, monitor, saved)
        return saved

    def labels(self):
        """In the order of the episodes' ids."""
        return [record["label"] for record in reversed(episodes.find(self.database))]

    @contextmanager
    def serving(self):
        """On a real port. Gives the page's address."""
        loopback = ("127.0.0.1", 0)
        with socket.create_server(loopback) as web, socket.create_server(loopback) as metrics:
            address = Address(*web.getsockname())
            servers = Servers(lambda: self.config, lambda: self.status, web, metrics)
            try:
                yield f"{'https' if self.config.web.cert_file else 'http'}://{address}"
            finally:
                servers.stop()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@contextmanager
def tab(browser, **device):
    """A new person's page. A script's error or a breach of the content security policy fails the test."""
    expect.set_options(timeout=60_000)
    faults = []
    with browser.new_context(**device) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert not faults
