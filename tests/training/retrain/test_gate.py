"""The gate, given candidates that are wrong in known ways."""

import numpy as np
import pytest
from msgspec.structs import replace

from offnominal_agent.core.limits import Limits
from offnominal_agent.queries.next_steps import after_failing
from offnominal_detectors.contract import silent
from offnominal_training.kinds import trainer_for
from offnominal_training.retrain.dataset import build_dataset
from offnominal_training.retrain.gate import Gate
from tests.support.recording import running


@pytest.fixture
def failures(pump):
    """The checks failed by the model with its limits scaled, where the current one's are scaled too."""
    pump.record(running(1500, 0, (300, 500, "temperature", 2.4)))
    model, fixed = pump.model, pump.reference
    data = build_dataset(pump.database, trainer_for(pump.monitor, "pump"), model, fixed, pump.bundles, silent)
    trials = data.trainer.trials(data.history, model)
    wear = data.trainer.wear(data.reference, data.history, model)
    assert not np.array_equal(trials.clean.values, trials.faulty.values)

    def scaled(factor):
        [baseline] = model.mode_models
        limits = Limits(factor * baseline.limits.review, factor * baseline.limits.alarm)
        return data.trainer.predictor(replace(model, mode_models=[replace(baseline, limits=limits)]))

    def examined(candidate, current=1):
        gate = Gate(data, scaled(current), scaled(1), data.history, trials, wear, [], False)
        checks = gate.examine(scaled(candidate))
        assert all(after_failing(check.name) for check in checks)
        return {check.name for check in checks if not check.passed}

    return examined


def test_the_current_model_would_pass(failures):
    assert failures(1) == set()


def test_fewer_alarms_alone_do_not_pass(failures):
    assert failures(30) == {
        "wear",
        "unlabelled alarms",
        "injected faults, current model",
        "injected faults, reference model",
    }


def test_sensitivity_cannot_be_lost_a_little_at_each_retrain(failures):
    assert failures(30, current=29) == {"wear", "injected faults, reference model"}


def test_a_jumpy_candidate_is_over_its_budget(failures):
    assert "false alarms" in failures(0.05)
