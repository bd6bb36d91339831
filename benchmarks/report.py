"""What every benchmark shares: the data folder, CPU timing, and a table of figures beside their bars."""

import os
import sys
import time
from pathlib import Path


def data_folder():
    folder = os.environ.get("OFFNOMINAL_DATA")
    if not folder:
        sys.exit("Set OFFNOMINAL_DATA to the folder of public data sets: see docs/benchmarks.md.")
    return Path(folder).resolve()


def timed(work):
    """(result, CPU seconds, wall seconds) of one call."""
    cpu, wall = time.process_time(), time.perf_counter()
    result = work()
    return result, time.process_time() - cpu, time.perf_counter() - wall


def table(title, header, rows):
    """Prints Markdown, as the docs hold it."""
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (_figure(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)


def _figure(number):
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.3g}"
