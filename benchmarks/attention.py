"""The overview's ranking of two real wind turbines, replayed through a running agent up to a failure."""

import tempfile
import time
from datetime import datetime, timedelta

import httpx
import polars as pl

from benchmarks.report import data_folder, table
from tests.support.services import Mosquitto, Site, eventually

TURBINES = ("T07", "T01")
FAILURE = datetime(2017, 8, 20, 6, 8)
"""Of T07's generator bearings."""
_MONITOR = '[monitors.wind]\ntopic = "farm/{asset}"\ndetector = "rapp"\nhistory = "%s"\n%s'


def ranked(site):
    found = httpx.get(f"http://127.0.0.1:{site.web_port}/api/monitors", trust_env=False).json()
    return {each["name"].partition(".")[2]: each for each in found}


def main():
    wind = data_folder() / "plants/wind"
    settings = _MONITOR % (wind / "{asset}/history.parquet", (wind / "T07/settings.toml").read_text())
    rows = {name: pl.read_parquet(wind / name / "later.parquet").sort("time") for name in TURBINES}
    lines, start, sent = [], datetime.min, 0
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(folder) as broker,
        Site(folder, broker.url).configure(settings) as site,
    ):
        site.run("offnominal-train", "fit")
        site.start()
        for end in (FAILURE - timedelta(days=days) for days in range(7, -1, -1)):
            for name, own in rows.items():
                part = own.filter(pl.col("time").dt.replace_time_zone(None).is_between(start, end, "left"))
                broker.flood([(f"farm/{name}", row.encode()) for row in part.write_ndjson().splitlines()])
                sent += len(part)
            eventually(lambda sent=sent: site.metric("messages_received_total", monitor="wind") == sent, 300)
            time.sleep(2)
            found, start = ranked(site), end
            lines.append([f"{end:%d %b}", *(found[name]["attention"] for name in TURBINES)])
            lines[-1] += [found[name]["attention_reason"] for name in TURBINES]
    header = ["At 06:08 on", *TURBINES, *(f"Why {name}" for name in TURBINES)]
    table("Attention in the week before T07's generator failed", header, lines)


if __name__ == "__main__":
    main()
