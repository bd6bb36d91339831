"""Parts through `offnominal-train fit`, `score` and `retrain`, with limits set from good parts alone."""

import argparse
import csv
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec import structs
from sklearn.metrics import roc_auc_score

from benchmarks.report import data_folder, table
from offnominal_agent.clock import now
from offnominal_agent.config.load import load_config
from offnominal_agent.files.image_folders import ImageFolder
from tests.support.recording import Recording

SETS = ("mvtec_screw", "kolektor", "mvtec_transistor", "magnetic_tile")
BARS = {
    "balanced": dict(zip(SETS, (0.96, 0.89, 0.995, 0.88), strict=True)),
    "accurate": {"mvtec_screw": 0.98, "kolektor": 0.945},
}
LABELLED = 8
CONFIG = """
[monitors.parts]
topic = "camera"
detector = "patches"
device = "{device}"
history = "{folder}/train/good"
options = {{ preset = "{preset}" }}
"""


@dataclass
class Scored:
    """In order of path."""

    paths: list
    scores: np.ndarray
    verdicts: np.ndarray
    defective: np.ndarray
    cpu_seconds: float

    def auroc(self, chosen=slice(None)):
        return f"{roc_auc_score(self.defective[chosen], self.scores[chosen]):.3f}"

    def shares(self, chosen):
        return " / ".join(f"{(self.verdicts[chosen] == each).mean():.0%}" for each in ("review", "anomaly"))


def train(site, *arguments):
    """What the command printed, and its CPU seconds."""

    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, command = used(), [sys.executable, "-m", "offnominal_training", *map(str, arguments)]
    done = subprocess.run(command, cwd=site, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{arguments[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout, used() - before


def score(site, folder):
    printed, seconds = train(site, "score", "parts", folder / "test")
    paths, scores, verdicts, _ = zip(*sorted(list(csv.reader(printed.splitlines()))[1:]), strict=True)
    defective = np.array([Path(path).parent.name != "good" for path in paths])
    return Scored(list(paths), np.array(scores, float), np.array(verdicts), defective, seconds)


def label_some(site, scored):
    """A seeded draw from the defective parts that it flagged, since only those reach the review queue."""
    flagged = np.flatnonzero(scored.defective & (scored.verdicts != "normal"))
    chosen = np.random.default_rng(0).choice(flagged, LABELLED, replace=False)
    frames = [next(iter(ImageFolder(Path(scored.paths[at])))) for at in chosen]
    config = load_config(site / "offnominal.toml")
    with Recording(config.data_dir, config.monitors["parts"], "parts") as line:
        timed = [structs.replace(frame, time=now() + number) for number, frame in enumerate(frames)]
        line.label(line.record_frames(timed), "fault")
    return np.setdiff1d(np.arange(len(scored.paths)), chosen)


def measure(name, preset, arguments):
    """A row for each table."""
    folder, site = data_folder() / "images" / name, Path(tempfile.mkdtemp())
    (site / "offnominal.toml").write_text(
        CONFIG.format(folder=folder, preset=preset, device=arguments.device)
    )
    report, fitting = train(site, "fit")
    before = score(site, folder)
    halves = before.auroc(slice(0, None, 2)), before.auroc(slice(1, None, 2))
    spots = re.search(r"flags planted spots of (\d+)", report)
    rows = [
        [name, preset, before.auroc(), BARS.get(preset, {}).get(name, ""), *halves, fitting],
        [name, preset, before.shares(~before.defective), before.shares(before.defective), spots and spots[1]],
    ]
    rows[0].append(1000 * before.cpu_seconds / len(before.paths))
    if preset in arguments.label:
        others = label_some(site, before)
        is_taught = "labelled fault, and passed" in train(site, "retrain")[0]
        after = score(site, folder) if is_taught else before
        caught = (each.shares(others[each.defective[others]]) for each in (before, after))
        rows.append(
            [name, preset, "yes" if is_taught else "no", before.auroc(others), after.auroc(others), *caught]
        )
    shutil.rmtree(site)
    print(*rows, sep="\n", file=sys.stderr, flush=True)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS, choices=SETS)
    parser.add_argument("--presets", nargs="+", default=["fast", "balanced", "accurate"])
    parser.add_argument("--label", nargs="*", default=["accurate"], help="the presets to retrain with labels")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    found = [measure(name, preset, arguments) for preset in arguments.presets for name in arguments.sets]
    headers = {
        "Image AUROC": ["All", "Bar", "Tuning half", "Other half", "CPU s to fit", "CPU ms a frame"],
        "Verdicts, as review / anomaly": ["Good parts", "Defective parts", "Planted spot seen, pixels"],
        f"After {LABELLED} labelled defects, on the other frames": [
            *("Learned", "AUROC before", "AUROC after", "Defective parts before", "Defective parts after")
        ],
    }
    for number, (title, header) in enumerate(headers.items()):
        table(title, ["Set", "Preset", *header], [rows[number] for rows in found if len(rows) > number])


if __name__ == "__main__":
    main()
