"""The pretrained ResNet: its forward pass, and where its weights come from."""

from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from pathlib import Path

import numpy as np

from offnominal_detectors.contract import Array
from offnominal_detectors.vision.engine import NORM_PARTS, Layers, Tensor

_FILE = "model.safetensors"
_REVISIONS = {"timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf"}
"""The default's weights are the same on every box, whatever is later pushed to the hub."""
_STAGES = ("conv1.", "bn1.", "layer1.", "layer2.", "layer3.")
_WAY_OUT = f'Put the {_FILE} of timm/resnet18.a1_in1k in a folder, and set backbone = "/path/to/folder"'


def resnet(names: Collection[str], layers: Layers, x: Tensor) -> list[Tensor]:
    """Stages 2 and 3, each at an eighth of the image's size. The weights' `names` give the depth."""
    x = layers.conv(x, "conv1", 64, stride=2, kernel=7)
    x = layers.max_pool(layers.relu(layers.norm(x, "bn1")))
    by_width = {}
    for block, width, stride in _blocks(names):
        x = by_width[width] = _block(layers, x, block, width, stride)
    return [layers.smooth(by_width[128]), layers.double(layers.smooth(by_width[256]))]


def _blocks(names: Collection[str]) -> Iterator[tuple[str, int, int]]:
    """The name, width and stride of each block."""
    for stage, width, stride in (("layer1", 64, 1), ("layer2", 128, 2), ("layer3", 256, 2)):
        yield f"{stage}.0", width, stride
        index = 1
        while f"{stage}.{index}.conv1.weight" in names:
            yield f"{stage}.{index}", width, 1
            index += 1


def _block(layers: Layers, x: Tensor, name: str, width: int, stride: int) -> Tensor:
    y = layers.conv(x, f"{name}.conv1", width, stride)
    y = layers.relu(layers.norm(y, f"{name}.bn1"))
    y = layers.norm(layers.conv(y, f"{name}.conv2", width), f"{name}.bn2")
    if stride > 1:
        x = layers.conv(x, f"{name}.downsample.0", width, stride, kernel=1)
        x = layers.norm(x, f"{name}.downsample.1")
    return layers.relu(layers.add(x, y))


def fetch(backbone: str | PathLike[str]) -> dict[str, Array]:
    """The weights up to stage 3, from a folder or the hub."""
    from safetensors import SafetensorError, safe_open

    path = _locate(backbone)
    try:
        with safe_open(path, "numpy") as file:
            names = [name for name in file.keys() if name.startswith(_STAGES)]  # noqa: SIM118
            weights = {
                name: file.get_tensor(name).astype(np.float32) for name in names if "tracked" not in name
            }
    except (OSError, TypeError, SafetensorError) as error:
        raise ValueError(f"the backbone {path} cannot be read: {error}. {_WAY_OUT}") from error
    if not _is_basic_resnet(weights):
        raise ValueError(f'the backbone "{backbone}" is not a ResNet-18 or -34 in timm\'s layout. {_WAY_OUT}')
    return weights


def _locate(backbone: str | PathLike[str]) -> Path:
    folder = Path(backbone).expanduser()
    if folder.is_dir() or folder.is_absolute() or isinstance(backbone, PathLike):
        return folder / _FILE
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = _REVISIONS.get(backbone)
    try:
        # The cache comes first, so that a box that has since gone offline refits without waiting.
        cached = try_to_load_from_cache(backbone, _FILE, revision=revision)
        return Path(
            cached if isinstance(cached, str) else hf_hub_download(backbone, _FILE, revision=revision)
        )
    except Exception as error:  # The client's errors and its HTTP library's share no narrower base.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise ValueError(
            f'the backbone "{backbone}" is no folder, and could not be fetched from the Hugging Face hub: '
            f"{cause}. {_WAY_OUT}"
        ) from error


def _is_basic_resnet(weights: Mapping[str, Array]) -> bool:
    """Each block, at least the first of each stage, must have all its weights in the right shapes."""
    expected: dict[str, tuple[int, ...]] = {}

    def expect(conv: str, norm: str, width: int, before: int, kernel: int) -> None:
        expected[f"{conv}.weight"] = (width, before, kernel, kernel)
        expected.update({f"{norm}.{part}": (width,) for part in NORM_PARTS})

    expect("conv1", "bn1", 64, 3, 7)
    before = 64
    for block, width, stride in _blocks(weights):
        expect(f"{block}.conv1", f"{block}.bn1", width, before, 3)
        expect(f"{block}.conv2", f"{block}.bn2", width, width, 3)
        if stride > 1:
            expect(f"{block}.downsample.0", f"{block}.downsample.1", width, before, 1)
        before = width
    shapes = {name: array.shape for name, array in weights.items()}
    return shapes == expected and all(np.isfinite(array).all() for array in weights.values())
