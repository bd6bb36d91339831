import subprocess
import sys

import numpy as np
import pytest

from offnominal_agent.core.samples import MINUTE
from offnominal_agent.store import history, training_records, trend
from offnominal_training.retrain import drift
from tests.support import plant
from tests.support.recording import alarms, running


def checked(pump):
    fact = drift.refresh(pump.config, pump.database, "pump")
    assert training_records.read_all(pump.database, training_records.Drift) == {"pump": fact}
    assert fact.due == bool(fact.on)
    return fact.on


def test_a_fault_that_has_passed_is_not_drift(pump):
    pump.record(running(3000, 0, (1000, 1400, "flow", -5)))
    assert checked(pump) == []


def test_a_lasting_change_is_due_until_it_has_been_learned(pump):
    found = alarms(pump.record(running(1500, 0, (700, None, "temperature", 4))))
    assert checked(pump) == ["temperature"]
    pump.label(found, "normal")
    pump.retrain()
    assert not training_records.read(pump.database, "pump", training_records.Drift).due


@pytest.mark.parametrize(("rise", "moved"), [(0, []), (0.6, ["score"])])
@pytest.mark.parametrize("days_ahead", [0, 8, -30])
def test_scores_that_creep_towards_the_limit_are_due_whatever_the_sources_clock(
    pump, rise, moved, days_ahead
):
    start, limit = pump.model.created + 2 * MINUTE, pump.model.mode_models[0].limits.review
    scores = limit * (0.2 + rise * np.linspace(0, 1, 600) + np.random.default_rng(0).normal(0, 0.03, 600))
    with pump.database.writing():
        for minute, score in enumerate(scores.tolist()):
            trend.add(pump.database, "pump", start + minute * MINUTE, score, score, 1)
        history.append(
            pump.database, "pump", running(10, start // 10**6 - plant.START + 36_000 + days_ahead * 86_400)
        )
    assert checked(pump) == moved


def test_the_command_loads_no_detector_library(pump):
    pump.record(running(500, 0, (0, None, "amps", 5)))
    config = pump.config.data_dir.parent / "offnominal.toml"
    config.write_text('[monitors.pump]\ntopic = "a"\ndetector = "rapp"\n')
    script = (
        "import sys; from offnominal_training.cli import main; main(sys.argv[1:], standalone_mode=False);"
        "assert not {'torch', 'numba', 'sklearn'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "drift", "-c", config], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "yes" in done.stdout and "amps" in done.stdout
