"""Real plants with a monitor's defaults: SKAB's pump faults beside other detectors, and normal running."""

import argparse
import json

import numpy as np
import polars as pl

from benchmarks import peers, product
from benchmarks.report import data_folder, table, timed
from offnominal_agent.core.samples import SECOND, Samples
from tests.support.models import fit_model, score_rows

FITTED = 400
MOST_FALSE_ALARMS = 0.12


def read(path, separator=";"):
    """(times, values, labels). Rows keep their own times, so that gaps cost what they would cost live."""
    rows = pl.read_csv(path, separator=separator, try_parse_dates=True, infer_schema_length=None)
    seconds = rows[:, 0].dt.epoch("s").to_numpy()
    values = rows[:, 1:].drop("anomaly", "changepoint", strict=False).to_numpy().astype(float)
    labels = rows["anomaly"].to_numpy() > 0 if "anomaly" in rows else None
    return seconds * SECOND, values, labels


def watch(times, values, fitted):
    """Fits on the first rows, and runs over all: (later alarms, later episodes, the fit's CPU seconds)."""
    names = [f"c{column}" for column in range(values.shape[1])]
    monitor = product.monitor()
    history = Samples.of(names, times[:fitted], values[:fitted])
    model, cpu, _ = timed(lambda: fit_model(monitor, [history]))
    run = score_rows(monitor, model, [Samples.of(names, times, values)])
    alarms = np.array(product.VERDICT_NAMES)[run.steps.verdicts[fitted:]] == "anomaly"
    episodes = [each for each in run.episodes if each.kind == "machine" and each.ended >= times[fitted]]
    return alarms, episodes, cpu


def grades(alarms, labels):
    """F1, false alarms and missed alarms, the last two in percent."""
    f1 = 2 * (alarms & labels).sum() / (alarms.sum() + labels.sum())
    return [float(f1), 100 * float(alarms[~labels].mean()), 100 * float(1 - alarms[labels].mean())]


def over_limit(peer, values):
    """Test scores as multiples of a 99% limit on the last quarter of the history, held out as ours is."""
    earlier, latest = np.split(values[:FITTED], [FITTED * 3 // 4])
    limit = np.quantile(peers.fitted(peer, earlier)(latest), 0.99)
    return peers.fitted(peer, values[:FITTED])(values[FITTED:]) / limit


def faults(quick):
    runs = [
        read(path) for path in sorted((data_folder() / "skab").glob("[ov]*/*.csv"))[: 2 if quick else None]
    ]
    labels = np.concatenate([labels[FITTED:] for *_, labels in runs])
    watch(*runs[0][:2], FITTED)  # Pays for the imports.
    alarms, _, cpu = zip(*(watch(times, values, FITTED) for times, values, _ in runs), strict=True)
    rows = [["**offnominal** (bar: 0.83 at 12%)", "its own", *grades(np.concatenate(alarms), labels)]]
    for name, peer in peers.PEERS.items():
        ratios = np.concatenate([over_limit(peer, values) for _, values, _ in runs])
        rows.append([name, "99% held out", *grades(ratios > 1, labels)])
        tuned = np.quantile(ratios[~labels], 1 - MOST_FALSE_ALARMS)
        rows.append([name, "scaled to 12% with the labels", *grades(ratios > tuned, labels)])
    rows.append(["always alarming", "", *grades(np.ones_like(labels), labels)])
    table(f"SKAB, {len(runs)} runs", ["detector", "limit", "F1", "false alarms, %", "missed, %"], rows)
    header = ["median CPU-seconds", "most (bar: 3)"]
    table("Fitting 400 rows of 8 channels", header, [[float(np.median(cpu)), max(cpu)]])


def counts(episodes):
    return [sum(each.verdict == verdict for each in episodes) for verdict in ("anomaly", "review")]


def normal_running():
    times, values, _ = read(data_folder() / "skab/anomaly-free/anomaly-free.csv")
    alarms, episodes, _ = watch(times, values, len(times) // 2)
    header = ["rows", "rows in alarm, %", "alarm episodes", "review episodes"]
    row = [len(alarms), 100 * float(alarms.mean()), *counts(episodes)]
    table("SKAB's anomaly-free run: the later half, fitted on the first", header, [row])


def nab():
    labelled = json.loads((data_folder() / "nab/combined_windows.json").read_text())
    rows = []
    for path in sorted((data_folder() / "nab").glob("*.csv")):
        times, values, _ = read(path, ",")
        order = np.argsort(times, kind="stable")
        times, values = times[order], values[order]
        fitted = len(times) * 15 // 100
        _, episodes, _ = watch(times, values, fitted)
        windows = np.array(labelled[f"realKnownCause/{path.name}"], "datetime64[s]").astype(int) * SECOND
        starts, ends = windows[windows[:, 0] > times[fitted]].T
        alarms = [each for each in episodes if each.verdict == "anomaly"]
        hits = np.array([(each.started <= ends) & (each.ended >= starts) for each in alarms], dtype=bool)
        hits = hits.reshape(len(alarms), len(starts))
        weeks = float(times[-1] - times[fitted]) / SECOND / (7 * 86400)
        caught = f"{hits.any(axis=0).sum()} of {len(starts)}"
        rows.append([path.stem, caught, int((~hits.any(axis=1)).sum()), counts(episodes)[1], weeks])
    header = ["series", "failures caught", "other alarm episodes", "review episodes", "weeks"]
    table("NAB, fitted on the first 15%", header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    faults(quick)
    if not quick:
        normal_running()
        nab()


if __name__ == "__main__":
    main()
