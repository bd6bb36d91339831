"""The benchmark works out its figures apart from the back-test, so each checks the other."""

import json

import pytest

from benchmarks import plants
from tests.training.backtest.test_backtest import train


def test_the_back_test_agrees_with_the_benchmark_on_a_real_log(data, tmp_path):
    unit, config = plants.Unit(data / "plants/waterworks/2018"), tmp_path / "c.toml"
    config.write_text(
        f'[monitors.a]\ntopic = "a"\ndetector = "rapp"\nhistory = "{unit.folder}/history.parquet"'
    )
    train(config, "fit")
    files = unit.folder / "later.parquet", "--events", unit.folder / "events.csv", "-o", tmp_path / "r.html"
    told = json.loads(train(config, "backtest", "a", *files, "--json").stdout)["figures"]
    counts = plants.product([unit])["all"][unit.set]
    assert (told["faults"], told["caught"]) == (counts["events"], counts["caught"])
    assert told["false_alarms"] == counts["false"]
    assert told["time_in_alarm"] == pytest.approx(counts["in_alarm"] / counts["normal"], abs=0.01)
