"""The running agent on a real Mosquitto, beside the River and PyOD scripts. All data is simulated.

The agent has its defaults: journal, history, episodes and metrics are on. The CPU and memory of all of its
processes are counted; the broker's and the publisher's are not.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

import httpx
import msgspec
import numpy as np

from benchmarks import load, product
from benchmarks.peer_scripts import CHANNELS, normal_rows
from benchmarks.report import table
from offnominal_agent.core.samples import SECOND, Samples
from offnominal_agent.core.timestamps import iso
from offnominal_agent.live.status_socket import ask
from offnominal_agent.store.bundles import Bundles
from offnominal_training.fitting import fit_model
from tests.support.services import Mosquitto, Site, eventually, free_port, listening

START = 1_772_438_400
TOPIC = "plant/m0"


def records(count, seed=1):
    rows = enumerate(normal_rows(count, seed).tolist(), START)
    return [{"time": iso(second * SECOND), **dict(zip(CHANNELS, row, strict=True))} for second, row in rows]


def rapp_model():
    history = Samples.of(CHANNELS, np.arange(5000) * SECOND, normal_rows(5000))
    return fit_model(product.monitor(), [history])


@contextmanager
def agent(model, monitors=1, settings='detector = "rapp"', broker_settings="", start=True):
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(folder) as broker,
        Site(folder, broker.url) as site,
    ):
        names = [f"m{number}" for number in range(monitors)]
        tables = (f'[monitors.{name}]\ntopic = "plant/{name}"\n{settings}' for name in names)
        site.configure("\n".join(tables), broker=broker_settings)
        for name in names if model else ():
            bundles = Bundles(site.folder / "data", name)
            bundles.activate(bundles.save(model).version)
        yield site.start() if start else site, broker


def cost(pid, broker, messages, done, rate=None):
    """CPU seconds from the first message until `done()`, and then resident memory."""
    before = load.cpu_seconds(pid)
    load.send(broker.port, messages, rate)
    while not done():
        time.sleep(0.5)
    return load.cpu_seconds(pid) - before, load.resident_mib(pid)


def agent_cost(site, broker, messages, steps, rate=None):
    folder = site.folder / "data/agent"

    def done():
        verdicts = [monitor.tally.verdicts for monitor in ask(folder).monitors]
        if sum(sum(each.values()) for each in verdicts) < steps:
            return False
        assert sum(each["normal"] for each in verdicts) > 0.7 * steps, "most steps should have been scored"
        return True

    return cost(site.agent.pid, broker, messages, done, rate)


def rapp_rate(model, count, monitors=1, protocol="auto", rate=None):
    payloads = map(msgspec.json.encode, records(count // monitors))
    messages = [(f"plant/m{number}", payload) for payload in payloads for number in range(monitors)]
    with agent(model, monitors, broker_settings=f'protocol = "{protocol}"') as (site, broker):
        seconds, memory = agent_cost(site, broker, messages, count, rate)
    return count / seconds, memory


def peer_rate(library, count, rate=None):
    messages = [(TOPIC, msgspec.json.encode(record)) for record in records(count)]
    with tempfile.TemporaryDirectory() as folder, Mosquitto(folder) as broker:
        port = free_port()
        arguments = map(str, (library, broker.port, TOPIC, port))
        script = subprocess.Popen([sys.executable, "-m", "benchmarks.peer_scripts", *arguments])
        try:
            eventually(lambda: listening(port), 120)
            url = f"http://127.0.0.1:{port}"
            seconds, memory = cost(
                script.pid,
                broker,
                messages,
                lambda: f"scored_total {count}.0" in httpx.get(url, trust_env=False).text,
                rate,
            )
        finally:
            script.terminate()
            script.wait()
    return count / seconds, memory


def batched_rate(model, count):
    rows = records(count)
    messages = [(TOPIC, msgspec.json.encode(rows[start : start + 500])) for start in range(0, count, 500)]
    with agent(model) as (site, broker):
        return 8 * count / agent_cost(site, broker, messages, count)[0]


def waveform_rate(count, length=4096):
    rng = np.random.default_rng(0)
    bursts = [
        msgspec.json.encode({"sampleRate": 6400, "value": rng.normal(size=length).round(4).tolist()})
        for _ in range(count + 300)
    ]
    settings = 'detector = "dshdd"\nkind = "waveform"\nhistory = "normal.jsonl"'
    with agent(None, settings=settings, start=False) as (site, broker):
        (site.folder / "normal.jsonl").write_bytes(b"\n".join(bursts[:300]))
        site.run("offnominal-train", "fit")
        site.start()
        return length * count / agent_cost(site, broker, [(TOPIC, burst) for burst in bursts[300:]], count)[0]


@contextmanager
def verdict_times(broker):
    """A list that grows by the time of each verdict that the agent publishes."""
    heard = []
    with broker.client() as client:
        client.on_message = lambda *_: heard.append(time.perf_counter())
        client.subscribe("offnominal/m0/verdict")
        time.sleep(0.2)
        yield heard


def latency_and_start(model, count):
    """Milliseconds from publishing to hearing the verdict, and seconds from a start to the first verdict."""
    messages = [(TOPIC, msgspec.json.encode(record)) for record in records(count + 1)]
    settings = 'detector = "rapp"\npublish_verdicts = true'
    with agent(model, settings=settings) as (site, broker), verdict_times(broker) as heard:
        sent = load.send(broker.port, messages[:-1], rate=1000)
        eventually(lambda: len(heard) == count)
        delays = 1000 * (np.array(heard) - sent)
        site.stop()
        load.send(broker.port, messages[-1:])
        began = time.perf_counter()
        site.start(wait=False)
        eventually(lambda: len(heard) > count)
    return np.percentile(delays, [50, 99]).tolist(), heard[-1] - began


def main():
    scale = 10 if "--quick" in sys.argv else 1
    model = rapp_model()
    river, river_memory = peer_rate("river", 100_000 // scale)
    pyod, pyod_memory = peer_rate("pyod", 10_000 // scale)
    rows = [
        ["River script", river, 1.0, river / pyod, river_memory],
        ["PyOD script", pyod, pyod / river, 1.0, pyod_memory],
    ]
    for title, settings in (
        ("offnominal, one monitor", {}),
        ("offnominal, one monitor, MQTT 3.1.1", {"protocol": "3.1.1"}),
        ("offnominal, 1,000 monitors", {"monitors": 1000}),
    ):
        rate, memory = rapp_rate(model, 400_000 // (1 if "monitors" in settings else scale), **settings)
        rows.append([title, rate, rate / river, rate / pyod, memory])
    table(
        "8-channel JSON at QoS 1, flat out",
        ["Subscriber", "Messages a CPU-second", "× River", "× PyOD", "MiB"],
        rows,
    )

    rows = []
    for title, (rate, memory) in {
        "River script": peer_rate("river", 10_000 // scale, 1000),
        "offnominal, one monitor": rapp_rate(model, 10_000 // scale, rate=1000),
    }.items():
        rows.append([title, 100 * 1000 / rate, memory])
    table("The same at a steady 1,000 messages a second", ["Subscriber", "% of a core", "MiB"], rows)

    (median, worst), start = latency_and_start(model, 15_000 // scale)
    rows = [
        ["Batches of 500 rows, values a CPU-second", batched_rate(model, 500_000 // scale)],
        ["Bursts of 4,096 samples, values a CPU-second", waveform_rate(3000 // scale)],
        ["Publish to verdict at 1,000 a second, median, ms", median],
        ["The same, 99th percentile, ms", worst],
        ["Start to first verdict, s", start],
    ]
    table("Batches, latency and start", ["Work", "Figure"], rows)


if __name__ == "__main__":
    main()
