"""Each command as a user runs it, start-up included, on simulated history and on ten times as much.

`--year` fits a year at 1 Hz instead.
"""

import os
import subprocess
import sys
import tempfile

import numpy as np
import polars as pl

from benchmarks.report import table
from tests.support.services import BIN, Mosquitto, Site, eventually

START = 1_735_689_600
_BLOCK = 500_000
_MONITOR = '[monitors.pump]\ntopic = "pump"\ndetector = "rapp"\nhistory = "history.csv"'
_SPELLING = {"float_precision": 3, "datetime_format": "%Y-%m-%d %H:%M:%S"}

FORMATS = {
    "european.csv": lambda rows, path: rows.write_csv(
        path, separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M:%S"
    ),
    "long.csv": lambda rows, path: (
        rows.unpivot(index="time", variable_name="tag").sort("time").write_csv(path, **_SPELLING)
    ),
    "history.parquet": pl.DataFrame.write_parquet,
    "history.jsonl": pl.DataFrame.write_ndjson,
}


def write_history(path, rows, channels=8, start=START, seed=0):
    rng = np.random.default_rng(seed)
    with path.open("wb") as file:
        for first in range(0, rows, _BLOCK):
            count = min(_BLOCK, rows - first)
            load = np.convolve(rng.normal(size=count + 39), 0.8 ** np.arange(40), "valid")
            noise = rng.normal(0, 0.3, (count, channels))
            values = 50 + np.outer(load, np.linspace(0, 0.4, channels)) + noise
            times = pl.Series("time", (start + first + np.arange(count)) * 1000).cast(pl.Datetime("ms"))
            pl.DataFrame(values).insert_column(0, times).write_csv(
                file, include_header=not first, **_SPELLING
            )


def measured(site, line):
    """Wall seconds, and peak memory in MiB. A small process starts it, since a child inherits a peak."""
    program, *arguments = line.split()
    meter = (
        "import resource, subprocess as s, sys, time; began = time.perf_counter();"
        "s.run(sys.argv[1:], stdout=s.DEVNULL, stderr=s.DEVNULL, check=True);"
        "print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    command = [sys.executable, "-c", meter, BIN / program, *arguments]
    return [float(word) for word in subprocess.check_output(command, cwd=site.folder).split()]


def on_files(count):
    """Seconds and MiB, by command."""
    with tempfile.TemporaryDirectory() as folder, Site(folder).configure(_MONITOR) as site:
        write_history(site.folder / "history.csv", count)
        rows = pl.read_csv(site.folder / "history.csv", try_parse_dates=True)
        for name, write in FORMATS.items():
            write(rows, site.folder / name)
        lines = ["offnominal init history.csv -c new.toml", "offnominal-train fit"]
        lines += [f"offnominal-train score pump {name}" for name in ("history.csv", *FORMATS)]
        lines += ["offnominal-train backtest pump history.csv"]
        return {line: measured(site, line) for line in lines}


def on_recordings(count):
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(folder) as broker,
        Site(folder, broker.url).configure(_MONITOR) as site,
    ):
        write_history(site.folder / "history.csv", 10_000)
        write_history(site.folder / "later.csv", count, start=START + 10_000, seed=1)
        site.run("offnominal-train", "fit")
        site.start()
        found = {(line := "offnominal replay pump later.csv --speed 0"): measured(site, line)}
        eventually(lambda: site.metric("samples_total") == count)
        for line in (
            *(f"offnominal {rest}" for rest in ("--help", "check", "status", "review list", "export pump")),
            "offnominal backup backup.zip",
            *(f"offnominal-train {rest}" for rest in ("--help", "drift", "retrain", "models")),
        ):
            found[line] = measured(site, line)
        site.stop()
        return found | {(line := "offnominal restore backup.zip"): measured(site, line)}


def both_sizes(title, measure, count, *, rates=False):
    small, large = measure(count), measure(10 * count)
    rows = [[f"`{line}`", small[line][0], *large[line]] for line in small]
    header = ["Command", f"{count:,} rows, s", f"{10 * count:,} rows, s", "Its peak MiB"]
    if rates:
        header.append("Its rows a second (bar 200,000 to score)")
        rows = [[*row, 10 * count / row[2]] for row in rows]
    table(title, header, rows)


def year():
    with tempfile.TemporaryDirectory() as folder, Site(folder).configure(_MONITOR) as site:
        write_history(site.folder / "history.csv", 365 * 86_400, channels=20)
        table(
            "`fit` on a year at 1 Hz, 20 channels",
            ["Seconds", "Peak MiB"],
            [measured(site, "offnominal-train fit")],
        )


def main():
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.pop(variable, None)
    if "--year" in sys.argv:
        year()
        return
    scale = 100 if "--quick" in sys.argv else 1
    both_sizes("Commands on files of 8 channels", on_files, 200_000 // scale, rates=True)
    both_sizes("Commands on what a running agent has recorded", on_recordings, 20_000 // scale)


if __name__ == "__main__":
    main()
