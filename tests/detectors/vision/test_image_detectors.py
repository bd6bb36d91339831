"""What holds for both image detectors."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from offnominal_detectors import GeoTrans, geotrans, patches
from offnominal_detectors.options import read_options
from offnominal_detectors.patches.options import PatchOptions
from offnominal_detectors.vision.engine import cuda_devices, engine_for
from offnominal_detectors.vision.simulated import brackets
from offnominal_detectors.vision.torch_engine import TorchEngine

NEW = brackets(10, 72, 96, seed=1)
MIXED = np.concatenate([NEW[:3], NEW[:3, ::-1]])
SCORE_A_SAVED_STATE = """
import json, sys
import numpy as np
from safetensors.numpy import load_file
from offnominal_detectors import contract, registry
state = contract.State(json.loads(sys.argv[2]), load_file("state.safetensors"))
scores = registry.find(sys.argv[1]).load(state, "cpu").score(np.load("frames.npy"))
print(json.dumps([scores.tolist(), [name for name in ("torch", "sklearn") if name in sys.modules]]))
"""


def test_wrong_pose_is_flagged_and_most_good_parts_are_not(model):
    assert model.anomaly_score(NEW[:, ::-1]).min() > model.anomaly_score(NEW).max()
    assert (model.predict(NEW[:, ::-1]) == -1).all()
    assert (model.predict(NEW) == 1).mean() >= 0.6


def test_score_does_not_depend_on_the_batch(model):
    alone = [model.anomaly_score(frame[None])[0] for frame in MIXED]
    assert model.anomaly_score(MIXED).tolist() == alone


def test_saved_state_scores_the_same_in_a_process_without_torch(model, tmp_path):
    save_file(model.state_.arrays, tmp_path / "state.safetensors")
    np.save(tmp_path / "frames.npy", MIXED)
    name = "geotrans" if isinstance(model, GeoTrans) else "patches"
    command = [sys.executable, "-c", SCORE_A_SAVED_STATE, name, json.dumps(model.state_.settings)]
    scores, imported = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert scores == pytest.approx(model.anomaly_score(MIXED), rel=1e-4)
    assert imported == []


def test_torch_in_padded_batches_agrees_with_onnx_runtime(model):
    engine = TorchEngine("cpu")
    in_torch = type(model._scorer())(model.state_, engine)
    assert in_torch.score(MIXED) == pytest.approx(model.anomaly_score(MIXED), rel=1e-3)


def test_heat_map_has_the_frames_size_and_leaves_scores_alone(model):
    before = model.anomaly_score(MIXED)
    heat = model.heat_map(MIXED)
    assert heat.shape == (6, 72, 96)
    assert heat.min() >= 0
    assert (heat.std(axis=(1, 2)) > 0).all()
    assert (model.anomaly_score(MIXED) == before).all()


def test_no_frames_give_no_scores(model):
    assert model.anomaly_score(NEW[:0]).shape == (0,)
    assert model.heat_map(NEW[:0]).shape == (0, 72, 96)


def test_estimator_pickles_and_clones(model):
    scores = model.anomaly_score(MIXED)
    assert (pickle.loads(pickle.dumps(model)).anomaly_score(MIXED) == scores).all()
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        clone(model).predict(MIXED)


@pytest.mark.parametrize(
    ("frames", "complaint"),
    [
        (NEW / 255, "must be uint8"),
        (NEW[0, :, :, 0], "must be uint8"),
        (NEW[..., :2], "must be uint8"),
        (NEW[:, :50], r"fitted on frames of shape \(72, 96, 3\)"),
        (NEW[..., 0], "fitted on frames of shape"),
    ],
)
def test_unsuitable_frames_are_refused(model, frames, complaint):
    with pytest.raises(ValueError, match=complaint):
        model.anomaly_score(frames)


@pytest.mark.parametrize("detector", [geotrans.DETECTOR, patches.DETECTOR])
@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"sise": 64}, 'no option "sise". Known: .*size'),
        ({"size": 10**6}, "size cannot be 1000000. .* <= "),
        ({"size": "64"}, "size cannot be '64'"),
        ({"contamination": 2}, "contamination cannot be"),
        ({"device": "gpu"}, "device must be"),
        ({"device": "cuda:99"}, "CUDA devices"),
    ],
)
def test_bad_option_is_named(detector, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        detector.fit(NEW, options)


@pytest.mark.parametrize("detector", [geotrans.DETECTOR, patches.DETECTOR])
def test_too_few_frames_are_refused_with_the_number_needed(detector):
    with pytest.raises(ValueError, match="at least 8 normal frames, and got 3"):
        detector.fit(NEW[:3], {})


def test_auto_takes_cuda_exactly_where_there_is_one():
    assert engine_for("auto").device == ("cuda:0" if cuda_devices() else "cpu")


def test_options_may_be_numpys_numbers_and_paths(tmp_path):
    given = read_options(
        "patches",
        PatchOptions,
        {"size": np.int64(64), "contamination": np.float32(0.25), "backbone": tmp_path},
    )
    assert (given.size, given.contamination, given.backbone) == (64, 0.25, str(tmp_path))
