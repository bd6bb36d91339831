import numpy as np
import pytest

from offnominal_agent.core.frame import Frame
from offnominal_agent.store import logbook, versions
from offnominal_detectors.vision.simulated import brackets, stained
from tests.support import cameras
from tests.support.models import score_frames
from tests.support.recording import Recording, at


def plates(count, start, brighter=0, spot=None):
    pixels = (cameras.scene(seed, spot) + np.uint8(brighter) for seed in range(start, start + count))
    return [Frame(cameras.encoded(each), time) for time, each in enumerate(pixels, start)]


@pytest.fixture
def line(tmp_path, monkeypatch):
    cameras.install(tmp_path, monkeypatch)
    with Recording(tmp_path / "data", cameras.camera()) as recording:
        recording.record_frames(plates(60, 0))
        assert recording.retrain()[0].outcome == "promoted"
        yield recording


def flagged(line, shown):
    return (score_frames(line.monitor, line.model, shown).verdicts > 1).mean()


def test_a_brighter_batch_labelled_normal_is_learned_even_from_its_episodes_pictures(line):
    line.label(line.record_frames(plates(50, 100, brighter=3)), "normal")
    line.label(stains := line.record_frames(plates(2, 200, spot=(10, 10))), "fault")
    assert flagged(line, plates(20, 300, brighter=3)) == 1
    with line.database.writing():
        line.database.execute("DELETE FROM frames")
    fact, gate = line.retrain()
    assert (fact.outcome, gate.faults) == ("promoted", [each.id for each in stains])
    assert flagged(line, plates(20, 300, brighter=3)) < 0.5
    assert flagged(line, plates(5, 400, spot=(20, 30))) == 1


def test_a_few_labelled_frames_pass_even_a_detector_that_cannot_remember_them(line):
    shown = plates(3, 100, brighter=2)
    line.label(line.record_frames(shown), "normal")
    assert line.retrain()[0].outcome == "promoted"
    assert any("The limits were raised" in each for each in line.model.report.lines)
    assert (flagged(line, shown), flagged(line, plates(5, 400, spot=(20, 30)))) == (0, 1)


def test_labels_that_would_blind_the_camera_are_refused(line):
    line.label(line.record_frames(plates(60, 100, brighter=60)), "normal")
    fact, gate = line.retrain()
    assert fact.outcome == "kept"
    assert "injected faults, current model" in [check.name for check in gate.checks if not check.passed]


def test_a_video_learns_a_brighter_scene_that_is_labelled_normal(tmp_path, monkeypatch):
    cameras.install(tmp_path, monkeypatch)
    with Recording(tmp_path / "data", cameras.camera(feed="video", delay=3)) as yard:
        yard.record_frames(plates(60, 0))
        assert yard.retrain()[0].outcome == "promoted"
        [episode] = yard.record_frames(plates(40, 100, brighter=12))
        yard.label([episode], "normal")
        outcome, gate = yard.retrain()
        assert (outcome.outcome, gate.normal) == ("promoted", [episode.id])
        assert flagged(yard, plates(20, 200, brighter=12)) == 0
        assert flagged(yard, plates(20, 300, spot=(10, 10))) == 1


def test_a_camera_that_is_rolled_back_retrains_from_its_earlier_frames(line):
    first = line.reference
    line.record_frames(plates(60, 100, spot=(10, 10)))
    with line.database.writing():
        line.database.execute("UPDATE episodes SET label = 'normal'")
        line.database.execute("DELETE FROM frames WHERE time < 100")
    line.fit()
    assert flagged(line, plates(10, 300, spot=(10, 10))) < 0.5
    with line.database.writing():
        line.database.execute("UPDATE episodes SET label = 'sensor'")
    versions.roll_back(line.database, line.bundles, line.monitor, "test")
    line.label(line.record_frames(plates(50, 400, brighter=3)), "normal")
    assert line.retrain()[0].outcome == "promoted"
    assert (line.reference, flagged(line, plates(10, 300, spot=(10, 10)))) == (first, 1)


def test_frames_before_a_missed_failure_are_tested_and_a_repair_keeps_the_reference(line):
    for shown in (plates(5, 200, spot=(10, 10)), plates(60, 400)):
        line.record_frames([Frame(each.body, at(each.time)) for each in shown])
    logbook.record(line.database, line.name, "missed", at(300), "test", "")
    logbook.record(line.database, line.name, "repair", at(350), "test", "")
    fact, _ = line.retrain()
    assert "would have raised an alarm" in fact.reason and "which is kept" in fact.reason


def parts(pixels, start):
    return [Frame(cameras.encoded(each), time) for time, each in enumerate(pixels, start)]


@pytest.fixture
def patch_line(tmp_path):
    cameras.pretrained_backbone("resnet")
    monitor = cameras.camera(detector="patches", options={"size": 64, "patches": 400})
    with Recording(tmp_path / "data", monitor) as recording:

        def fitted_on(pixels):
            recording.record_frames(parts(pixels, 0))
            recording.fit()
            return recording

        yield fitted_on


def test_good_parts_of_a_new_look_pass_once_labelled_normal_in_each_of_two_rounds(patch_line):
    line = patch_line(brackets(48, 64, 64))
    for start, corner in ((100, np.s_[:, 4:14, 46:60]), (200, np.s_[:, 54:62, 2:10])):
        stickered = brackets(20, 64, 64, seed=start)
        stickered[corner] = (20, 200, 240)
        shown, later = parts(stickered[:10], start), parts(stickered[10:], start + 50)
        assert flagged(line, shown) == 1
        line.label(line.record_frames(shown), "normal")
        outcome, _ = line.retrain()
        assert (outcome.outcome, flagged(line, shown)) == ("promoted", 0), outcome.reason
        assert flagged(line, later) <= 0.5
        assert flagged(line, parts(stained(stickered), 0)) == 1


def test_labelled_faults_alone_make_a_new_model_and_taking_them_back_undoes_it(patch_line):
    line = patch_line(cameras.mottled(48, 0))
    found = line.record_frames(parts(cameras.mottled(8, 1, cracked=True), 100))
    line.label(found, "fault")
    outcome, _ = line.retrain()
    assert "labelled fault, and passed every check" in outcome.reason
    assert line.model.is_taught
    assert line.retrain()[1] is None
    line.label(found, "sensor")
    assert (line.retrain()[0].outcome, line.model.is_taught) == ("promoted", False)


def test_labelled_faults_that_do_not_help_are_tried_once_and_keep_the_model(patch_line):
    line = patch_line(brackets(48, 64, 64))
    line.label(line.record_frames(parts(stained(brackets(8, 64, 64, seed=1)), 100)), "fault")
    outcome, _ = line.retrain()
    assert (outcome.outcome, "does not clearly help" in outcome.reason) == ("kept", True)
    assert line.retrain()[1] is None
