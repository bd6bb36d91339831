import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from offnominal_detectors import PatchMemory
from offnominal_detectors.contract import State
from offnominal_detectors.cuda_check import random_backbone
from offnominal_detectors.patches import DETECTOR, backbones
from offnominal_detectors.patches.options import PatchOptions
from offnominal_detectors.patches.views import Features, PlannedView, View, planned_views
from offnominal_detectors.vision.engine import engine_for
from offnominal_detectors.vision.simulated import brackets, stain, stained
from offnominal_detectors.vision.torch_engine import TorchEngine
from tests.support.cameras import pretrained_backbone

CPU = engine_for("cpu")


@pytest.mark.parametrize(
    ("options", "sides"),
    [
        ({}, [224, 320]),
        ({"preset": "fast"}, [192]),
        ({"preset": "accurate"}, [224, 448, 336, 448]),
        ({"size": 224}, [224]),
        ({"size": 900}, [224, 900]),
        ({"preset": "fast", "size": 900}, [900]),
    ],
)
def test_the_preset_and_the_size_choose_the_scales(options, sides):
    assert [view.side for view in planned_views(PatchOptions(**options))] == sides


@given(st.sampled_from([("resnet", 8), ("dinov2", 14)]), st.integers(32, 1100), st.integers(1, 3000))
def test_tiles_give_each_patch_once_and_in_its_place(backbone, side, height):
    name, patch = backbone
    view = View.of(PlannedView(name, side, 1), height, 700)
    frame = np.random.default_rng(0).integers(0, 256, (1, view.height, view.width), np.uint8)
    largest = []

    def corners(images):
        largest.append(images[0, 0].size)
        return images[:, :, ::patch, ::patch].transpose(0, 2, 3, 1)

    found = Features(CPU, view, corners)(frame)[0, :, 0]
    assert np.rint((found * 0.229 + 0.485) * 255).tolist() == frame[0, ::patch, ::patch].ravel().tolist()
    assert max(largest) <= 640**2


@pytest.mark.parametrize("place", [(0.5, 0.5), (0.2, 0.7)], ids=["on a seam", "inside a tile"])
def test_a_speck_in_a_tiled_frame_is_found(untrained, place):
    frames = brackets(9, 320, 1536)
    model = PatchMemory(preset="fast", backbone=untrained, size=700, patches=150).fit(frames[:8])
    assert model.state_.settings["views"][0]["tiled"]
    row, column = int(place[0] * 320), int(place[1] * 1536)
    frames[8, row - 6 : row + 6, column - 6 : column + 6] = (0, 255, 0)
    heat = model.heat_map(frames[8:])[0]
    assert np.unravel_index(heat.argmax(), heat.shape) == pytest.approx((row, column), abs=16)
    assert model.predict(frames[8:]) == -1


def test_the_accurate_preset_finds_a_stain_alike_on_both_engines():
    pretrained_backbone("dinov2")
    frames = brackets(10, 70, 98)
    model = PatchMemory(preset="accurate", size=84, patches=200, device="cpu").fit(frames[:8])
    mixed = np.concatenate([frames[8:], stained(frames[8:])])
    assert model.predict(mixed[2:]).tolist() == [-1, -1]
    heat = model.heat_map(mixed[2:3])[0]
    assert heat[stain(70, 98)].mean() > np.quantile(heat, 0.9)
    in_torch = type(model._scorer())(model.state_, TorchEngine("cpu"))
    assert in_torch.score(mixed) == pytest.approx(model.anomaly_score(mixed), rel=1e-3)


def test_one_backbone_given_for_the_other_is_named(untrained):
    with pytest.raises(ValueError, match=r"is not DINOv2-small.*set dinov2 ="):
        backbones.fetch("dinov2", PatchOptions(dinov2=str(untrained)))


def test_a_state_of_format_1_scores_by_its_own_rule():
    """It has no graph and one view, and all that lies off its axes counts."""
    random, weights, frames = np.random.default_rng(0), random_backbone(), brackets(2, 160, 240)
    network = TorchEngine("cpu").compile(backbones.network_of("resnet", weights), weights)
    features = Features(TorchEngine("cpu"), View("resnet", 160, 240, 1, False), network)
    patches = features(TorchEngine("cpu").put(frames)).numpy()
    centre, axes = patches.mean((0, 1)), np.linalg.qr(random.normal(size=(384, 96)))[0].astype(np.float32)
    memory = (patches[0, ::7] - centre) @ axes
    own = {"centre": centre, "axes": axes, "memory": memory, "unseen_scores": np.ones(2)}
    scorer = DETECTOR.load(State({"shape": [160, 240, 3], "size": [160, 240]}, weights | own), "cpu")
    expected = [np.sort(cdist(each, memory @ axes.T + centre).min(1))[-6:].mean() for each in patches]
    assert scorer.score(frames) == pytest.approx(expected, rel=1e-3)
