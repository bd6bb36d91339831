"""Months on real plants: fitted once with the defaults, then run with no labels and no retraining.

The figures are worked out here from the episodes alone. They share no code with the back-test's.

An alarm lasts from an episode's `alarmed` to its `ended`. Events within 60 steps of each other count as one,
and one is caught if an alarm begins between 2 steps before it and 5 steps after it. Normal time is the rows
where the machine runs, less 2 steps before to 60 after each `event` or `ignore` row, and 60 days before to 2
after each `failure`. An alarm that begins outside those spans is false. The units of a set are pooled, and
then the mean is taken over the sets.
"""

import argparse
import operator
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from benchmarks import peers
from benchmarks.report import data_folder, table
from offnominal_agent import kinds
from offnominal_agent.config.load import parse_config
from offnominal_agent.core.samples import DAY, SECOND, join
from offnominal_detectors.contract import silent
from offnominal_training.data.time_ranges import Selection
from offnominal_training.kinds import trainer_for
from tests.support.models import pipeline_for, score_rows

HALVES = ("tuning half", "held-out half", "all")
TUNING = (
    *("applications/omi-1", "applications/omi-3", "applications/omi-5"),
    *("servers/machine-1-6", "servers/machine-2-7", "bearings/run2", "river/TonyGrove", "wind/T01"),
)
SPLIT_IN_TIME = ("air", "waterworks", "wind_farm")
"""These sets have one unit, so the first half of its later part is for tuning."""
MANY_EVENTS = ("applications", "servers", "waterworks")
TURBINES = ("wind", "wind_farm")
QUICK = ("applications/omi-1", "bearings/run2")
PEERS = {
    "Mahalanobis distance": peers.mahalanobis,
    "PyOD AutoEncoder": peers.pyod_autoencoder,
    "5th neighbour": peers.fifth_neighbour,
    "River HalfSpaceTrees, learning as it goes": peers.learning_half_space_trees,
}

RAMPED = "Gear_Bear_Temp_Avg"
DEGREES_A_DAY = 0.25
RAMP_DAYS = 48
RAMP_STARTS = ("2017-06-15", "2017-07-20", "2017-09-05", "2017-10-25")
CONDITIONS = 'conditions = ["Grd_Prod_Pwr_Avg", "Gen_RPM_Avg", "Amb_WindSpeed_Avg", "Amb_Temp_Avg"]'
COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class Unit:
    """One machine's folder. `times` and `running` describe the rows of its later part."""

    def __init__(self, folder):
        self.folder, self.set, self.name = folder, folder.parent.name, f"{folder.parent.name}/{folder.name}"
        later = self.rows("later")
        self.times, self.running = later["time"].dt.epoch("us").to_numpy(), self.runs(later)
        self.step = int(np.median(np.diff(self.times)))
        logged = pl.read_csv(folder / "events.csv", infer_schema=False).sort("start").rows()
        self.logged = [(micros(start), micros(end), kind) for start, end, kind in logged]

    def monitor(self, more=""):
        settings = (self.folder / "settings.toml").read_text()
        text = f'[monitors.unit]\ntopic = "benchmark"\ndetector = "rapp"\n{settings}\n{more}'
        return parse_config(text, self.folder).monitor("unit")

    def rows(self, part):
        return pl.read_parquet(self.folder / f"{part}.parquet").sort("time", maintain_order=True)

    def runs(self, rows):
        if (test := self.monitor().run_when) is None:
            return np.ones(len(rows), bool)
        return COMPARISONS[test.operator](rows[test.channel].to_numpy(), float(test.value))

    def samples(self):
        file = kinds.of(self.monitor()).open(self.folder / "later.parquet")
        return join([chunk.samples for chunk in file.chunks()])

    def halves(self):
        """The times, from and before, that count towards each column."""
        start, stop = self.times[0], self.times[-1] + 1
        if self.set in SPLIT_IN_TIME:
            middle = (start + stop) // 2
            return dict(zip(HALVES, [(start, middle), (middle, stop), (start, stop)], strict=True))
        return dict.fromkeys([HALVES[self.name not in TUNING], "all"], (start, stop))

    def events(self):
        own = [(start, end) for start, end, kind in self.logged if kind == "event"]
        return joined(own, 60 * self.step)

    def not_normal(self):
        return [
            (start - 60 * DAY, end + 2 * DAY)
            if kind.startswith("failure")
            else (start - 2 * self.step, end + 60 * self.step)
            for start, end, kind in self.logged
        ]


def micros(text):
    return int(np.datetime64(text, "us").astype(np.int64))


def joined(spans, gap):
    """Spans that overlap, or lie within `gap` of each other, as one."""
    whole = []
    for start, end in sorted(spans):
        if whole and start - whole[-1][1] <= gap:
            whole[-1] = whole[-1][0], max(whole[-1][1], end)
        else:
            whole.append((start, end))
    return whole


def inside(times, spans):
    found = np.zeros(len(times), bool)
    for start, end in spans:
        found |= (times >= start) & (times <= end)
    return found


@cache
def fitted(unit, more=""):
    monitor = unit.monitor(more)
    trainer = trainer_for(monitor, "unit")
    return monitor, trainer.fit(
        trainer.read_file(unit.folder / "history.parquet", Selection(), silent), silent
    )


def alarms_of(episodes):
    return [(each.alarmed, each.ended) for each in episodes if each.alarmed is not None]


def lasting_since(episodes, end, step):
    """The start of the unbroken alarm that is on at `end`, if there is one. An open alarm is still on."""
    spans = alarms_of(episodes) + [(start, end) for start, _ in alarms_of(e for e in episodes if e.open)]
    return next((start for start, ended in joined(spans, step) if ended >= end), None)


def tally(unit, alarms, scored, span):
    """Counts that can be added up over units, for the part of one that lies in `span`."""
    since, before = span
    running = unit.running & (unit.times >= since) & (unit.times < before)
    normal = running & ~inside(unit.times, unit.not_normal())
    begins = np.array([start for start, _ in alarms], np.int64)
    false = (begins >= since) & (begins < before) & ~inside(begins, unit.not_normal())
    events = [(start, end) for start, end in unit.events() if since <= start < before]
    reaches = [(start - 2 * unit.step, end + 5 * unit.step) for start, end in events]
    return Counter(
        events=len(events),
        caught=sum(bool(inside(begins, [reach]).any()) for reach in reaches),
        false=int(false.sum()),
        normal=int(normal.sum()) * unit.step,
        in_alarm=int((normal & inside(unit.times, alarms)).sum()) * unit.step,
        running=int(running.sum()),
        scored=int((running & scored).sum()),
    )


def pooled(found):
    """From each unit's (alarms, scored rows), the counts by half and by set."""
    counts = {half: defaultdict(Counter) for half in HALVES}
    for unit, (alarms, scored) in found.items():
        for half, span in unit.halves().items():
            counts[half][unit.set] += tally(unit, alarms, scored, span)
    return counts


def ratio(counts, part, whole, scale=100):
    return scale * counts[part] / counts[whole] if counts[whole] else None


def set_figures(counts):
    """False alarms a week, percent of normal time in alarm, and percent scored."""
    weekly = ratio(counts, "false", "normal", 7 * DAY)
    return weekly, ratio(counts, "in_alarm", "normal"), ratio(counts, "scored", "running")


def over(pick, figures):
    known = [each for each in figures if each is not None]
    return float(pick(known)) if known else "-"


def figures(sets):
    """Caught, false alarms a week, time in alarm and its worst set, and the worst share scored."""
    caught = [ratio(counts, "caught", "events") for name, counts in sets.items() if name in MANY_EVENTS]
    weekly, in_alarm, scored = ([set_figures(counts)[at] for counts in sets.values()] for at in range(3))
    return [
        over(np.mean, caught),
        over(np.mean, weekly),
        over(np.mean, in_alarm),
        over(max, in_alarm),
        over(min, scored),
    ]


def changes_a_month(unit, episodes, span):
    since, before = span
    raised = sum(each.kind == "change" and since <= each.raised < before for each in episodes)
    return float(raised / ((before - since) / (365.25 / 12 * DAY)))


def days_of_warning(unit, episodes, _):
    since = lasting_since(episodes, unit.times[-1], unit.step)
    return 0.0 if since is None else float((unit.times[-1] - since) / DAY)


def by_half(figure, unit, episodes):
    halves = unit.halves()
    return [figure(unit, episodes, halves[half]) if half in halves else "-" for half in HALVES]


def product(units):
    """Prints the product's own tables, and returns its counts."""
    runs = {unit: score_rows(*fitted(unit), [unit.samples()]) for unit in units}
    assert all(np.array_equal(unit.times, run.steps.times) for unit, run in runs.items())
    counts = pooled({unit: (alarms_of(run.episodes), run.steps.verdicts > 0) for unit, run in runs.items()})
    rows = [
        [name, half, f"{each['caught']} of {each['events']}" if each["events"] else "-"]
        + ["-" if figure is None else figure for figure in set_figures(each)]
        for name in counts["all"]
        for half in HALVES
        if (each := counts[half].get(name))
    ]
    header = ["set", "units", "events caught", "false alarms a week", "time in alarm, %", "scored, %"]
    table("Plants, by set", header, rows)

    bars = {
        "events caught, %": (45, 60),
        "false alarms a week": (1.2, 1),
        "normal time in alarm, %": (2, 1),
        "the same, in the worst set": (5, 2),
        "running time scored in the worst set, %": (85, 95),
    }
    columns = zip(*(figures(counts[half]) for half in HALVES), strict=True)
    rows = [[name, *halves, *bars[name]] for name, halves in zip(bars, columns, strict=True)]
    for unit, run in runs.items():
        if unit.set in TURBINES:
            rows.append(
                [f"{unit.name}: changes a month", *by_half(changes_a_month, unit, run.episodes), 3, 1]
            )
        if unit.set == "bearings":
            days = by_half(days_of_warning, unit, run.episodes)
            rows.append([f"{unit.name}: days of unbroken alarm before the end", *days, 2, ""])
    table(f"Plants, {len(units)} units", ["figure", *HALVES, "bar", "goal"], rows)
    return counts


def readings(unit, part):
    """The running rows. A missing reading is the last known one, or the first where none came before."""
    rows = unit.rows(part)
    values = pl.exclude("time").cast(pl.Float64).fill_nan(None)
    known = pl.when(~values.is_in([float(each) for each in unit.monitor().missing])).then(values)
    return rows.select(known.forward_fill().backward_fill().fill_null(0)).to_numpy()[unit.runs(rows)]


def peer_alarms(peer, unit):
    """Its limit is 99.9% of a held-out quarter. It alarms after 3 steps, and clears after an hour or 3."""
    history = readings(unit, "history")
    earlier, held_out = np.split(history, [len(history) * 3 // 4])
    score = peers.fitted(peer, earlier)
    limit = np.quantile(score(held_out), 0.999)
    clear_after = max(3600 * SECOND // unit.step, 3)
    alarms, above, below, is_on = [], 0, 0, False
    for time, is_over in zip(unit.times[unit.running], score(readings(unit, "later")) > limit, strict=True):
        above, below = (above + 1, 0) if is_over else (0, below + 1)
        if is_over and (is_on or above >= 3):
            alarms.append((alarms.pop()[0] if is_on else time, time))
            is_on = True
        is_on = is_on and below < clear_after
    return alarms


def beside_peers(units, own, names):
    everyone = {"**offnominal**": own}
    for name in names:
        everyone[name] = pooled({unit: (peer_alarms(PEERS[name], unit), unit.running) for unit in units})
    rows = [[name, half, *figures(counts[half])[:4]] for name, counts in everyone.items() for half in HALVES]
    header = ["detector", "units", "caught, %", "false alarms a week", "time in alarm, %", "worst set, %"]
    table("Plants, beside other detectors", header, rows)


def ramp(unit, samples, start, more):
    """The degrees at which an episode led by the ramped channel is raised, and is an alarm that stays."""
    samples = samples.take(samples.times < start + RAMP_DAYS * DAY)
    values = samples.values.copy()
    values[:, samples.channels.index(RAMPED)] += DEGREES_A_DAY * np.maximum(samples.times - start, 0) / DAY
    samples, pipeline = replace(samples, values=values), pipeline_for(*fitted(unit, more))

    # An open episode's leading channel may change, so it is looked at after each day.
    days = np.maximum((samples.times - start) // DAY, -1)
    seen, led, raised = {}, {}, []
    for batch in pipeline.batches(samples.take(days == day) for day in np.unique(days)):
        episodes = [each for each in pipeline.feed(batch).episodes if each.kind in ("machine", "change")]
        for each in episodes:
            if each.raised >= start and each.drivers and each.drivers[0].channel == RAMPED:
                raised.append(batch.times[-1] if id(each) in seen else each.raised)
                led[id(each)] = each
            seen[id(each)] = each
    first = min(raised, default=np.inf)
    alarmed = lasting_since(list(led.values()), samples.times[-1], unit.step)
    times = first, np.inf if alarmed is None else max(alarmed, first)
    return [float(DEGREES_A_DAY * (time - start) / DAY) for time in times]


def ramps(units):
    def shown(degrees):
        return degrees if degrees == "-" or np.isfinite(degrees) else f"over {DEGREES_A_DAY * RAMP_DAYS:g}"

    settings = {"with `conditions`": (CONDITIONS, (3, 1.5), (6, 4)), "without": ("", (4, ""), (6, ""))}
    samples, each_run, summary = {unit: unit.samples() for unit in units}, [], []
    for name, (more, *bars) in settings.items():
        found = {
            (unit, start): ramp(unit, samples[unit], micros(start), more)
            for unit in units
            for start in RAMP_STARTS
        }
        each_run += [[name, unit.name, start, *map(shown, pair)] for (unit, start), pair in found.items()]
        for at, figure in enumerate(("raised", "alarm that stays")):
            halves = [
                [pair[at] for (unit, _), pair in found.items() if half in unit.halves()] for half in HALVES
            ]
            for word, pick in (("median", np.median), ("worst", max)):
                degrees = [shown(over(pick, each)) for each in halves]
                summary.append([f"{name}: {figure}, {word}", *degrees, *bars[at]])
    title = f"A simulated ramp of {DEGREES_A_DAY} °C a day on {RAMPED}"
    table(f"{title}, each run", ["settings", "unit", "from", "raised, °C", "alarm that stays, °C"], each_run)
    table(title, ["°C", *HALVES, "bar", "goal"], summary)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("units", nargs="*", help="sets or units, such as wind or wind/T01; by default all")
    parser.add_argument("--quick", action="store_true", help="two small units, and one peer")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--no-ramp", action="store_true")
    options = parser.parse_args()
    wanted = set(options.units or (QUICK if options.quick else ()))
    folders = sorted(path.parent for path in (data_folder() / "plants").glob("*/*/later.parquet"))
    units = [unit for unit in map(Unit, folders) if not wanted or wanted & {unit.set, unit.name}]
    if not units:
        parser.error(f"no such unit in {data_folder() / 'plants'}")
    own = product(units)
    if not options.no_peers:
        beside_peers(units, own, list(PEERS)[: 1 if options.quick else None])
    if not options.no_ramp and (turbines := [unit for unit in units if unit.set == "wind"]):
        ramps(turbines)


if __name__ == "__main__":
    main()
