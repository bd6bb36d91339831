"""What a stream of messages costs a running agent, or a peer script, on a real Mosquitto.

The agent has its defaults: journal, history, episodes and metrics are on. The CPU and memory of all of its
processes are counted; the broker's and the publisher's are not.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import httpx
import numpy as np

from benchmarks import formats, load, product
from benchmarks.peer_scripts import CHANNELS, normal_rows
from offnominal_agent.core.samples import SECOND, Samples
from offnominal_agent.runtime.status_socket import ask
from offnominal_agent.store.bundles import Bundles
from tests.support.models import fit_model
from tests.support.services import Mosquitto, Site, eventually, free_port, listening

RAPP = 'detector = "rapp"'


class Cost(NamedTuple):
    rate: float
    """Steps a CPU-second."""
    mib: float
    lag: float = 0.0
    """The longest that a message waited to be scored, in seconds."""


@cache
def rapp_model():
    history = Samples.of(CHANNELS, np.arange(5000) * SECOND, normal_rows(5000))
    return fit_model(product.monitor(), [history])


@contextmanager
def plant(topics, settings=RAPP, broker_settings=""):
    """A broker, and a site that is not yet started, with a monitor m0, m1 and so on for each topic."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(folder) as broker,
        Site(folder, broker.url) as site,
    ):
        tables = [f'[monitors.m{at}]\ntopic = "{topic}"\n{settings}' for at, topic in enumerate(topics)]
        site.configure("\n".join(tables), broker=broker_settings)
        for at in range(len(topics) if settings.startswith(RAPP) else 0):
            bundles = Bundles(site.folder / "data", f"m{at}")
            bundles.activate(bundles.save(rapp_model()).version)
        yield site, broker


def _cost(pid, broker, messages, steps, done, rate):
    """From the first message until `done()`. Memory is what is resident then."""
    before = load.cpu_seconds(pid)
    load.send(broker.port, messages, rate)
    while not done():
        time.sleep(0.5)
    return Cost(steps / (load.cpu_seconds(pid) - before), load.resident_mib(pid))


def on_site(site, broker, messages, steps, rate=None):
    lags = []

    def done():
        status = ask(site.folder / "data/agent")
        lags.append(status.processes["sensors"].lag)
        verdicts = [monitor.tally.verdicts for monitor in status.monitors]
        assert not any(sum(monitor.tally.refused.values()) for monitor in status.monitors)
        if sum(sum(each.values()) for each in verdicts) < steps:
            return False
        assert sum(each["normal"] for each in verdicts) > 0.6 * steps, "most steps should have been scored"
        return True

    site.start()
    return _cost(site.agent.pid, broker, messages, steps, done, rate)._replace(lag=max(lags))


def of_agent(topics, messages, steps, rate=None, settings=RAPP, broker_settings=""):
    with plant(topics, settings, broker_settings) as (site, broker):
        return on_site(site, broker, messages, steps, rate)


def of_peer(library, count, rate=None):
    messages = formats.messages(formats.SINGLE["Flat JSON"], count)
    with tempfile.TemporaryDirectory() as folder, Mosquitto(folder) as broker:
        port = free_port()
        arguments = map(str, (library, broker.port, formats.TOPIC, port))
        script = subprocess.Popen([sys.executable, "-m", "benchmarks.peer_scripts", *arguments])

        def done():
            text = httpx.get(f"http://127.0.0.1:{port}", trust_env=False).text
            return f"scored_total {count}.0" in text

        try:
            eventually(lambda: listening(port), 120)
            return _cost(script.pid, broker, messages, count, done, rate)
        finally:
            script.terminate()
            script.wait()
