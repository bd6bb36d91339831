"""The agent under a steady load of simulated messages: its memory and its disk use over time."""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from benchmarks import report
from tests.support import plant
from tests.support.services import Mosquitto, Site, eventually

_PARTS = ("supervisor", "intake", "sensors")
_BUDGET_MB = 50
_OTHER_MB = 150
"""Allowed beside the history budget: the journal, write-ahead logs, episodes and their evidence."""
_FLAT = 1.1
_LOOP = 20_000


class Reading(NamedTuple):
    minute: float
    sent: int
    lag: float
    memory: list[float]
    disk: float


def set_up(site, monitors):
    """One model serves every asset of a wildcard monitor."""
    plant.write_csv(site.folder / "normal.csv", plant.readings(_LOOP))
    site.configure(
        f"[retention]\nhistory_gb = {_BUDGET_MB / 1000}\n"
        '[monitors.pump]\ntopic = "plant/{asset}"\ndetector = "rapp"\nhistory = "normal.csv"\n'
        f"max_assets = {monitors}"
    )
    site.run("offnominal-train", "fit")
    site.start()


def messages(rows, monitors, start, stop):
    for number in range(start, stop):
        step, asset = divmod(number, monitors)
        fields = rows[(step + 97 * asset) % _LOOP] | {"time": 1_500_000_000 + step}
        yield f"plant/pump{asset}", msgspec.json.encode(fields)


def read(site, minute, sent):
    processes = site.processes()
    memory = [processes[part].memory_info().rss / 1e6 for part in _PARTS]
    stores = [*site.folder.glob("data/offnominal.db*"), *site.folder.glob("data/agent/journal.db*")]
    disk = sum(path.stat().st_size for path in stores) / 1e6
    return Reading(minute, sent, site.metric("lag_seconds"), memory, disk)


def soak(site, broker, rate, minutes, monitors):
    rows = plant.payloads(plant.readings(_LOOP))
    readings, sent, began = [], 0, time.monotonic()
    for due in np.linspace(0, 60 * minutes, 16)[1:].tolist():
        while (elapsed := time.monotonic() - began) < due:
            stop = min(int(rate * elapsed), sent + rate)
            broker.flood(messages(rows, monitors, sent, stop))
            sent = stop
            time.sleep(0.05)
        readings.append(read(site, due / 60, sent))
    eventually(lambda: site.metric("messages_received_total") >= sent, 600)
    return readings


def checks(site, readings, rate, minutes):
    """Each as (what, figure, bar, met). The first third is left out of the memory check, as warm-up."""
    _, middle, last = np.array_split([sum(reading.memory) for reading in readings], 3)
    growth = float(np.median(last) / np.median(middle))
    disk, most = max(reading.disk for reading in readings), _BUDGET_MB + _OTHER_MB
    sent, offered = readings[-1].sent, readings[-1].sent / (60 * minutes)
    scored, restarts = int(site.metric("samples_total")), int(site.metric("part_restarts_total"))
    return [
        ("messages a second", offered, rate, offered > 0.95 * rate),
        ("steps scored", scored, sent, scored == sent),
        ("memory, last third / middle third", growth, f"under {_FLAT}", growth < _FLAT),
        ("most disk, MB", disk, f"under {most}", disk < most),
        ("restarts", restarts, 0, restarts == 0),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=10_000, help="messages a second, in all")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--monitors", type=int, default=10)
    parser.add_argument("--quick", action="store_true")
    given = parser.parse_args()
    rate, minutes = (500, 0.25) if given.quick else (given.rate, given.minutes)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Mosquitto(Path(scratch, "broker")) as broker,
        Site(Path(scratch, "site"), broker.url) as site,
    ):
        set_up(site, given.monitors)
        readings = soak(site, broker, rate, minutes, given.monitors)
        found = checks(site, readings, rate, minutes)
    header = ["minute", "sent", "lag, s", *(f"{part} RSS, MB" for part in _PARTS), "disk, MB"]
    rows = [(each.minute, each.sent, each.lag, *each.memory, each.disk) for each in readings]
    report.table(f"{rate:,} messages a second for {minutes:g} minutes", header, rows)
    report.table("Checks", ["check", "figure", "bar", "met"], found)
    sys.exit(not all(met for *_, met in found))


if __name__ == "__main__":
    main()
