"""The gate, given candidates that are wrong in known ways."""

import numpy as np
import pytest
from msgspec.structs import replace

from offnominal_agent.core.decide import Limits
from offnominal_detectors.contract import silent
from offnominal_training import keepsakes
from offnominal_training.retrain.gate import Examiner
from offnominal_training.retrain.gather import gather
from tests.support.recording import running


@pytest.fixture
def failures(pump):
    """The checks failed by the model with its limits scaled, where the current one's are scaled too."""
    pump.record(running(1500, 0, (300, 500, "temperature", 2.4)))
    model, fixed = pump.model, keepsakes.load(pump.bundles, keepsakes.Reference)
    material, _ = gather(pump.database, "pump", pump.monitor, model, fixed, None, silent)
    trials = material.subject.trials(material.history, model)
    wear = material.subject.wear(material.reference, material.history, model)
    assert not np.array_equal(trials.clean.values, trials.faulty.values)

    def scaled(factor):
        [baseline] = model.baselines
        limits = Limits(factor * baseline.limits.review, factor * baseline.limits.alarm)
        return material.subject.judging(replace(model, baselines=[replace(baseline, limits=limits)]))

    def examined(candidate, current=1):
        examiner = Examiner(material, scaled(current), scaled(1), material.history, trials, wear, [], False)
        return {check.name for check in examiner.examine(scaled(candidate)) if not check.passed}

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
