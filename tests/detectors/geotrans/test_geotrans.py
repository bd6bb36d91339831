import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import digamma
from scipy.stats import dirichlet

from offnominal_detectors import GeoTrans
from offnominal_detectors.geotrans import DETECTOR
from offnominal_detectors.geotrans.dirichlet import fit_dirichlet, inverse_digamma
from offnominal_detectors.geotrans.fitting import distinct_transforms, train
from offnominal_detectors.geotrans.scorer import network_of
from offnominal_detectors.geotrans.scores import SCORINGS
from offnominal_detectors.geotrans.transforms import pixel_sources, scaled, views
from offnominal_detectors.vision.engine import engine_for
from offnominal_detectors.vision.frames import planes
from offnominal_detectors.vision.simulated import brackets
from offnominal_detectors.vision.torch_engine import TorchEngine

GREY = brackets(50, 12, 12)[..., 0]


def test_the_72_views_are_distinct_flips_shifts_and_turns():
    image = np.random.default_rng(0).random((1, 3, 8, 8))
    seen = views(image, pixel_sources(3, 8))
    assert len(np.unique(seen, axis=0)) == 72
    assert (seen[0] == image[0]).all()
    assert (seen[1] == np.rot90(image[0], axes=(1, 2))).all()
    assert (seen[36] == image[0, :, :, ::-1]).all()
    assert (seen[4] == image[0][:, :, [1, 0, 0, 1, 2, 3, 4, 5]]).all()


@given(st.floats(1e-4, 1e4))
def test_inverse_digamma_undoes_digamma(x):
    assert inverse_digamma(digamma(np.array(x))) == pytest.approx(x, rel=1e-5)


def test_dirichlet_fit_finds_the_parameters():
    alpha = np.array([[0.3, 0.5, 8.0], [2.0, 2.0, 1.0], [20_000, 0.2, 3.0], [20_000, 20_000, 20_000]])
    mean_logs = digamma(alpha) - digamma(alpha.sum(1, keepdims=True))
    assert fit_dirichlet(mean_logs) == pytest.approx(alpha, rel=0.01)


def test_dirichlet_score_is_the_negative_log_density_but_for_a_constant():
    alpha = np.array([[0.5, 2.0, 4.0]])
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], 5)
    scores = SCORINGS["dirichlet"].score(np, np.log(shares)[:, None], {"alpha": alpha})
    assert np.ptp(scores + dirichlet(alpha[0]).logpdf(shares.T)) < 1e-9


@pytest.mark.parametrize("scoring", SCORINGS)
def test_each_score_ranks_a_strange_scene_above_good_parts(scoring):
    model = GeoTrans(scoring=scoring, steps=60).fit(GREY[:40])
    strange = 255 - GREY[40:]
    assert model.anomaly_score(strange).min() > model.anomaly_score(GREY[40:]).max()
    assert model.heat_map(strange[:1]).max() > 0


def test_mirror_twins_of_a_symmetric_part_are_dropped():
    symmetric = np.maximum(GREY, GREY[:, :, ::-1])
    kept = GeoTrans(steps=60).fit(symmetric).state_.settings["transforms"]
    assert 8 <= len(kept) <= 36
    assert max(kept) < 36


def test_nothing_is_dropped_when_all_or_no_transforms_can_be_told_apart():
    assert len(distinct_transforms(np.eye(72)[None])) == 72
    assert len(distinct_transforms(np.zeros((5, 72, 72)))) == 72


def test_identical_frames_fit_and_still_flag_a_change():
    blank = np.zeros((8, 5, 3), np.uint8)
    model = GeoTrans(steps=10).fit(blank)
    assert model.anomaly_score(blank[:1] + 99) > model.anomaly_score(blank[:1])
    assert np.isfinite(model.heat_map(blank[:1])).all()


def test_seed_fixes_the_model_and_progress_rises_to_one():
    shares = []
    first, same, other = (
        DETECTOR.fit(GREY[:8], {"steps": 10, "random_state": seed, "device": "cpu"}, shares.append)
        for seed in (1, 1, 2)
    )
    assert (first.arrays["score.centre"] == same.arrays["score.centre"]).all()
    assert (first.arrays["classifier.weight"] != other.arrays["classifier.weight"]).all()
    assert shares[:11] == sorted(shares[:11])
    assert shares[10] == 1


def test_wide_resnet_has_the_papers_size_and_runs_alike_in_both_engines():
    pixels = planes(brackets(4, 8, 8), 8, 8)
    wide = network_of({"network": "wide", "shape": [8, 8, 3], "side": 8})
    weights = train(wide, pixels, 2, 0, "cpu", lambda share: None)
    assert sum(array.size for array in weights.values()) == pytest.approx(1.2e6, rel=0.03)
    in_onnx, in_torch = (
        engine.get(engine.compile(wide, weights)(engine.put(scaled(pixels))))
        for engine in (engine_for("cpu"), TorchEngine("cpu"))
    )
    assert in_onnx == pytest.approx(in_torch, abs=1e-4)
