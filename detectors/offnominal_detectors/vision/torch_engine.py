"""Networks in torch: for training, for gradients, and for scoring on CUDA."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional

from offnominal_detectors.contract import Array
from offnominal_detectors.vision.engine import NORM_EPSILON, NORM_PARTS, Engine, Network


class TorchEngine(Engine):
    xp = torch

    def __init__(self, device: str, mixed: bool = True) -> None:
        self.device = device
        self.batch = 1 if device == "cpu" else 8
        self.mixed = mixed and device != "cpu"

    def put(self, array: Array) -> Tensor:
        # A copy, because a bundle's arrays may be read-only.
        return torch.from_numpy(array.copy()).to(self.device)

    def get(self, tensor: Tensor) -> Array:
        return tensor.detach().cpu().numpy()

    def compile(self, network: Network, weights: Mapping[str, Array]) -> Callable[[Tensor], list[Tensor]]:
        layers = TorchLayers({name: self.put(array) for name, array in weights.items()})
        return lambda images: self.run(network, layers, images)

    def run(self, network: Network, layers: "TorchLayers", images: Tensor) -> list[Tensor]:
        # float16 rounds eight times finer than bfloat16, and every CUDA card has it.
        with torch.autocast(images.device.type, torch.float16, enabled=self.mixed):
            outputs = network(layers, images.contiguous(memory_format=torch.channels_last))
        return [output.float() for output in outputs]


class TorchLayers:
    """`Layers` over a dictionary of weights. Given a seed, they train, and make the weights they lack."""

    def __init__(self, weights: dict[str, Tensor], seed: int | None = None) -> None:
        self.weights = weights
        self._training = seed is not None
        self._random = torch.Generator().manual_seed(seed or 0)

    def _lacks(self, name: str) -> bool:
        return self._training and f"{name}.weight" not in self.weights

    def _drawn(self, x: Tensor, *shape: int) -> Tensor:
        weight = torch.empty(shape)
        bound = weight[0].numel() ** -0.5
        return weight.uniform_(-bound, bound, generator=self._random).to(x.device)

    def conv(self, x: Tensor, name: str, width: int, stride: int = 1, kernel: int = 3) -> Tensor:
        if self._lacks(name):
            weight = self._drawn(x, width, x.shape[1], kernel, kernel)
            self.weights[f"{name}.weight"] = weight.to(memory_format=torch.channels_last).requires_grad_()
        return functional.conv2d(x, self.weights[f"{name}.weight"], stride=stride, padding=kernel // 2)

    def norm(self, x: Tensor, name: str) -> Tensor:
        if self._lacks(name):
            for part, start in zip(NORM_PARTS, (1.0, 0.0, 0.0, 1.0), strict=True):
                value = torch.full((x.shape[1],), start, device=x.device)
                self.weights[f"{name}.{part}"] = value.requires_grad_(not part.startswith("running"))
        weight, bias, mean, variance = (self.weights[f"{name}.{part}"] for part in NORM_PARTS)
        return functional.batch_norm(x, mean, variance, weight, bias, self._training, eps=NORM_EPSILON)

    def linear(self, x: Tensor, name: str, width: int) -> Tensor:
        if self._lacks(name):
            self.weights[f"{name}.weight"] = self._drawn(x, width, x.shape[1]).requires_grad_()
            self.weights[f"{name}.bias"] = torch.zeros(width, device=x.device, requires_grad=True)
        return functional.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def relu(self, x: Tensor) -> Tensor:
        return functional.relu(x)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        return x + y

    def flatten(self, x: Tensor) -> Tensor:
        return x.flatten(1)

    def max_pool(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(x, 3, stride=2, padding=1)

    def smooth(self, x: Tensor) -> Tensor:
        return functional.avg_pool2d(x, 3, stride=1, padding=1)

    def global_mean(self, x: Tensor) -> Tensor:
        return x.mean((2, 3))

    def double(self, x: Tensor) -> Tensor:
        return functional.interpolate(x, scale_factor=2, mode="bilinear")
