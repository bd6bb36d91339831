import pytest

from offnominal_agent.errors import UserError
from offnominal_agent.store import training_records, versions
from offnominal_training.cli.reports import stored_models


def candidate(pump, *, passed):
    version = pump.bundles.save(pump.model).version
    gate = training_records.GateResult(
        at=0, version=version, against=pump.model.version, passed=passed, reason="Why."
    )
    with pump.database.writing():
        training_records.write(pump.database, "pump", gate)
    if passed:
        pump.bundles.activate(version)
    return version


def roll_back(pump):
    return versions.roll_back(pump.database, pump.bundles, pump.monitor, "test").version


def test_rollback_skips_refused_models_and_ones_already_rolled_back_from(pump):
    first = pump.model.version
    candidate(pump, passed=False)
    candidate(pump, passed=True)
    assert roll_back(pump) == first
    candidate(pump, passed=True)
    assert roll_back(pump) == first == pump.model.version
    with pytest.raises(UserError, match="no earlier model"):
        roll_back(pump)


def test_a_refused_model_is_promoted_only_by_force(pump):
    refused = candidate(pump, passed=False)
    assert [model["status"] for model in stored_models(pump.config, pump.database, ())] == [
        "current",
        "refused",
    ]
    with pytest.raises(UserError, match=r"Why\..*--force"):
        versions.promote(pump.database, pump.bundles, pump.monitor, refused, "test", force=False)
    versions.promote(pump.database, pump.bundles, pump.monitor, refused, "test", force=True)
    assert pump.model.version == refused


def test_pruning_spares_the_current_model_and_the_one_before_it(pump):
    spared = [pump.model.version, candidate(pump, passed=True)]
    refused = [candidate(pump, passed=False) for _ in range(versions.KEPT + 3)]
    versions.prune(pump.database, pump.bundles)
    assert pump.bundles.versions() == spared + sorted(refused)[-versions.KEPT :]
    assert list(training_records.gates(pump.database, "pump")) == pump.bundles.versions()[1:]
