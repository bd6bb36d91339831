"""Classifiers that name the transform. Each gives 72 logits."""

from offnominal_detectors.geotrans.transforms import TRANSFORMS
from offnominal_detectors.vision.layers import Layers, Network, Tensor


def small(layers: Layers, x: Tensor) -> list[Tensor]:
    for index, (width, stride) in enumerate(((16, 2), (32, 2), (64, 1), (64, 2))):
        x = layers.conv(x, f"conv{index}", width, stride)
        x = layers.relu(layers.norm(x, f"norm{index}"))
    x = layers.linear(layers.flatten(x), "hidden", 128)
    x = layers.relu(layers.norm(x, "norm"))
    return [layers.linear(x, "classifier", TRANSFORMS)]


def wide(layers: Layers, x: Tensor) -> list[Tensor]:
    """Wide ResNet 10-4 (Zagoruyko and Komodakis, 2016)."""
    x = layers.conv(x, "stem", 16)
    for index, (width, stride) in enumerate(((64, 1), (128, 2), (256, 2))):
        x = layers.relu(layers.norm(x, f"block{index}.norm1"))
        y = layers.conv(x, f"block{index}.conv1", width, stride)
        y = layers.relu(layers.norm(y, f"block{index}.norm2"))
        y = layers.conv(y, f"block{index}.conv2", width)
        x = layers.add(layers.conv(x, f"block{index}.shortcut", width, stride, kernel=1), y)
    x = layers.global_mean(layers.relu(layers.norm(x, "norm")))
    return [layers.linear(x, "classifier", TRANSFORMS)]


NETWORKS: dict[str, Network] = {"small": small, "wide": wide}
