"""Where the arithmetic runs: ONNX Runtime and NumPy on a CPU, torch on CUDA."""

import hashlib
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from ctypes import CDLL
from dataclasses import dataclass
from types import ModuleType
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from offnominal_detectors.contract import Array

Tensor = Any
"""An array of the engine's kind."""
Work = Callable[[Tensor], Tensor]
Weights = Mapping[str, Array]
GRAPH = "graph"
"""Among a network's weights: its ONNX graph, so that scoring on a CPU needs no torch."""

_compiled: WeakValueDictionary[object, Work] = WeakValueDictionary()


@dataclass(frozen=True, slots=True)
class Network:
    """Names a torch module, without importing it."""

    module: str
    """As "package.file:Class"."""
    arguments: tuple[int, ...]
    example: tuple[int, int, int, int]
    """A shape of images that it takes: (n, channels, h, w)."""
    steps: tuple[int, int, int, int]
    """Along each axis it takes any multiple of this, or with 0 only the example's length."""


class Engine(ABC):
    device: str
    """As torch names it."""
    xp: ModuleType
    """NumPy or torch, for the functions that they share."""

    @abstractmethod
    def put(self, array: Array) -> Tensor: ...

    @abstractmethod
    def get(self, tensor: Tensor) -> Array: ...

    @abstractmethod
    def planes(self, frames: Tensor, height: int, width: int) -> Tensor:
        """uint8 frames at this size, as float32 (n, channels, height, width) from 0 to 255."""

    @abstractmethod
    def mean_of_highest(self, values: Tensor, count: int) -> Tensor:
        """Along the last axis."""

    @abstractmethod
    def batched(self, work: Work, pixels: int) -> Callable[[Array], Array]:
        """`work`, for one frame or any more. Its networks take so many `pixels` for each frame.

        It may be recorded once and replayed, so it must not read a tensor's values or `put` an array.
        """

    def compile(self, network: Network, weights: Weights) -> Work:
        """The network with these weights, from float32 to float32. Every product's model shares one."""
        digest = hashlib.sha256()
        for name in sorted(weights):
            digest.update(np.ascontiguousarray(weights[name]).data)
        key = type(self), self.device, network, digest.digest()
        _compiled[key] = compiled = _compiled.get(key) or self._compile(network, weights)
        return compiled

    @abstractmethod
    def _compile(self, network: Network, weights: Weights) -> Work: ...


def engine_for(device: str) -> Engine:
    """`device` is "auto", "cpu", "cuda" or "cuda:N"."""
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]*))?", str(device)):
        raise ValueError(f'device must be "auto", "cpu", "cuda" or "cuda:N", not {device!r}')
    if device == "cpu" or (device == "auto" and not cuda_devices()):
        from offnominal_detectors.vision.onnx_engine import OnnxEngine

        return OnnxEngine()
    index = int(device.partition(":")[2] or 0)
    if index >= (found := cuda_devices()):
        raise ValueError(
            f'device is "{device}", but torch finds {found} CUDA devices. '
            'Install the NVIDIA driver and a CUDA build of torch, or use device = "auto"'
        )
    from offnominal_detectors.vision.torch_engine import TorchEngine

    return TorchEngine(f"cuda:{index}")


def cuda_devices() -> int:
    # Without a driver there is no need to ask torch, which takes seconds and hundreds of megabytes to import.
    try:
        CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
