"""The speed of `offnominal-train backtest`, from its start to its report, on a simulated CSV file."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.report import table, timed
from tests.support.services import Site

CHANNELS = 8
PUMP = '[monitors.pump]\ntopic = "pump"\ndetector = "rapp"\nhistory = "normal.csv"\nignore = ["anomaly"]'


def write(path, rows, faulty_share):
    values = np.random.default_rng(rows).normal(size=(rows, CHANNELS))
    faulty = np.arange(rows) % 1000 >= 1000 * (1 - faulty_share)
    values[faulty, 0] += 8
    times = np.datetime64("2026-01-01", "ms") + 1000 * np.arange(rows)
    pl.DataFrame(values).with_columns(time=times, anomaly=faulty.astype(int)).write_csv(
        path, float_precision=4
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    count = 20_000 if parser.parse_args().quick else 3_000_000
    rows = []
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        write(site.folder / "normal.csv", 3000, 0)
        site.configure(PUMP).run("offnominal-train", "fit")
        for share in (0.01, 0.35):
            write(site.folder / "run.csv", count, share)
            wall = timed(lambda: site.run("offnominal-train", "backtest", "pump", "run.csv"))[2]
            rows.append([f"{count:,}", f"{share:.0%}", count / wall])
    table(f"Back-testing {CHANNELS} channels", ["Rows", "Faulty", "Rows a second (bar: 200,000)"], rows)


if __name__ == "__main__":
    main()
