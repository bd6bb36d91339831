"""The layers that networks are written in, so that one forward pass serves torch and ONNX."""

from collections.abc import Callable
from typing import Any, Protocol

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
