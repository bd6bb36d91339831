"""How long the pages take to answer over HTTP, with a simulated year and 10,000 or 100,000 episodes."""

import argparse
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np

from benchmarks import report
from offnominal_agent.clock import now
from offnominal_agent.core.episodes.episode import Driver
from offnominal_agent.core.samples import DAY, HOUR, MINUTE
from offnominal_agent.core.summaries import DayCover, HourMean
from offnominal_agent.store import episodes, labels, summaries, trend
from tests.agent.web.desk import Desk, episode

BAR_MS = 200
SITES = {
    "1,000 monitors, half labelled": {"monitors": 1000, "looks": 12, "labelled": 0.5},
    "1,000 monitors, no label, no two alike": {"monitors": 1000, "looks": None, "labelled": 0},
    "One monitor, no label, all alike": {"monitors": 1, "looks": 1, "labelled": 0},
    "One monitor, all labelled, all alike": {"monitors": 1, "looks": 1, "labelled": 1},
}
PATHS = (
    "/",
    "/monitors/fleet.0?hours=720",
    "/monitors/fleet.0?days=366",
    "/sisters/fleet?days=366",
    "/report?since=2000-01-01",
    "/queue",
    "/queue?monitor=fleet&page=40",
    "/episodes",
    "/episodes?monitor=fleet",
    "/episodes?label=sensor",
    "/episodes/50",
    "/episodes/50/next",
    "/models",
    "/audit",
    "/api/episodes",
    "/api/monitors",
)


def fill(desk, count, monitors, looks, labelled):
    """Each monitor has an hour of scores, and the first has 30 days. Ten have a year of hourly means."""
    random, names = np.random.default_rng(0), [f"fleet.{number}" for number in range(monitors)]
    each = episode(steps=320)
    evidence, others = each.evidence, [Driver(f"other channel {number}", 0.02, 1, 1) for number in range(4)]
    with desk.database.writing():
        for name in names:
            desk.watch(name)
            for minute in range(30 * 1440 if name == names[0] else 60):
                trend.add(desk.database, name, now() - minute * MINUTE, random.random(), 30, 60)
            record_year(desk.database, name, 366 if name in names[:10] else 7, random)
        for number in range(count):
            each.verdict = "anomaly" if random.random() < 0.2 else "review"
            look = number if looks is None else random.integers(looks)
            each.id, each.drivers = 0, [Driver(f"channel {look}", 0.9, 26, 30), *others]
            each.started = each.ended = now() - (count - number) * MINUTE
            # Evidence has a table of its own. Only that which the pages will show is stored.
            each.evidence = evidence if number < 100 or number >= count - 6000 else None
            episodes.save(desk.database, names[number % monitors], each)
            if random.random() < labelled:
                labels.write(desk.database, each.id, labels.Label("fault", "valve"), "benchmark", "label")


def record_year(database, name, days, random):
    channels, hours = tuple(f"channel {number}" for number in range(8)), 24 * days
    values, first, today = random.normal(size=(hours, 2, 8)), now() // HOUR - hours, now() // DAY
    means = [HourMean(first + at, channels, *each) for at, each in enumerate(values)]
    covers = {day: DayCover(day * DAY, 86_400) for day in range(today - 366, today)}
    summaries.save(database, name, means, covers)


def slowest_twentieth(client, path, requests):
    """The 95th percentile in milliseconds, the first and coldest request included."""
    spans = []
    for _ in range(requests):
        began = time.perf_counter()
        answer = client.get(path)
        spans.append(1000 * (time.perf_counter() - began))
        assert answer.status_code in (200, 303), answer.text
    return float(np.percentile(spans, 95))


def measure(site, count, requests):
    with tempfile.TemporaryDirectory() as folder:
        desk = Desk(Path(folder))
        fill(desk, count, **site)
        with desk.database, desk.serving() as url, httpx.Client(base_url=url, trust_env=False) as client:
            return [slowest_twentieth(client, path, requests) for path in PATHS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run, with 600 episodes")
    count, requests = (600, 1) if parser.parse_args().quick else (100_000, 40)
    sizes = (count // 10, count)
    columns = [np.max([measure(site, size, requests) for site in SITES.values()], axis=0) for size in sizes]
    rows = [[f"`{path}`", *figures] for path, *figures in zip(PATHS, *columns, strict=True)]
    title = f"Answer time in ms at the 95th percentile, on the slowest site (bar: {BAR_MS})"
    report.table(title, ["Page", *(f"{size:,} episodes" for size in sizes)], rows)


if __name__ == "__main__":
    main()
