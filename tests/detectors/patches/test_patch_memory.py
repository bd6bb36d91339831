import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from sklearn.metrics import roc_auc_score

from offnominal_detectors import PatchMemory
from offnominal_detectors.cuda_check import random_backbone
from offnominal_detectors.patches import backbones, fitting
from offnominal_detectors.patches.options import PatchOptions
from offnominal_detectors.vision.simulated import brackets, stain, stained
from tests.support.cameras import pretrained_backbone


@pytest.fixture(scope="module")
def pretrained():
    pretrained_backbone("resnet")


@pytest.mark.parametrize("grey", [False, True])
def test_heat_map_peaks_on_the_stain(pretrained, grey):
    frames = brackets(13, 120, 200)
    frames = frames[..., 0] if grey else frames
    model = PatchMemory(size=160, patches=500).fit(frames[:12])
    heat = model.heat_map(stained(frames[12:]))[0]
    assert heat[stain(120, 200)].max() == heat.max()
    assert model.predict(stained(frames[12:])) == -1


def test_real_defects_outscore_good_transistors(pretrained, data):
    def read(pattern, every):
        paths = sorted((data / "images/mvtec_transistor").glob(pattern))[::every]
        return np.stack([Image.open(path) for path in paths])

    good, defective = read("test/good/*", 5), read("test/[!g]*/*", 4)
    model = PatchMemory().fit(read("train/good/*", 5))
    scores = model.anomaly_score(np.concatenate([good, defective]))
    assert roc_auc_score(np.arange(len(scores)) >= len(good), scores) > 0.9


def test_early_look_is_remembered_after_many_later_lots(untrained, monkeypatch):
    monkeypatch.setattr(fitting, "_PATCHES_IN_A_LOT", 200)
    frames = brackets(30, 64, 64)
    inverted = 255 - brackets(1, 64, 64, seed=1)
    without = PatchMemory(backbone=untrained, size=64, patches=200).fit(frames).anomaly_score(inverted)
    frames[:4] = 255 - frames[:4]
    model = PatchMemory(backbone=untrained, size=64, patches=200).fit(frames)
    assert len(model.state_.arrays["view0.memory"]) == 200
    assert model.anomaly_score(inverted) < without / 2


@pytest.mark.parametrize("shape", [(1, 1), (3, 320), (320, 5, 3)])
def test_blank_frames_of_any_shape_fit(untrained, shape):
    frames = np.zeros((8, *shape), np.uint8)
    model = PatchMemory(backbone=untrained, size=48, patches=50).fit(frames)
    assert model.anomaly_score(frames[:1] + 255) > model.anomaly_score(frames[:1])
    assert model.heat_map(frames[:1]).shape == (1, *shape[:2])


def test_unusable_folder_is_named_with_the_way_out(tmp_path):
    file = tmp_path / "model.safetensors"
    with pytest.raises(ValueError, match=r"cannot be read.*set backbone ="):
        backbones.fetch("resnet", PatchOptions(backbone=str(tmp_path)))
    file.write_text("not weights")
    with pytest.raises(ValueError, match="cannot be read"):
        backbones.fetch("resnet", PatchOptions(backbone=str(tmp_path)))
    save_file({name: array for name, array in random_backbone().items() if "layer2.1.bn2" not in name}, file)
    with pytest.raises(ValueError, match="is not a ResNet-18"):
        backbones.fetch("resnet", PatchOptions(backbone=str(tmp_path)))


def test_unreachable_hub_says_how_to_name_a_folder(tmp_path):
    code = "from offnominal_detectors.patches import backbones as b; b.fetch('resnet', b.PatchOptions())"
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | offline, capture_output=True, text=True
    )
    complaint = done.stderr.splitlines()[-1]
    assert complaint.startswith("ValueError")
    assert 'set backbone = "/path/to/folder"' in complaint


def test_the_default_backbone_is_fetched_at_one_fixed_commit(untrained, monkeypatch):
    asked = []

    def download(name, file, revision):
        asked.append(revision)
        return untrained / file

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, revision: asked.append(revision))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    backbones.fetch("resnet", PatchOptions())
    assert asked == 2 * ["491b427b45c94c7fb0e78b5474cc919aff584bbf"]
