import re

import numpy as np
import pytest

from offnominal_agent.core.limits import Verdict
from offnominal_agent.core.mismatches import differences
from offnominal_agent.errors import UserError
from offnominal_detectors.vision.simulated import brackets
from offnominal_training.kinds.frames.resolution import planted
from tests.support.cameras import camera, encoded, good, install, pretrained_backbone
from tests.support.models import fit_frames, score_frames


@pytest.fixture(autouse=True)
def plug_in(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)


def tray(seed, speck=0):
    """36 parts in 1,536 x 576 pixels."""
    pixels = brackets(36, 96, 256, seed)[..., 0].reshape(6, 6, 96, 256).swapaxes(1, 2).reshape(576, 1536)
    pixels[130 : 130 + speck, 590 : 590 + speck] = 60
    return encoded(pixels, "JPEG", quality=90)


def test_a_fine_defect_in_a_large_frame_needs_smallest_defect_and_the_fit_says_so():
    pretrained_backbone("resnet")
    history, faulty = [tray(seed) for seed in range(20)], [tray(seed, speck=8) for seed in range(30, 34)]
    seen = {}
    for smallest in (None, 16):
        options = {"preset": "fast", "patches": 500}
        monitor = camera(detector="patches", options=options, smallest_defect=smallest)
        model = fit_frames(monitor, history)
        report = " ".join(model.report.lines)
        assert ("Set `smallest_defect`" in report) == (smallest is None)
        seen[smallest] = int(re.search(r"flags planted spots of (\d+)", report)[1])
    assert model.view.shape == (288, 768)
    assert re.search(r"at 768 x 288 pixels, shrunk from 1536 x 576, in grey. One takes about \d+ ms", report)
    assert seen[16] <= 16 < 1.5 * seen[None]
    assert seen[16] < seen[None]
    assert (score_frames(monitor, model, faulty).verdicts > Verdict.NORMAL).all()


def test_a_model_that_cannot_see_the_smallest_defect_says_so():
    noisy = np.random.default_rng(0).integers(0, 256, (30, 48, 64), np.uint8)
    model = fit_frames(camera(smallest_defect=3), map(encoded, noisy))
    assert any("defects of 3 pixels, your smallest_defect, may pass" in line for line in model.report.lines)


def test_a_defect_too_fine_for_the_frame_is_refused_with_the_least_that_works():
    large = [encoded(np.zeros((3000, 4000), np.uint8), "JPEG")] * 20
    with pytest.raises(UserError, match=r"too fine for frames of 4000 x 3000 pixels. Raise it to 14"):
        fit_frames(camera(smallest_defect=4), large)


def test_a_model_does_not_serve_under_another_smallest_defect():
    model = fit_frames(camera(), good(20))
    assert differences(model, camera(smallest_defect=8.0)) == ['smallest_defect was not set and is now "8.0"']


@pytest.mark.parametrize("diameter", [2, 5.5, 30])
def test_a_planted_spot_has_the_area_of_its_diameter(diameter):
    frames = np.full((3, 200, 200), 200, np.uint8)
    frames[:, 0, 0] = 0
    area = (frames.astype(int) - planted(frames, diameter)).sum(axis=(1, 2)) / 80
    assert area == pytest.approx([np.pi * diameter**2 / 4] * 3, rel=0.15)
