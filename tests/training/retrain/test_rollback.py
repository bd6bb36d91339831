"""After a rollback, a retrain learns from what the earlier model learned from."""

import pytest
from msgspec import structs

from offnominal_agent.core.timestamps import iso
from offnominal_agent.store import origins, training_records, versions
from offnominal_agent.store.audit import trail
from offnominal_agent.store.bundles import Bundles
from offnominal_training.data import retained_data
from offnominal_training.fit import fit_all
from offnominal_training.retrain import baseline
from tests.support import plant
from tests.support.recording import Recording, alarms, at, running

WARM = (200, 500, "temperature", 5)
LEAK = (300, 640, "flow", -4)
WORN = (0, None, "amps", 2)


def fit_with_a_leak(pump, **settings):
    values = plant.readings(800)
    values[::2, plant.CHANNELS.index("flow")] -= 4
    values[300:640, plant.CHANNELS.index("flow")] = values[300:640:2, plant.CHANNELS.index("flow")].repeat(2)
    path = plant.write_csv(pump.config.data_dir.parent / f"bad {pump.name}.csv", values, -800)
    config = structs.replace(
        pump.config, monitors={"pump": structs.replace(pump.monitor, history=path, **settings)}
    )
    [(_, model)] = fit_all(config, (pump.name,))
    return model, config


def roll_back(pump):
    return versions.roll_back(pump.database, pump.bundles, pump.monitor, "test")


def promote(pump, version):
    return versions.promote(pump.database, pump.bundles, pump.monitor, version, "test", force=False)


def retrain_on_a_label(pump, start=0):
    pump.label(alarms(pump.record(running(900, start, WARM))), "normal")
    return pump.retrain()


def catches(pump, change):
    return bool(alarms(pump.episodes_in(running(800, 9000, change))))


def declared(pump):
    return training_records.read(pump.database, pump.name, training_records.Declared)


def learn_a_baseline_of_wear(pump):
    pump.record(running(100))
    baseline.declare(pump.config, pump.name, None, "400s", "test", "")
    pump.record(running(500, 100, WORN))
    assert pump.retrain()[0].outcome == "promoted"
    assert not catches(pump, WORN)
    return pump.model.version


def test_a_fit_on_bad_history_leaves_no_trace_in_the_retrain_after_its_rollback(pump):
    good = pump.model.version
    for _ in range(2):
        fit_with_a_leak(pump)
        assert not catches(pump, LEAK)
        assert roll_back(pump).version == good
    assert retrain_on_a_label(pump)[0].outcome == "promoted"
    assert catches(pump, LEAK)


def test_a_baseline_is_withdrawn_with_its_model_and_comes_back_with_it(pump):
    worn, repair = learn_a_baseline_of_wear(pump), declared(pump)
    assert "is withdrawn" in roll_back(pump).notes[0]
    assert (declared(pump), training_records.repairs(pump.database, "pump")) == (None, [])
    assert [each["action"] for each in trail(pump.database, 2)] == ["rollback", "withdraw_baseline"]
    pump.interrupt()
    assert retrain_on_a_label(pump, 5000)[0].outcome == "promoted"
    assert catches(pump, WORN)

    promote(pump, worn)
    assert declared(pump) == repair
    pump.retrain()
    assert not catches(pump, WORN)


def test_a_baseline_that_no_model_has_learned_outlasts_a_rollback(pump):
    learn_a_baseline_of_wear(pump)
    [repair] = baseline.declare(pump.config, "pump", iso(at(7000)), "400s", "test", "").values()
    roll_back(pump)
    assert (declared(pump), training_records.repairs(pump.database, "pump")) == (repair, [at(7000)])


def test_a_rollback_that_is_cut_short_is_finished_by_the_next(pump, monkeypatch):
    good = pump.model.version
    worn = learn_a_baseline_of_wear(pump)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Bundles, "activate", lambda *_: 1 / 0)
        roll_back(pump)
    assert pump.model.version == worn
    assert (roll_back(pump).version, declared(pump)) == (good, None)


def test_a_rollback_names_the_labels_that_would_be_learned_again(pump):
    [episode] = retrain_on_a_label(pump)[1].normal
    assert f"episode {episode}" in roll_back(pump).notes[0]


def test_labelled_episodes_outlast_a_model_of_another_shape(pump):
    labelled = retrain_on_a_label(pump)[1].normal
    with pump.database.writing():
        pump.database.execute("DELETE FROM history")
    _, config = fit_with_a_leak(pump, ignore=("pressure",))
    with Recording(config.data_dir, config.monitors["pump"]) as narrower:
        assert narrower.retrain()[0].outcome == "kept"
    roll_back(pump)
    pump.record(running(1200, 1200))
    assert pump.retrain()[1].normal == labelled


def test_an_asset_goes_back_from_its_own_first_fit_to_the_shared_model(pump):
    shared = pump.model.version
    monitor = structs.replace(pump.monitor, topic="plant/{asset}")
    with Recording(pump.config.data_dir, monitor, "pump.7") as asset:
        own, _ = fit_with_a_leak(asset)
        assert roll_back(asset).version == shared == asset.model.version
        assert retrain_on_a_label(asset)[0].outcome == "promoted"
        assert catches(asset, LEAK)
        promote(asset, own.version)
        assert not catches(asset, LEAK)


def as_the_first_release_stored_it(bundles):
    """One reference period for the whole folder: the latest."""
    origins.reference_file(bundles, bundles.current()).rename(bundles.folder / "reference")
    for path in [*bundles.folder.glob("*/origin.json"), *bundles.folder.glob("references/*")]:
        path.unlink()


def test_a_released_folder_keeps_its_reference_through_a_bad_fit(pump):
    as_the_first_release_stored_it(pump.bundles)
    fit_with_a_leak(pump)
    roll_back(pump)
    assert retrain_on_a_label(pump)[0].outcome == "promoted"
    assert catches(pump, LEAK)


def test_a_lost_reference_is_never_made_again_from_history_that_the_model_alarms_on(pump):
    good = pump.model.version
    _, config = fit_with_a_leak(pump)
    as_the_first_release_stored_it(pump.bundles)
    roll_back(pump)
    with Recording(config.data_dir, config.monitors["pump"]) as again:
        fact, _ = retrain_on_a_label(again)
        assert (fact.outcome, pump.model.version) == ("failed", good)
        assert "offnominal-train fit pump" in fact.reason

        plant.write_csv(again.monitor.history, plant.readings(800), -800)
        assert again.retrain()[0].outcome == "promoted"


def test_references_are_shared_and_go_with_their_versions_or_over_their_budget(pump, monkeypatch):
    def stored():
        return len(list(pump.bundles.folder.glob("references/*")))

    retrain_on_a_label(pump)
    assert stored() == 1
    reference = pump.reference
    for created in range(versions.KEPT + 2):
        other = structs.replace(reference, created=created)
        model = retained_data.save_version(pump.bundles, pump.model, other, training_records.Baselines())
        pump.bundles.activate(model.version)
    (pump.bundles.folder / ".offnominal-draft-of-a-killed-fit").mkdir()
    versions.prune(pump.database, pump.bundles)
    assert stored() == len(pump.bundles.versions()) == versions.KEPT
    assert not list(pump.bundles.folder.glob(".*"))

    monkeypatch.setattr(origins, "SPARE_BYTES", 0)
    versions.prune(pump.database, pump.bundles)
    roll_back(pump)
    assert (stored(), pump.reference.created) == (2, versions.KEPT)
