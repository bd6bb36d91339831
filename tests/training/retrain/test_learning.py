"""What a retrain learns, and what it must not."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from offnominal_agent.core.samples import SECOND, join
from offnominal_agent.store import origins, training_records
from offnominal_detectors.contract import silent
from offnominal_training.data.time_ranges import Selection
from offnominal_training.kinds import trainer_for
from offnominal_training.retrain import baseline
from tests.support import plant
from tests.support.recording import Recording, alarms, at, running

WARM = (200, 500, "temperature", 5)
LEAK = (900, 1050, "flow", -4)
DIP = (1400, 1550, "pressure", -0.6)


def failed(gate):
    return [check.name for check in gate.checks if not check.passed]


def test_only_the_episode_labelled_normal_is_learned_and_the_fault_is_still_caught(pump):
    warm, leak, _ = alarms(pump.record(running(2400, 0, WARM, LEAK, DIP)))
    pump.label([warm], "normal")
    pump.label([leak], "fault")
    fact, gate = pump.retrain()

    assert (fact.outcome, pump.model.version) == ("promoted", fact.version)
    assert (gate.normal, gate.faults) == ([warm.id], [leak.id])
    lowest, highest = pump.model.layout.usual
    assert highest[3] > 64 and lowest[0] > 27.5 and lowest[1] > 3.7
    again = alarms(pump.episodes_in(running(2400, 5000, WARM, LEAK, DIP)))
    assert [episode.drivers[0].channel for episode in again] == ["flow", "pressure"]
    assert "not fitted on" in next(check.detail for check in gate.checks if check.name == "false alarms")
    assert training_records.read(pump.database, "pump", training_records.Retrain) == fact

    repeat, no_gate = pump.retrain()
    assert (repeat.outcome, no_gate, pump.model.version) == ("kept", None, fact.version)


def test_late_rows_are_learned_only_where_their_episode_is_labelled(pump):
    pump.record(running(900, 10_000))
    old = running(2400, 0, WARM, LEAK, DIP)
    old = replace(old, received=np.full(2400, at(10_900)))
    warm, leak, _ = alarms(pump.record(join([old, running(20, 10_900)])))
    assert warm.late
    pump.label([warm], "normal")
    pump.label([leak], "fault")
    fact, gate = pump.retrain()
    assert (fact.outcome, gate.normal, gate.faults) == ("promoted", [warm.id], [leak.id])
    again = alarms(pump.episodes_in(running(2400, 5000, WARM, LEAK, DIP)))
    assert [episode.drivers[0].channel for episode in again] == ["flow", "pressure"]


def test_a_row_dated_next_year_moves_neither_a_baseline_nor_the_end_of_a_reference(pump):
    rows = running(900)
    pump.record(replace(rows, times=rows.times + 10**14 * (np.arange(900) == 890)))
    [declared] = baseline.declare(pump.config, "pump", None, "1h", "test", "").values()
    reference = trainer_for(pump.monitor, "pump").read_recorded(pump.database, Selection(), silent)
    assert (declared.since, reference.last) == (at(899) + 1, at(899))


def test_a_slow_ramp_is_still_flagged_after_weekly_retrains(pump):
    week, weeks, first = 700, 12, pump.model
    wear = np.linspace(0, 0.9, week * weeks)
    promotions = 0
    for number in range(weeks):
        worn = running(week, number * week, (0, week, "temperature", wear[number * week :][:week]))
        found = pump.record(worn)
        promotions += pump.retrain()[0].outcome == "promoted"

    def least_wear_flagged(model):
        """Half of the time."""
        for size in np.arange(0.05, 2, 0.05):
            found = pump.episodes_in(running(600, 50_000, (0, None, "temperature", size)), model)
            if sum(episode.steps for episode in found) > 300:
                return size
        return np.inf

    assert promotions >= 1
    assert alarms(found)
    assert least_wear_flagged(pump.model) <= 1.5 * least_wear_flagged(first)


def test_a_candidate_that_would_lose_a_labelled_fault_is_refused(pump):
    first = pump.model.version
    one, other = alarms(pump.record(running(1400, 0, WARM, (900, 1200, "temperature", 5))))
    pump.label([one], "normal")
    pump.label([other], "fault")
    fact, gate = pump.retrain()
    assert (fact.outcome, failed(gate), pump.model.version) == ("kept", ["labelled faults"], first)
    assert f"episode {other.id}" in fact.reason
    assert "refused" in pump.retrain()[0].reason

    pump.label([other], "normal")
    assert pump.retrain()[0].outcome == "promoted"


def test_labels_outlast_the_history_and_the_episodes_that_they_were_given_to(pump):
    warm, leak = alarms(pump.record(running(1200, 0, WARM, LEAK)))
    pump.label([warm], "normal")
    pump.label([leak], "fault")
    pump.retrain()
    with pump.database.writing():
        pump.database.execute("DELETE FROM history")
        pump.database.execute("DELETE FROM episodes")
    pump.record(running(1200, 1200))
    fact, gate = pump.retrain()
    assert (gate.normal, gate.faults) == ([warm.id], [leak.id])
    assert not alarms(pump.episodes_in(running(700, 9000, WARM), pump.bundles.load(fact.version)))


def test_a_label_that_is_taken_back_is_unlearned(pump):
    [warm] = alarms(pump.record(running(700, 0, WARM)))
    pump.label([warm], "normal")
    pump.retrain()
    assert not alarms(pump.record(running(900, 700, (600, 900, "temperature", 5))))
    pump.label([warm], "fault")
    assert pump.retrain()[0].outcome == "promoted"
    assert alarms(pump.episodes_in(running(700, 9000, WARM)))


def test_an_episode_that_runs_on_after_its_label_is_learned_only_up_to_it(pump):
    [warm] = alarms(pump.record(running(500, 0, WARM)))
    pump.label([warm], "normal")
    labelled_at = pump.database.execute("SELECT labelled_at FROM episodes WHERE id = ?", warm.id).fetchone()[
        0
    ]
    worse = running(300, 500, (0, 300, "temperature", 5 + np.linspace(0, 9, 300)))
    [same] = pump.record(replace(worse, received=np.full(300, labelled_at + 86_400 * SECOND)))
    assert same.id == warm.id
    assert pump.retrain()[0].outcome == "promoted"
    assert 64 < pump.model.layout.usual[1, 3] < 70


def test_a_short_lesson_is_learned_beside_a_long_history(pump):
    [warm] = alarms(pump.record(running(12_000, 0, (200, 260, "temperature", 5))))
    pump.label([warm], "normal")
    assert pump.retrain()[0].outcome == "promoted"
    assert not alarms(pump.episodes_in(running(500, 20_000, (200, 260, "temperature", 5))))


def test_a_declared_baseline_makes_the_new_level_normal_and_the_old_one_not(pump):
    repaired = (0, None, "amps", 6)
    assert alarms(pump.record(running(300, 0, repaired)))
    [repair] = baseline.declare(pump.config, "pump", None, "800s", "test", "new motor").values()
    assert "Too little" in pump.retrain()[0].reason

    pump.record(running(1000, 300, repaired))
    assert pump.retrain()[0].outcome == "promoted"
    assert not alarms(pump.episodes_in(running(500, 9000, repaired)))
    assert alarms(pump.episodes_in(running(500, 9000)))
    assert repair.since < pump.reference.last <= repair.until
    assert pump.retrain()[1] is None
    assert pump.database.execute("SELECT who FROM audit WHERE action = 'baseline'").fetchone()[0] == "test"


def test_an_unseen_mode_gains_a_baseline_only_once_it_is_labelled_normal(tmp_path):
    def recipe(number, start):
        values = np.column_stack([plant.readings(500, start) * number, np.full(500, number)])
        return plant.samples(values, start, (*plant.CHANNELS, "recipe"))

    with Recording(tmp_path, plant.monitor(mode="recipe", options={"steps": 30})) as pump:
        pump.record(recipe(1, 0), scored=False)
        assert pump.retrain()[0].reason == "It had no model."
        [second] = pump.record(recipe(2, 500))
        pump.interrupt()
        pump.record(recipe(3, 1000))
        pump.label([second], "normal")
        assert pump.retrain()[0].outcome == "promoted"
        assert [baseline.mode for baseline in pump.model.mode_models] == [1, 2]


def test_parts_labelled_normal_are_learned_and_the_limits_do_not_creep_down(tmp_path):
    def parts(count, start, shift=0):
        return plant.samples(np.random.default_rng(start).normal(size=(count, 4)) + shift, start)

    with Recording(tmp_path, plant.monitor(detector="svdd", kind="vectors")) as press:
        press.record(parts(600, 0), scored=False)
        press.fit()
        for start in (1000, 3000):
            press.record(parts(1200, start))
            press.retrain()
        press.label(press.record(parts(100, 5000, 8)), "normal")
        assert press.retrain()[0].outcome == "promoted"
        flagged = [sum(e.steps for e in press.episodes_in(parts(2000, 9000, shift))) for shift in (0, 8, -8)]
        assert flagged[0] < 100 and flagged[1] < 1000 and flagged[2] == 2000


def test_an_asset_leaves_its_monitors_shared_model_and_can_go_back(pump):
    shared = pump.model
    with Recording(
        pump.config.data_dir, structs.replace(pump.monitor, topic="plant/{asset}"), "pump.7"
    ) as asset:
        asset.label(alarms(asset.record(running(700, 0, WARM))), "normal")
        fact, gate = asset.retrain()
        assert (asset.model.version, pump.model.version) == (fact.version, shared.version)
        assert asset.bundles.load(gate.against).mode_models[0].limits == shared.mode_models[0].limits


@pytest.mark.parametrize(
    ("body", "message"), [(b"rubbish", "damaged"), (b"\x82\xa6format\x09\xa4body\xc4\x00", "newer")]
)
def test_an_unreadable_reference_fails_the_retrain_and_keeps_the_model(pump, body, message):
    first = pump.model.version
    origins.reference_file(pump.bundles, first).write_bytes(body)
    fact, _ = pump.retrain()
    assert (fact.outcome, pump.model.version) == ("failed", first)
    assert message in fact.reason
