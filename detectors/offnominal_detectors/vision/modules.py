"""A network as a torch module: making it, its weights as arrays, and its graph for ONNX Runtime."""

import logging
import threading
import warnings
from functools import cache
from pkgutil import resolve_name

import numpy as np
import torch
from torch import nn

from offnominal_detectors.contract import Array
from offnominal_detectors.vision.engine import Network, Weights

_ONE_AT_A_TIME = threading.Lock()
"""torch's seed and its exporter belong to the whole process, and a Dask worker fits in several threads."""


def untrained(network: Network, seed: int = 0) -> nn.Module:
    with _ONE_AT_A_TIME, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        module: nn.Module = resolve_name(network.module)(*network.arguments)
    return module


def loaded(network: Network, weights: Weights) -> nn.Module:
    module = untrained(network)
    module.load_state_dict({name: torch.tensor(weights[name]) for name in weights_of(module)})
    return module.eval().requires_grad_(False)


def weights_of(module: nn.Module) -> dict[str, Array]:
    tensors = module.state_dict().items()
    return {name: each.cpu().contiguous().numpy() for name, each in tensors if each.is_floating_point()}


@cache
def exported(network: Network) -> Array:
    """The bytes of its ONNX graph. The weights are left out, since a model holds them for torch as well."""
    module = untrained(network).eval()
    free = {
        axis: step * torch.export.Dim(f"axis{axis}") for axis, step in enumerate(network.steps) if step > 1
    }
    free |= {axis: torch.export.Dim(f"axis{axis}") for axis, step in enumerate(network.steps) if step == 1}
    # The exporter speaks of torchvision and of its own future, which no user can act on.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            (torch.zeros(network.example),),
            input_names=["images"],
            dynamic_shapes=(free,),
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model, weights = program.model_proto, weights_of(module)
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            tensor.ClearField("raw_data")
    # These notes hold the paths of the source files.
    for part in (model.graph, *model.graph.node):
        part.ClearField("metadata_props")
    return np.frombuffer(model.SerializeToString(), np.uint8)
