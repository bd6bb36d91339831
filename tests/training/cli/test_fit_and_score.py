import getpass
import json

import numpy as np
import polars as pl
import pytest

from offnominal_agent.store.audit import trail
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from offnominal_training.cli import main as train
from tests.support.commands import PUMP, output, refusal
from tests.support.plant import CHANNELS, START, readings, write_csv


def test_a_files_name_is_not_taken_for_an_asset_of_the_monitor(workdir):
    write_csv(workdir / "pump.csv", readings(400))
    assert 'there is no monitor "pump.csv". Did you mean "pump"?' in refusal(train, "fit", "pump.csv")
    assert not (workdir / "data/models").exists()


def test_three_rows_get_a_refusal_that_says_how_many_are_needed(workdir):
    write_csv(workdir / "pump.csv", 50 + 1e-9 * readings(3))
    message = refusal(train, "fit")
    needed = int(message.split("At least ")[1].split()[0])
    assert not (workdir / "data/models").exists()
    write_csv(workdir / "pump.csv", readings(needed))
    assert "pump: model" in output(train, "fit")


def test_fit_learns_only_from_the_times_given(workdir):
    values = readings(900)
    values[300:400, 0] = 1000
    write_csv(workdir / "pump.csv", values)
    ranges = ["--use", "..2026-03-02 08:13:19", "--skip", "2026-03-02 08:05..2026-03-02T08:06:39Z"]
    [report] = json.loads(output(train, "fit", "--json", *ranges))
    bundles = Bundles(workdir / "data", "pump")
    model = bundles.load(bundles.current())
    assert (report["last"], report["steps"]) == ("2026-03-02T08:13:19Z", 700 - 2 * (model.window - 1))
    assert model.layout.usual[1, 0] < 40


def test_score_gives_a_line_for_each_row_in_the_order_of_the_file(workdir, pump_bundles):
    ordered = write_csv(workdir / "ordered.csv", readings(200))
    header, *rows = ordered.read_text().splitlines()
    order = np.random.default_rng(0).permutation([*range(200), 150])
    (workdir / "mixed.csv").write_text("\n".join([header.upper(), *(rows[row] for row in order)]))
    pl.read_csv(ordered, try_parse_dates=True).write_parquet(workdir / "ordered.parquet")
    title, *lines = output(train, "score", "pump", ordered).splitlines()
    assert (title, len(lines)) == ("time,score,verdict,reason", 200)
    assert output(train, "score", "pump", "mixed.csv").splitlines()[1:] == [lines[row] for row in order]
    assert output(train, "score", "pump", "ordered.parquet").splitlines()[1:] == lines


def test_a_missing_column_is_named(workdir, pump_bundles):
    write_csv(workdir / "new.csv", readings(50), channels=("flow", "pressure_bar", *CHANNELS[2:]))
    message = refusal(train, "score", "pump", "new.csv")
    assert 'expects channel "pressure"' in message
    assert "pressure_bar" in message


def test_a_fit_over_a_live_model_is_in_the_audit_trail(workdir, pump_bundles):
    write_csv(workdir / "pump.csv", readings(300))
    before = pump_bundles.current()
    output(train, "fit")
    with Database(workdir / "data") as database:
        [entry] = trail(database, 10)
    assert (entry["who"], entry["action"], entry["monitor"]) == (getpass.getuser(), "fit", "pump")
    assert (entry["before"], entry["after"]) == (before, pump_bundles.current())
    assert entry["after"] != before


@pytest.mark.parametrize("written", ["KWH", "k*H", "kWh"])
def test_a_counter_may_be_named_in_any_letter_case(workdir, written):
    # Too few rises to be found by itself.
    values = np.column_stack([readings(300), np.arange(300) // 20])
    write_csv(workdir / "pump.csv", values, 0, (*CHANNELS, "kWh"))
    (workdir / "offnominal.toml").write_text(f'{PUMP}counters = ["{written}"]')
    assert "Counters, watched as their rise in a second: kWh." in output(train, "fit")


@pytest.mark.parametrize(
    ("condition", "cause"),
    [("amps > 2", "its longest run has 40 steps"), ("amps > 99", "`run_when` never holds")],
)
def test_a_history_with_no_usable_run_is_refused_with_the_cause(workdir, condition, cause):
    values = readings(900)
    values[np.arange(900) % 60 >= 40, 2] = 0
    write_csv(workdir / "pump.csv", values)
    (workdir / "offnominal.toml").write_text(f'{PUMP}run_when = "{condition}"')
    assert cause in refusal(train, "fit")


def test_the_name_that_a_sensor_had_while_it_was_alone_is_no_channel(workdir):
    rows = "".join(f"{START + at},s{at % 2 + 1},{value}\n" for at, value in enumerate(readings(900)[:, 0]))
    (workdir / "pump.csv").write_text(f"time,tag,value\n{START - 1},value,30\n{rows}")
    (workdir / "offnominal.toml").write_text(PUMP)
    assert "2 channels: s1, s2" in output(train, "fit")
