"""Teaching a network to name the transform."""

import numpy as np
import torch
from torch.nn import functional

from offnominal_detectors.contract import Array, Progress
from offnominal_detectors.geotrans.transforms import TRANSFORMS, pixel_sources, scaled
from offnominal_detectors.vision.layers import Network
from offnominal_detectors.vision.torch_engine import TorchEngine, TorchLayers

_BATCH = 128
_LEARNING_RATE = 5e-3
_WEIGHT_DECAY = 0.05


def train(
    network: Network, pixels: Array, steps: int, seed: int, device: str, progress: Progress
) -> dict[str, Array]:
    """The weights, after `steps` batches of random frames under random transforms."""
    engine = TorchEngine(device)
    layers = TorchLayers({}, seed)
    random = np.random.default_rng(seed)
    frames = engine.put(pixels).flatten(1)
    table = engine.put(pixel_sources(*pixels.shape[1:3])).flatten(1)

    def batch_loss() -> torch.Tensor:
        chosen = engine.put(random.integers(len(frames), size=_BATCH))
        transforms = engine.put(random.integers(TRANSFORMS, size=_BATCH))
        images = scaled(frames[chosen].gather(1, table[transforms])).reshape(_BATCH, *pixels.shape[1:])
        return functional.cross_entropy(engine.run(network, layers, images)[0], transforms)

    batch_loss()  # The first pass makes the weights.
    learnt = [weight for weight in layers.weights.values() if weight.requires_grad]
    optimiser = torch.optim.AdamW(learnt, weight_decay=_WEIGHT_DECAY, fused=device == "cpu")
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, total_steps=steps)
    scaler = torch.amp.GradScaler(enabled=engine.mixed)
    for step in range(steps):
        optimiser.zero_grad()
        scaler.scale(batch_loss()).backward()
        scaler.step(optimiser)
        scaler.update()
        schedule.step()
        progress(step / steps)
    return {name: np.ascontiguousarray(engine.get(weight)) for name, weight in layers.weights.items()}
