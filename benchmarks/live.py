"""The running agent beside the River and PyOD scripts, on simulated 8-channel JSON at QoS 1."""

import sys
import time
from contextlib import contextmanager

import numpy as np

from benchmarks import formats, load, running
from benchmarks.formats import TOPIC
from benchmarks.report import table
from tests.support.services import eventually

FLEET = [f"plant/m{number}" for number in range(1000)]
PUBLISHING = f"{running.RAPP}\npublish_verdicts = true"


def flat(count, topics=(TOPIC,)):
    """The messages go to each topic in turn."""
    messages = formats.messages(formats.SINGLE["Flat JSON"], count // len(topics))
    return [(topic, payload) for _, payload in messages for topic in topics]


@contextmanager
def verdict_times(broker):
    """A list that grows by the time of each verdict that the agent publishes."""
    heard = []
    with broker.client() as client:
        client.on_message = lambda *_: heard.append(time.perf_counter())
        client.subscribe("offnominal/m0/verdict")
        time.sleep(0.2)
        yield heard


def latency_and_start(count):
    """Milliseconds from publishing to hearing the verdict, and seconds from a start to the first verdict."""
    messages = flat(count + 1)
    with running.plant([TOPIC], PUBLISHING) as (site, broker), verdict_times(broker) as heard:
        site.start()
        sent = load.send(broker.port, messages[:-1], rate=1000)
        eventually(lambda: len(heard) == count)
        delays = 1000 * (np.array(heard) - sent)
        site.stop()
        load.send(broker.port, messages[-1:])
        began = time.perf_counter()
        site.start(wait=False)
        eventually(lambda: len(heard) > count)
    return float(np.percentile(delays, 99)), heard[-1] - began


def main():
    scale = 10 if "--quick" in sys.argv else 1
    count = 1_000_000 // scale
    river, pyod = running.of_peer("river", 100_000 // scale), running.of_peer("pyod", 10_000 // scale)
    one = running.of_agent([TOPIC], flat(count), count)
    many = running.of_agent(FLEET, flat(count, FLEET), count)
    costs = {
        "River script": river,
        "PyOD script": pyod,
        "One monitor": one,
        "One monitor, MQTT 3.1.1": running.of_agent(
            [TOPIC], flat(count), count, broker_settings='protocol = "3.1.1"'
        ),
        "1,000 monitors": many,
        "One monitor of 1,000 assets": running.of_agent(["plant/{asset}"], flat(count, FLEET), count),
    }
    rows = [[name, rate, rate / river.rate, rate / pyod.rate, mib] for name, (rate, mib, _) in costs.items()]
    table("Flat out", ["Subscriber", "Messages a CPU-second", "× River", "× PyOD", "MiB"], rows)

    count, fleet_count = 20_000 // scale, 100_000
    costs = {
        "River script": running.of_peer("river", count, 1000),
        "One monitor": running.of_agent([TOPIC], flat(count), count, 1000),
        "One that publishes each verdict": running.of_agent([TOPIC], flat(count), count, 1000, PUBLISHING),
    }
    if scale == 1:
        costs["1,000 monitors"] = running.of_agent(FLEET, flat(fleet_count, FLEET), fleet_count, 1000)
    rows = [[name, 100 * 1000 / rate, mib, lag or ""] for name, (rate, mib, lag) in costs.items()]
    table("At a steady 1,000 messages a second", ["Subscriber", "% of a core", "MiB", "Lag, s"], rows)

    slowest, start = latency_and_start(count)
    rows = [
        ["× the PyOD script", one.rate / pyod.rate, 12, 20],
        ["× the River script", one.rate / river.rate, 1.2, 2],
        ["1,000 monitors, % of one monitor's rate", 100 * many.rate / one.rate, 50, 80],
        ["Publish to verdict at 1,000 a second, 99th percentile, ms", slowest, 100, 25],
        ["Memory flat out, % of the PyOD script's", 100 * one.mib / pyod.mib, 50, 25],
        ["Start to first verdict, s", start, 2, ""],
    ]
    table("Beside the bars", ["Work", "Figure", "Bar", "Goal"], rows)


if __name__ == "__main__":
    main()
