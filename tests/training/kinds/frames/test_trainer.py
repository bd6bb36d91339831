import numpy as np
import pytest

from offnominal_agent.core.frame import Frame
from offnominal_agent.core.limits import Reason, Verdict
from offnominal_agent.errors import UserError
from offnominal_agent.files.image_folders import ImageFolder
from offnominal_training.data.time_ranges import Selection
from offnominal_training.kinds.frames import frame_dataset, reference
from tests.support.cameras import Template, camera, encoded, good, install, scene
from tests.support.models import fit_frames, score_frames

STAINED = scene(500, spot=(20, 30))


@pytest.fixture(autouse=True)
def plug_in(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)


def test_faulty_and_repeated_frames_are_named_and_leave_the_model_as_it_was():
    jpeg = encoded(scene(99), "JPEG", quality=95)
    cut = jpeg[: len(jpeg) * 6 // 10]
    faulty = [cut, cut + b"\xff\xd9", encoded(scene(98) // 6), encoded(scene(97) | 248), *good(1)]
    clean, model = fit_frames(camera(), good(30)), fit_frames(camera(), good(30) + faulty)
    assert (model.report.steps, model.mode_models[0].limits) == (30, clean.mode_models[0].limits)
    assert {line for line in model.report.lines if line.startswith("Left out")} == {
        "Left out 2 as cut off or damaged: image 31, image 32.",
        "Left out 1 as dark: image 33.",
        "Left out 1 as blown out: image 34.",
        "Left out 1 as the same as an earlier one: image 35.",
    }


def test_a_flat_frame_of_any_colour_is_a_camera_fault_and_a_speck_on_a_plain_part_is_not():
    def plain(colour, seed=0, noise=0):
        return (np.random.default_rng(seed).integers(0, noise + 1, (48, 64, 3)) + colour).astype(np.uint8)

    flat = [encoded(plain(colour), "JPEG") for colour in ((0, 135, 0), (0, 0, 255), (128, 128, 128))]
    model = fit_frames(camera(), good(30) + flat)
    assert "Left out 3 as one flat colour: image 31, image 32, image 33." in model.report.lines
    covered = encoded(plain((90, 80, 70), noise=8))
    assert set(score_frames(camera(), model, [*flat, covered]).reasons) == {Reason.BAD_INPUT}

    model = fit_frames(camera(), [encoded(plain(120, seed, noise=4)) for seed in range(30)])
    speck = plain(120, 40, noise=4)
    speck[9, 9] = 0
    scored = score_frames(camera(), model, [encoded(plain(120, 41, noise=4)), encoded(speck)])
    assert (scored.reasons.tolist(), scored.verdicts[1]) == ([0, 0], Verdict.ANOMALY)


def test_too_few_frames_are_refused_with_the_number_needed():
    with pytest.raises(UserError, match=r"At least 20 .* has 3\. Left out 27 as the same"):
        fit_frames(camera(), good(3) * 10)


def test_a_score_does_not_depend_on_its_neighbours_or_on_the_form_of_the_frame():
    model = fit_frames(camera(), good(30))
    others = [encoded(np.dstack([STAINED] * 3)), encoded(STAINED.astype(np.uint16) * 257)]
    larger = encoded(STAINED.repeat(9, 0).repeat(9, 1))
    scored = score_frames(camera(), model, [*good(40, 100), *others, larger, b"no image"])
    [alone] = score_frames(camera(), model, [encoded(STAINED)]).scores
    assert scored.scores[40:42].tolist() == [alone, alone]
    assert scored.verdicts[40:].tolist() == [*[Verdict.ANOMALY] * 3, Verdict.UNKNOWN]
    assert scored.reasons[-1] == Reason.BAD_INPUT


@pytest.mark.parametrize(("gain", "offset"), [(1, 29_000), (16, 0)], ids=["thermal", "12 bits"])
def test_a_narrow_range_of_sixteen_bits_still_shows_a_defect(gain, offset):
    def deep(pixels):
        return encoded(pixels.astype(np.uint16) * gain + offset)

    model = fit_frames(camera(), [deep(scene(seed)) for seed in range(30)])
    scored = score_frames(camera(), model, [deep(scene(100)), deep(STAINED)])
    assert scored.verdicts[1] == Verdict.ANOMALY
    assert scored.scores[1] > 2 * scored.scores[0]


def test_a_stain_outside_the_roi_does_not_count():
    left = camera(roi=(0, 0, 24, 48))
    scored = score_frames(left, fit_frames(left, good(30)), [encoded(scene(500)), encoded(STAINED)])
    assert scored.scores[0] == scored.scores[1]


def test_video_has_wider_limits_than_parts():
    parts, video = (fit_frames(camera(feed=feed), good(60)) for feed in ("parts", "video"))
    assert video.mode_models[0].limits.review > parts.mode_models[0].limits.alarm


def test_several_detectors_give_one_verdict_on_the_chosen_device():
    both = camera(
        detector=("template", "geotrans"), device="cpu", options={"geotrans": {"size": 8, "steps": 10}}
    )
    model = fit_frames(both, good(30))
    assert model.mode_models[0].members[0].state.settings == {"device": "cpu"}
    assert score_frames(both, model, [encoded(STAINED)]).verdicts.tolist() == [Verdict.ANOMALY]


def test_a_long_history_is_thinned_evenly(monkeypatch):
    monkeypatch.setattr(frame_dataset, "MOST_PIXELS", 40 * STAINED.size)
    model = fit_frames(camera(), good(120))
    assert model.report.steps == 40
    assert "Memory holds 40 of the 120 frames, spread over all of them." in model.report.lines


def test_a_folder_is_read_in_order_and_its_stray_files_are_named(tmp_path):
    folder = tmp_path / "shift [1]"
    folder.mkdir()
    for name in ("10.PNG", "2.png", "3.bmp", "4.tif", "._2.png", "Thumbs.db"):
        (folder / name).write_bytes(name.encode())
    images = ImageFolder(folder)
    assert [frame.body for frame in images] == [b"2.png", b"3.bmp", b"4.tif", b"10.PNG"]
    assert "Thumbs.db" in images.notes[0]
    assert "._2.png" in images.notes[0]
    with pytest.raises(UserError, match="holds no"):
        ImageFolder(tmp_path / "*.jpg")


def test_calibration_scores_on_the_chosen_device(monkeypatch):
    devices, load = [], Template.load
    monkeypatch.setattr(
        Template, "load", lambda self, state, device="auto": devices.append(device) or load(self, state)
    )
    fit_frames(camera(device="cpu"), good(30))
    assert set(devices) == {"cpu"}


def test_the_last_frames_by_name_are_learned_too():
    later = [encoded(scene(seed) + np.uint8(20)) for seed in range(100, 140)]
    [baseline] = fit_frames(camera(), good(100) + later).mode_models
    assert baseline.members[0].state.arrays["mean"].mean() == pytest.approx(129.5 + 20 * 40 / 140, abs=0.1)


def test_a_grossly_faulty_frame_in_the_history_is_named_and_not_learned():
    model = fit_frames(camera(), [*good(10), encoded(STAINED), *good(40, 10)])
    assert any("and were left out: image 11." in line for line in model.report.lines)
    assert score_frames(camera(), model, [encoded(STAINED)]).verdicts == Verdict.ANOMALY


def test_too_many_frames_to_keep_are_drawn_from_both_of_two_alternating_looks(monkeypatch):
    monkeypatch.setattr(reference, "MOST_FRAMES", 50)
    notes = []
    kept = reference.drawn_reference(
        (Frame(b"x", time) for time in range(400)), Selection(), camera(), notes
    ).frames
    times = [frame.time for frame in kept]
    assert (times, notes) == (sorted(times), ["Read 50 of 400 frames, drawn from all of them."])
    assert 15 < sum(time % 2 for time in times) < 35


def test_a_rare_product_keeps_its_frames_when_there_are_too_many(monkeypatch):
    monkeypatch.setattr(reference, "MOST_FRAME_BYTES", 100)
    every = (Frame(b"x", time, mode="rare" if time < 30 else "usual") for time in range(1000))
    kept = reference.drawn_reference(every, Selection(), camera(mode="variant"), []).frames
    assert (len(kept), sum(frame.mode == "rare" for frame in kept)) == (100, 30)


def test_alike_defects_in_a_history_are_all_left_out():
    faulty = [encoded(scene(seed, spot=(20, 30))) for seed in (90, 91, 92)]
    model = fit_frames(camera(), good(20) + faulty + good(20, 20))
    assert model.report.steps == 40
    assert score_frames(camera(), model, [encoded(STAINED)]).verdicts == Verdict.ANOMALY
