"""How often an episode ranks first a channel into which a fault was injected."""

import argparse

import numpy as np

from benchmarks import product, skab, tep
from benchmarks.report import data_folder, table
from offnominal_agent.core.score_buffer import ScoreBuffer
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.core.step_scorer import StepScorer
from tests.support.models import fit_model, run_model

LEAD = 40
LENGTH = 60
FAULTS = {
    "step of 3σ": lambda random: np.full(LENGTH, 3.0),
    "step of 6σ": lambda random: np.full(LENGTH, 6.0),
    "ramp to 8σ": lambda random: np.linspace(0, 8, LENGTH),
    "noise of 3σ": lambda random: 3 * random.standard_normal(LENGTH),
}


def plants():
    """(name, history, later normal rows, period)."""
    yield "Tennessee Eastman (simulated)", tep.read("d00").T, tep.read("d00_te"), tep.PERIOD
    _, pump, _ = skab.read(data_folder() / "skab/anomaly-free/anomaly-free.csv")
    yield "SKAB's anomaly-free run", *np.array_split(pump, 2), 1.0


def trial(model, normal, period, fault, random, count):
    """Whether the faulty steps blame a faulty channel most, an episode opened, and that episode did too."""
    start = random.integers(len(normal) - LEAD - LENGTH)
    channels = random.choice(normal.shape[1], count, replace=False)
    rows = normal[start : start + LEAD + LENGTH].copy()
    rows[LEAD:, channels] += random.choice([-1, 1], count) * fault[:, channels]
    run = run_model(product.monitor(), model, [product.samples(rows, period)])
    buffer = ScoreBuffer(run.steps.times, rows, np.zeros(len(rows)), run.steps.scores, run.steps.verdicts)
    blame, _ = StepScorer(LoadedModel(product.monitor(), model), buffer).explain(np.arange(LEAD, len(rows)))
    blamed = blame.sum(axis=0).argmax() in channels
    episodes = [each for each in run.episodes if each.kind == "machine"]
    if not episodes:
        return blamed, False, False
    first = max(episodes, key=lambda each: each.peak).drivers[0].channel
    return blamed, True, int(first.removeprefix("c")) in channels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--channels", type=int, default=1, help="how many get the fault at once")
    arguments = parser.parse_args()
    trials = 3 if arguments.quick else 100
    random = np.random.default_rng(0)
    rows = []
    for plant, history, normal, period in plants():
        model = fit_model(product.monitor(), [product.samples(history, period)])
        for name, shape in FAULTS.items():
            faults = (np.outer(shape(random), history.std(axis=0)) for _ in range(trials))
            counts = np.sum(
                [trial(model, normal, period, fault, random, arguments.channels) for fault in faults], axis=0
            )
            rows.append([plant, name, *counts])
    rows.append(
        [f"**all**, of {trials * len(rows)} (bar: 90%)", "", *np.sum([row[2:] for row in rows], axis=0)]
    )
    header = [
        "normal data",
        "injected fault",
        "ranked first over its steps",
        "opened an episode",
        "which ranked it first",
    ]
    table(f"Attribution, {trials} trials a row", header, rows)


if __name__ == "__main__":
    main()
