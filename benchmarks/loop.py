"""The whole loop on SKAB's pump rig: fit, watch, label, retrain once, then watch later rows.

Every label is the data set's own `anomaly` column, and every figure is from rows that neither model has seen.

A new state: each run of a day is paired with the run half a day's runs away, where the rig is at another
temperature and vibration. A model is fitted on the first 400 rows of one. The first 400 of the other are
then played to it, and its episodes are labelled normal. False episodes are counted on the rest of that run,
up to its fault. This is done twice: with no fault shown to the gate, and with the first half of the old
state's fault recorded and labelled, as a plant would have. Then only its second half is counted.

A drift that goes on: a model of a day's first run watches the earlier half of the day, faults included, and
all its episodes are labelled. It is judged on the later half, by which time the rig has moved on again.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from benchmarks import product
from benchmarks.report import data_folder, table
from benchmarks.skab import FITTED, read
from offnominal_agent.core.samples import SECOND, Samples
from tests.support.models import fit_model, run_model
from tests.support.recording import Recording

DAYS = {
    "9 March": [f"valve1/{number}" for number in range(16)] + [f"valve2/{number}" for number in range(4)],
    "8 February": [f"other/{number}" for number in range(5, 15)],
}


def pieces(name):
    """A run's rows before its fault, and those of the fault. After it, the rig is still recovering."""
    times, values, labels = read(data_folder() / "skab" / f"{name}.csv")
    samples = Samples.of([f"c{column}" for column in range(values.shape[1])], times, values)
    return samples.take(slice(labels.argmax())), samples.take(labels)


def one_round(history, labelled, normal, faults):
    """Counts, before and after. `faults` holds pieces by the name that they are counted under."""
    with tempfile.TemporaryDirectory() as folder, Recording(Path(folder), product.monitor()) as recording:
        recording.record(history, scored=False)
        before = recording.fit()
        for piece, label in labelled:
            recording.interrupt()
            recording.label([each for each in recording.record(piece) if each.kind == "machine"], label)
        counts = Counter({recording.retrain()[0].outcome: 1})
        models = {"before": before, "after": recording.model}

        def verdicts(piece, when):
            return [
                each.verdict for each in recording.episodes_in(piece, models[when]) if each.kind == "machine"
            ]

        for when in models:
            counts["false", when] = sum(len(verdicts(piece, when)) for piece in normal)
        for name, piece in faults:
            was, is_now = ("anomaly" in verdicts(piece, when) for when in models)
            counts.update(
                {(name, "before"): was, (name, "after"): is_now, (name, "lost"): was and not is_now}
            )
        return counts


def new_state(runs, trials, fault_labelled):
    counts = Counter()
    for number, (usual, usual_fault) in enumerate(runs[:trials]):
        new, new_fault = runs[(number + len(runs) // 2) % len(runs)]
        # Half of the pairs are played in the opposite order to the one in which they were recorded.
        later = new.times - new.times[0] + usual_fault.times[-1] + 3600 * SECOND
        new = replace(new, times=later, received=later)
        labelled, unseen = [(new.take(slice(FITTED)), "normal")], [new.take(slice(FITTED, None))]
        if fault_labelled:
            half = len(usual_fault) // 2
            labelled.insert(0, (usual_fault.take(slice(half)), "fault"))
            usual_fault = usual_fault.take(slice(half, None))
        faults = [("old", usual_fault), ("new", new_fault)]
        counts.update(one_round(usual.take(slice(FITTED)), labelled, unseen, faults))
        counts.update(fresh_fit(labelled[-1][0], unseen[0], new_fault))
    return counts


def fresh_fit(history, normal, fault):
    """A yardstick: a model of the new state alone, which need not know the old one."""
    monitor = product.monitor()
    model = fit_model(monitor, [history])
    false, found = (run_model(monitor, model, [piece]).episodes for piece in (normal, fault))
    return {
        "fresh false": sum(each.kind == "machine" for each in false),
        "fresh caught": int(any(each.verdict == "anomaly" for each in found)),
    }


def lasting_drift(runs):
    earlier, later = runs[1 : len(runs) // 2], runs[len(runs) // 2 :]
    labelled = [pair for run in earlier for pair in zip(run, ("normal", "fault"), strict=True)]
    normal, faults = [piece for piece, _ in later], [("new", piece) for _, piece in later]
    return one_round(runs[0][0].take(slice(FITTED)), labelled, normal, faults)


def row(title, counts):
    def change(name):
        return f"{int(counts[name, 'before'])} → {int(counts[name, 'after'])}"

    before, after = counts["false", "before"], counts["false", "after"]
    promoted = f"{counts['promoted']} of {counts['promoted'] + counts['kept'] + counts['failed']}"
    old = [change("old"), int(counts["old", "lost"])] if ("old", "lost") in counts else ["", ""]
    return [title, promoted, change("false"), f"{1 - after / max(before, 1):.0%}", *old, change("new")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    days = {day: [pieces(name) for name in names] for day, names in DAYS.items()}
    rows = []
    for title, fault_labelled in (("the old fault half labelled", True), ("no fault labelled", False)):
        together = Counter()
        for runs in days.values():
            together.update(new_state(runs, 1 if quick else None, fault_labelled))
        rows.append(row(f"A new state, {title}", together))
    if not quick:
        rows += [row(f"A drift that goes on, {day}", lasting_drift(runs)) for day, runs in days.items()]
    header = ["Change", "Promoted", "False episodes", "Cut (bar: 80%)", "Faults caught in the old state"]
    table(
        "One round of labels and a retrain",
        [*header, "Lost (bar: 0)", "Alarms on the new state's faults"],
        rows,
    )
    print(
        f"\nA model fitted on each new state alone raises {together['fresh false']} false episodes,"
        f" and alarms on {together['fresh caught']} of its faults."
    )


if __name__ == "__main__":
    main()
