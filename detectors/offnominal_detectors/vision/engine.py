"""Where the arithmetic runs: ONNX Runtime and NumPy on a CPU, torch on CUDA.

Networks are written in `Layers`, so that one forward pass serves both.
"""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from ctypes import CDLL
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from offnominal_detectors.contract import Array

Tensor = Any
"""An array of the engine's kind or, while an ONNX graph is being written, the name of a value."""

NORM_EPSILON = 1e-5
NORM_PARTS = ("weight", "bias", "running_mean", "running_var")


class Layers(Protocol):
    """Images are (n, channels, h, w). A layer's weights are `<name>.weight` and so on, as in torch."""

    def conv(self, x: Tensor, name: str, width: int, stride: int = 1, kernel: int = 3) -> Tensor:
        """With no bias, and padded by half the kernel."""

    def norm(self, x: Tensor, name: str) -> Tensor:
        """Batch normalisation."""

    def linear(self, x: Tensor, name: str, width: int) -> Tensor: ...

    def relu(self, x: Tensor) -> Tensor: ...

    def add(self, x: Tensor, y: Tensor) -> Tensor: ...

    def flatten(self, x: Tensor) -> Tensor: ...

    def max_pool(self, x: Tensor) -> Tensor:
        """Over 3 × 3, with stride 2."""

    def smooth(self, x: Tensor) -> Tensor:
        """The mean over 3 × 3. Padding counts as zero, which damps the artefacts along the border."""

    def global_mean(self, x: Tensor) -> Tensor: ...

    def double(self, x: Tensor) -> Tensor:
        """Twice the height and width, by bilinear interpolation."""


Network = Callable[[Layers, Tensor], list[Tensor]]


class Engine(ABC):
    device: str
    """As torch names it."""
    batch: int
    """Frames in each pass through a network."""
    xp: ModuleType
    """NumPy or torch, for the functions that they share."""

    @abstractmethod
    def put(self, array: Array) -> Tensor: ...

    @abstractmethod
    def get(self, tensor: Tensor) -> Array: ...

    @abstractmethod
    def compile(self, network: Network, weights: Mapping[str, Array]) -> Callable[[Tensor], list[Tensor]]:
        """The network with these weights, from float32 images to float32 outputs."""

    def in_batches(self, work: Callable[[Tensor], Tensor], inputs: Array) -> Iterator[Tensor]:
        """Every batch is padded to one size: kernels are chosen by size, and each rounds differently."""
        for start in range(0, len(inputs), self.batch):
            real = inputs[start : start + self.batch]
            padded = np.resize(real, (self.batch, *real.shape[1:]))
            yield work(self.put(padded))[: len(real)]

    def apply(self, work: Callable[[Tensor], Tensor], inputs: Array, shape: tuple[int, ...] = ()) -> Array:
        """The float32 result, of this shape, for each input."""
        results = [self.get(result) for result in self.in_batches(work, inputs)]
        return np.concatenate([np.empty((0, *shape), np.float32), *results])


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
