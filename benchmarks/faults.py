"""Numbered QoS 1 messages through a real broker, while the agent is killed and the broker restarted.

Two simulated streams run side by side: one with source times, and one whose payloads carry no time.
On Mosquitto each must reach history exactly once and in order, and give the episodes of an undisturbed run.
On NATS and RabbitMQ none may be lost.
"""

import argparse
import random
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from benchmarks import report
from offnominal_agent.store import history
from offnominal_agent.store.database import Database
from tests.support import plant
from tests.support.other_brokers import Nats, RabbitMq
from tests.support.services import Mosquitto, Site, eventually

BROKERS = {"mosquitto": partial(Mosquitto, persistence=True), "nats": Nats, "rabbitmq": RabbitMq}
STREAMS = ("timed", "untimed")
MONITORS = """
[monitors.timed]
topic = "plant/timed"
detector = "rapp"
history = "normal.csv"

[monitors.untimed]
topic = "plant/untimed"
detector = "rapp"
kind = "vectors"
history = "normal.csv"
"""
_VICTIMS = ("everything", "intake", "sensors", "everything", "supervisor")
_FAULT_EVERY = 2500


class Record(NamedTuple):
    numbers: np.ndarray
    episodes: list
    steps: int


class Verdict(NamedTuple):
    stream: str
    sent: int
    lost: int
    doubled: int
    in_order: bool
    steps: int
    episodes: int
    same_episodes: bool

    @property
    def kept_promise(self):
        exact = not self.lost and not self.doubled and self.in_order and self.steps == self.sent
        return exact and self.same_episodes and self.episodes > 0


def fit(folder):
    """Returns the folder of models."""
    with Site(folder).configure(MONITORS) as site:
        plant.write_csv(site.folder / "normal.csv", plant.readings(3000, seed=1))
        site.run("offnominal-train", "fit")
    return site.folder / "data/models"


def faulty_readings(count, seed):
    values = plant.readings(count, seed)
    for number, start in enumerate(range(_FAULT_EVERY // 2, count, _FAULT_EVERY)):
        channel = number % len(plant.CHANNELS)
        values[start : start + 300, channel] += 10 * values[: _FAULT_EVERY // 2, channel].std()
    return values


def messages(values, numbers):
    for number, row in zip(numbers.tolist(), values[numbers].tolist(), strict=True):
        fields = dict(zip(plant.CHANNELS, row, strict=True), number=number)
        yield "plant/timed", msgspec.json.encode(fields | {"time": plant.START + number})
        yield "plant/untimed", msgspec.json.encode(fields)


def run(folder, server, models, values, faults, seed):
    """Each stream's record."""
    chance = random.Random(seed)
    with server(folder / "broker") as broker, Site(folder / "site", broker.url) as site:
        shutil.copytree(models, site.folder / "data/models")
        site.configure(MONITORS).start()
        shares = np.array_split(np.arange(len(values)), len(faults) or 1 + len(values) // 50_000)
        for numbers, fault in zip(shares, faults or [None] * len(shares), strict=True):
            _round(site, broker, messages(values, numbers), fault, chance)
        site.wait_until_ready()
        _wait_for_scoring(site, len(values))
        steps = {name: int(site.metric("samples_total", monitor=name)) for name in STREAMS}
        site.stop()
        with Database(site.folder / "data") as database:
            return {name: Record(*_recorded(database, name), steps[name]) for name in STREAMS}


def _round(site, broker, share, fault, chance):
    """The fault strikes while the share is on its way, or now and then while the agent is still starting."""
    if fault in (None, "broker") or chance.random() < 0.85:
        site.wait_until_ready()
    if fault in (None, "broker"):
        # A publisher that was cut off would send some twice, which is not the agent's doing.
        broker.flood(share)
        if fault:
            broker.stop()
            broker.start()
        return
    share = list(share)
    with ThreadPoolExecutor(1) as sender:
        sent = sender.submit(broker.flood, _spread(share))
        time.sleep(chance.uniform(0, 0.6))
        _kill(site, fault)
        sent.result()


def _spread(share):
    for index, message in enumerate(share):
        if index % 500 == 0:
            time.sleep(0.5 * 500 / len(share))
        yield message


def _kill(site, victim):
    if victim == "everything":
        site.kill()
    elif victim == "supervisor":
        site.agent.kill()
        site.agent.wait()
    else:
        eventually(lambda: site.processes().get(victim)).kill()
        return
    site.start(wait=False)


def _wait_for_scoring(site, sent):
    """Until all has been recorded and nothing more comes, or until the count stands still for a minute."""
    seen, changed_at = -1, time.monotonic()
    while (quiet := time.monotonic() - changed_at) < 60:
        if (count := site.metric("messages_received_total")) != seen:
            seen, changed_at = count, time.monotonic()
        elif quiet > 2 and count >= len(STREAMS) * sent and _has_all(site, sent):
            return
        time.sleep(0.3)


def _has_all(site, sent):
    """The count alone does not show it, where a broker sends some twice."""
    with Database(site.folder / "data") as database:
        return all(len(np.unique(_recorded(database, name)[0])) == sent for name in STREAMS)


def _recorded(database, name):
    numbers = [chunk.columns(("number",))[:, 0] for chunk in history.read(database, name)]
    numbers = np.concatenate([np.zeros(0), *numbers])
    # With no source times, an episode's times are those of receipt, and differ from run to run.
    times = ", started, ended" if name == "timed" else ""
    query = f"SELECT kind, verdict, steps, peak, open{times} FROM episodes WHERE monitor = ? ORDER BY started"
    return numbers[np.isfinite(numbers)].astype(int), list(map(tuple, database.execute(query, name)))


def compare(name, sent, calm, disturbed):
    counts = np.bincount(disturbed.numbers, minlength=sent)
    return Verdict(
        stream=name,
        sent=sent,
        lost=int((counts == 0).sum()),
        doubled=int((counts > 1).sum()),
        in_order=bool((np.diff(disturbed.numbers) > 0).all()),
        steps=disturbed.steps,
        episodes=len(disturbed.episodes),
        same_episodes=disturbed.episodes == calm.episodes,
    )


def trial(folder, models, count, kills, restarts, seed=0, server=BROKERS["mosquitto"]):
    values = faulty_readings(count, seed)
    faults = list(islice(cycle(_VICTIMS), kills))
    for index in range(restarts, 0, -1):
        faults.insert(index * kills // (restarts + 1), "broker")
    calm = run(folder / "calm", BROKERS["mosquitto"], models, values, [], seed)
    disturbed = run(folder / "disturbed", server, models, values, faults, seed)
    return [compare(name, count, calm[name], disturbed[name]) for name in STREAMS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", choices=BROKERS, default="mosquitto")
    parser.add_argument("--messages", type=int, default=1_000_000, help="in each of the two streams")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--restarts", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs and the data")
    parser.add_argument("--quick", action="store_true")
    given = parser.parse_args()
    count, kills, restarts = (15_000, 5, 2) if given.quick else (given.messages, given.kills, given.restarts)
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        models = fit(folder / "fit")
        verdicts = trial(folder, models, count, kills, restarts, given.seed, BROKERS[given.broker])
    header = [field.replace("_", " ") for field in Verdict._fields]
    report.table(f"{kills} kills and {restarts} restarts of {given.broker}", header, verdicts)
    is_exact = given.broker == "mosquitto"
    sys.exit(not all(verdict.kept_promise if is_exact else not verdict.lost for verdict in verdicts))


if __name__ == "__main__":
    main()
