"""Networks in torch, for scoring on CUDA.

A small network finishes sooner than Python can launch its kernels. So all the work on a batch, from resizing
to the score, is recorded once as a CUDA graph and then replayed. A graph has one batch size. There is one for
each power of two, recorded when a load first needs it, so a lone frame never waits for a full batch's work.
"""

import threading
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from offnominal_detectors.contract import Array
from offnominal_detectors.vision import cuda_graphs, modules
from offnominal_detectors.vision.engine import Engine, Network, Weights, Work

LARGEST_BATCH = 64
_PIXELS_IN_A_BATCH = LARGEST_BATCH * 256**2
_FRAME_PIXELS_PER_NETWORK_PIXEL = 8
"""So many pixels of a frame take about as much memory to resize as one takes in a network."""
_HALF_WORD = 2**11
"""Pillow's filter has 22 bits. Each half of it gives sums that float32 holds exactly."""
_REPLAYING = threading.Lock()
"""Graphs share their memory, and each has one input."""


class TorchEngine(Engine):
    xp = torch

    def __init__(self, device: str) -> None:
        self.device = device
        self.is_cuda = device.startswith("cuda")
        self._filters: dict[tuple[int, int], Tensor] = {}

    def put(self, array: Array) -> Tensor:
        # A copy, because a bundle's arrays may be read-only.
        return torch.from_numpy(array.copy()).to(self.device)

    def get(self, tensor: Tensor) -> Array:
        return tensor.detach().to("cpu", copy=True).numpy()

    def planes(self, frames: Tensor, height: int, width: int) -> Tensor:
        """Exactly as Pillow resizes, so that a model fitted on one device suits the other."""
        pixels = (frames[:, None] if frames.ndim == 3 else frames.permute(0, 3, 1, 2)).float()
        for side in (width, height):
            if side != pixels.shape[3]:
                high, low = (pixels @ self._filter(pixels.shape[3], side)).chunk(2, 3)
                pixels = ((high + (low / _HALF_WORD).floor()) / _HALF_WORD + 0.5).floor()
            pixels = pixels.transpose(2, 3)
        return pixels

    def _filter(self, before: int, after: int) -> Tensor:
        """Each old pixel's share in each new one, as its high and its low half side by side.

        The warm-up puts it on the device.
        """
        if (before, after) not in self._filters:
            identity = Image.fromarray(np.eye(before, dtype=np.int32) * _HALF_WORD**2)
            shares = np.asarray(identity.resize((after, before), Image.Resampling.BILINEAR))
            self._filters[before, after] = self.put(
                np.hstack(np.divmod(shares, _HALF_WORD), dtype=np.float32)
            )
        return self._filters[before, after]

    def mean_of_highest(self, values: Tensor, count: int) -> Tensor:
        return values.topk(count, sorted=False).values.mean(-1)

    def batched(self, work: Work, pixels: int) -> Callable[[Array], Array]:
        recorded: dict[int, tuple[Tensor, Callable[[], Tensor]]] = {}

        def run_batch(frames: Array) -> Array:
            size = 1 << (len(frames) - 1).bit_length()
            if size not in recorded:
                inputs = self.put(np.zeros((size, *frames.shape[1:]), frames.dtype))
                recorded[size] = inputs, self._record(lambda: work(inputs))
            inputs, replay = recorded[size]
            # torch takes neither a reversed array nor a read-only one.
            is_plain = frames.flags.writeable and min(frames.strides) >= 0
            inputs[: len(frames)].copy_(torch.from_numpy(frames if is_plain else frames.copy()))
            return self.get(replay()[: len(frames)])

        def run(frames: Array) -> Array:
            most = _PIXELS_IN_A_BATCH / max(
                pixels, np.prod(frames.shape[1:3]) / _FRAME_PIXELS_PER_NETWORK_PIXEL
            )
            largest = 2 ** int(np.log2(np.clip(most, 1, LARGEST_BATCH)))
            with _REPLAYING:
                return np.concatenate(
                    [run_batch(frames[start : start + largest]) for start in range(0, len(frames), largest)]
                )

        return run

    def _record(self, work: Callable[[], Tensor]) -> Callable[[], Tensor]:
        return cuda_graphs.recorded(self.device, work) if self.is_cuda else work

    def _compile(self, network: Network, weights: Weights) -> Work:
        module = self.placed(modules.loaded(network, weights))
        return lambda images: self.run(module, images)

    def placed(self, module: torch.nn.Module) -> torch.nn.Module:
        return module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]

    def run(self, module: torch.nn.Module, images: Tensor) -> Tensor:
        # float16 rounds eight times finer than bfloat16, and every CUDA card has it.
        # A graph cannot hold autocast's cache of weights.
        kind = "cuda" if self.is_cuda else "cpu"
        with torch.autocast(kind, torch.float16, enabled=self.is_cuda, cache_enabled=False):
            output: Tensor = module(images.contiguous(memory_format=torch.channels_last))
        return output.float()
