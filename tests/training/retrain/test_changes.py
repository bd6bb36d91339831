"""What a retrain learns of lasting changes, which are made by hand here."""

import pytest

from offnominal_detectors.contract import silent
from offnominal_training.kinds import trainer_for
from offnominal_training.retrain import baseline
from offnominal_training.retrain.dataset import build_dataset
from tests.support.recording import alarms, at, running


@pytest.fixture
def warmer(pump):
    """The simulated pump runs warmer from second 100 to the end of its history, at 1,500."""
    pump.record(running(1500, 0, (100, None, "temperature", 5)), scored=False)
    return pump


def dataset(pump):
    fixed = pump.reference
    trainer = trainer_for(pump.monitor, "pump")
    return build_dataset(pump.database, trainer, pump.model, fixed, pump.bundles, silent)


def holds(segment, second):
    return at(second) in segment.times


@pytest.mark.parametrize(
    ("kind", "label", "words"),
    [
        ("change", None, "awaits an answer"),
        ("change", "fault", "declare a new baseline"),
        ("instrument", None, "declare a new baseline"),
    ],
)
def test_an_open_episode_is_never_learned_and_the_outcome_names_it(warmer, kind, label, words):
    episode = warmer.add_episode(kind, 100, 1499, "temperature", label=label, is_open=True)
    fact, gate = warmer.retrain()
    assert gate is None and words in fact.reason and f"episode {episode.id}" in fact.reason
    data = dataset(warmer)
    assert data.history.times.max() < at(100)
    assert holds(data.flagged, 800) == ((kind, label) == ("change", None))
    assert list(data.faults) == [episode.id] * (label == "fault")


@pytest.mark.parametrize("label", [None, "fault"])
def test_a_change_that_the_current_model_passes_asks_nothing_of_a_candidate(pump, label):
    pump.label(alarms(pump.record(running(700, 0, (200, 500, "temperature", 5)))), "normal")
    pump.record(running(600, 700), scored=False)
    pump.add_episode("change", 800, 1299, "flow", label=label, is_open=True)
    assert pump.retrain()[0].outcome == "promoted"


def test_a_change_labelled_normal_is_learned_with_the_alarm_that_passed_into_it(warmer):
    warmer.add_episode("machine", 100, 1300, "temperature")
    change = warmer.add_episode("change", 100, 1499, "temperature", label="normal")
    assert holds(dataset(warmer).normal[change.id], 800)
    assert warmer.retrain()[0].outcome == "promoted"
    assert not alarms(warmer.episodes_in(running(500, 9000, (0, None, "temperature", 5))))


@pytest.mark.parametrize(
    ("kind", "started", "channel", "label"),
    [
        ("machine", 100, "flow", None),
        ("machine", 700, "temperature", None),
        ("machine", 100, "temperature", "fault"),
        ("change", 700, "flow", None),
        ("instrument", 700, "amps", None),
    ],
)
def test_another_doubted_episode_is_cut_out_of_a_normal_change(warmer, kind, started, channel, label):
    change = warmer.add_episode("change", 100, 1499, "temperature", label="normal")
    assert holds(dataset(warmer).normal[change.id], 800)
    warmer.add_episode(kind, started, 900, channel, label=label)
    learned = dataset(warmer).normal[change.id]
    assert holds(learned, 1200) and not holds(learned, 800)


def test_a_declared_baseline_learns_an_unlabelled_change(warmer):
    baseline.declare(warmer.config, "pump", None, "800s", "test", "")
    warmer.record(running(900, 1500, (0, None, "temperature", 5)), scored=False)
    warmer.add_episode("change", 1510, 2399, "temperature", is_open=True)
    assert warmer.retrain()[0].outcome == "promoted"


def test_a_labelled_episode_holds_every_window_that_its_readings_are_in(warmer):
    fault = warmer.add_episode("machine", 300, 400, "temperature", label="fault")
    assert dataset(warmer).faults[fault.id].times[-1] == at(400 + warmer.model.window - 1)
