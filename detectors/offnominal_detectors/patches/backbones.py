"""The pretrained networks that describe patches, and where their weights come from."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from offnominal_detectors.contract import Array
from offnominal_detectors.patches.options import PatchOptions
from offnominal_detectors.vision.engine import GRAPH, Network, Weights

_FILE = "model.safetensors"
_REVISIONS = {
    PatchOptions.backbone: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    PatchOptions.dinov2: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
}
"""The defaults' weights are the same on every box, whatever is later pushed to the hub."""


@dataclass(frozen=True, slots=True)
class Backbone:
    module: str
    option: str
    """The option that shares where its weights are."""
    expected: str
    patch: int
    """The side of a patch, in pixels."""
    cell: int
    """An image's sides must be multiples of this."""
    axes: int
    """How many principal axes of its features are kept."""
    remembers_off_axes: bool
    """Whether it is normal for a patch to lie as far off those axes as a remembered one did."""
    layers: tuple[int, ...] = ()
    """Those of a transformer that describe a patch."""


_DINOV2 = Backbone("DinoV2", "dinov2", "DINOv2-small in the layout of transformers", 14, 14, 191, False)
BACKBONES = {
    "resnet": Backbone("ResNet", "backbone", "a ResNet-18 or -34 in timm's layout", 8, 16, 127, True),
    "dinov2": replace(_DINOV2, layers=(6, 8, 12)),
    "dinov2_early": replace(_DINOV2, axes=127, layers=(4, 6)),
}


def network_of(name: str, weights: Weights) -> Network:
    """A ResNet's weights give the number of blocks in each of its stages."""
    backbone, firsts = BACKBONES[name], [key for key in weights if key.endswith(".conv1.weight")]
    depths = tuple(max(2, sum(key.startswith(f"layer{stage}.") for key in firsts)) for stage in (1, 2, 3))
    return Network(
        f"offnominal_detectors.patches.networks:{backbone.module}",
        arguments=backbone.layers or depths,
        example=(1, 3, 4 * backbone.cell, 6 * backbone.cell),
        steps=(0, 0, backbone.cell, backbone.cell),
    )


def fetch(name: str, options: PatchOptions) -> dict[str, Array]:
    """The weights that the network uses, from a folder or the hub, and its graph."""
    from safetensors import SafetensorError

    option = BACKBONES[name].option
    source, default = getattr(options, option), getattr(PatchOptions, option)
    way_out = f'Put the {_FILE} of {default} in a folder, and set {option} = "/path/to/folder"'
    path = _locate(source, way_out)
    try:
        weights = _read(name, path, path.stat().st_mtime_ns, path.stat().st_size)
    except (OSError, TypeError, SafetensorError) as error:
        raise ValueError(f"the backbone {path} cannot be read: {error}. {way_out}") from error
    if weights is None:
        raise ValueError(f'the backbone "{source}" is not {BACKBONES[name].expected}. {way_out}')
    return weights


@lru_cache(len(BACKBONES))
def _read(name: str, path: Path, *version: int) -> dict[str, Array] | None:
    """None if the file holds another network. Cached, so that all products share the arrays."""
    from safetensors.numpy import load_file

    from offnominal_detectors.vision import modules

    found = load_file(path)
    network = network_of(name, found)
    needed = modules.weights_of(modules.untrained(network))
    for key, like in needed.items():
        if key not in found or found[key].shape != like.shape or not np.isfinite(found[key]).all():
            return None
    return {key: found[key].astype(np.float32) for key in needed} | {GRAPH: modules.exported(network)}


def _locate(source: str, way_out: str) -> Path:
    folder = Path(source).expanduser()
    if folder.is_dir() or folder.is_absolute():
        return folder / _FILE
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = _REVISIONS.get(source)
    try:
        # The cache comes first, so that a box that has since gone offline refits without waiting.
        cached = try_to_load_from_cache(source, _FILE, revision=revision)
        return Path(cached if isinstance(cached, str) else hf_hub_download(source, _FILE, revision=revision))
    except Exception as error:  # The client's errors and its HTTP library's share no narrower base.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise ValueError(
            f'the backbone "{source}" is no folder, and could not be fetched from the Hugging Face hub: '
            f"{cause}. {way_out}"
        ) from error
