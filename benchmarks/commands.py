"""Each command as a user runs it, start-up included, on simulated history. `--year` adds a year at 1 Hz."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import polars as pl

from benchmarks.report import table
from tests.support.services import BIN, Site

START = 1_735_689_600
_BLOCK = 500_000


def write_history(path, rows, channels):
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, rows, _BLOCK):
            count = min(_BLOCK, rows - first)
            load = np.convolve(rng.normal(size=count + 39), 0.8 ** np.arange(40), "valid")
            values = (
                50 + np.outer(load, np.linspace(0, 0.4, channels)) + rng.normal(0, 0.3, (count, channels))
            )
            times = pl.Series("time", (START + first + np.arange(count)) * 1000).cast(pl.Datetime("ms"))
            frame = pl.DataFrame(values).insert_column(0, times)
            frame.write_csv(
                file, include_header=not first, float_precision=3, datetime_format="%Y-%m-%d %H:%M:%S"
            )


def measured(site, program, *arguments):
    """Wall seconds, and peak memory in MiB."""
    began = time.perf_counter()
    process = subprocess.Popen([BIN / program, *arguments], cwd=site.folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def main():
    sizes = [(10_000, 8)] if "--quick" in sys.argv else [(10_000, 8), (300_000, 8), (3_000_000, 8)]
    sizes = [(365 * 86_400, 20)] if "--year" in sys.argv else sizes
    rows = []
    with tempfile.TemporaryDirectory() as folder, Site(folder) as site:
        site.configure('[monitors.pump]\ntopic = "pump"\ndetector = "rapp"\nhistory = "history.csv"')
        for count, channels in sizes:
            write_history(site.folder / "history.csv", count, channels)
            jobs = [("fit",), ("score", "pump", "history.csv"), ("backtest", "pump", "history.csv")]
            for job in jobs[:1] if "--year" in sys.argv else jobs:
                seconds, memory = measured(site, "offnominal-train", *job)
                rows.append([f"`{job[0]}`", f"{count:,} × {channels}", seconds, count / seconds, memory])
        table("Files", ["Command", "Rows × channels", "Seconds", "Rows a second", "Peak MiB"], rows)
        small = (
            "offnominal --help",
            "offnominal-train --help",
            "offnominal check",
            "offnominal review list",
            "offnominal-train models",
        )
        rows = [[f"`{line}`", min(measured(site, *line.split())[0] for _ in range(3))] for line in small]
        table("Small commands, best of three", ["Command", "Seconds"], rows)


if __name__ == "__main__":
    main()
