"""Training the classifier, dropping twin transforms, and learning how normal frames score."""

import numpy as np
import torch
from torch.nn import functional

from offnominal_detectors.contract import Array, Progress, State, silent
from offnominal_detectors.geotrans.options import GeoTransOptions
from offnominal_detectors.geotrans.scorer import SCORE_PREFIX, Classifier, network_of
from offnominal_detectors.geotrans.scores import SCORINGS
from offnominal_detectors.geotrans.transforms import TRANSFORMS, pixel_sources, scaled
from offnominal_detectors.vision import modules
from offnominal_detectors.vision.engine import Engine, Network
from offnominal_detectors.vision.frames import planes, spread_over
from offnominal_detectors.vision.torch_engine import TorchEngine

_FEWEST_STEPS = 100
_MOST_STEPS = 1600
_FRAMES_FOR_SCORING = 2000
_TRAINING_SHARE = 0.8
_CHANCE_LEVEL = 0.6
# The scores compare transforms, so with fewer than this they would say next to nothing.
_FEWEST_KEPT = 4
_BATCH = 128
_LEARNING_RATE = 5e-3
_WEIGHT_DECAY = 0.05


def fit(frames: Array, options: GeoTransOptions, engine: Engine, progress: Progress = silent) -> State:
    side = int(np.clip(max(frames.shape[1:3]), 8, options.size))
    steps = options.steps or int(np.clip(len(frames), _FEWEST_STEPS, _MOST_STEPS))
    network = options.network
    if network == "auto":
        network = "small" if engine.device == "cpu" else "wide"
    settings = {
        "shape": list(frames.shape[1:]),
        "side": side,
        "network": network,
        "scoring": options.scoring,
        "transforms": list(range(TRANSFORMS)),
    }
    arrays = train(
        network_of(settings),
        planes(frames, side, side),
        steps,
        options.random_state,
        engine.device,
        lambda share: progress(_TRAINING_SHARE * share),
    )
    logits = Classifier(State(settings, arrays), engine).logits(spread_over(frames, _FRAMES_FOR_SCORING))
    if options.prune:
        settings["transforms"] = kept = distinct_transforms(logits)
        logits = logits[:, kept][:, :, kept]
    for name, array in SCORINGS[options.scoring].fit(logits).items():
        arrays[SCORE_PREFIX + name] = np.ascontiguousarray(array, np.float32)
    progress(1.0)
    return State(settings, arrays)


def distinct_transforms(logits: Array) -> list[int]:
    """The first of each set of twins, by the logits (frames, applied, named) of normal frames.

    After Reyes and Estévez, 2020. A symmetric part looks the same flipped, and a texture the same shifted.
    Such twins cost time, and the classifier's choice between them is noise.
    """
    right = logits.diagonal(0, 1, 2)[:, :, None]
    wins = (right > logits).mean(0)
    accuracy = (wins + wins.T) / 2
    kept: list[int] = []
    for transform in range(len(accuracy)):
        if np.all(accuracy[transform, kept] > _CHANCE_LEVEL):
            kept.append(transform)
    return kept if len(kept) >= _FEWEST_KEPT else list(range(len(accuracy)))


def train(
    network: Network, pixels: Array, steps: int, seed: int, device: str, progress: Progress
) -> dict[str, Array]:
    """The weights, after `steps` batches of random frames under random transforms."""
    engine = TorchEngine(device)
    module = engine.placed(modules.untrained(network, seed))
    random = np.random.default_rng(seed)
    frames = engine.put(pixels).flatten(1)
    table = engine.put(pixel_sources(*pixels.shape[1:3])).flatten(1)

    def batch_loss() -> torch.Tensor:
        chosen = engine.put(random.integers(len(frames), size=_BATCH))
        transforms = engine.put(random.integers(TRANSFORMS, size=_BATCH))
        images = scaled(frames[chosen].gather(1, table[transforms])).reshape(_BATCH, *pixels.shape[1:])
        return functional.cross_entropy(engine.run(module, images), transforms)

    optimiser = torch.optim.AdamW(module.parameters(), weight_decay=_WEIGHT_DECAY, fused=device == "cpu")
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, total_steps=steps)
    scaler = torch.amp.GradScaler(enabled=engine.is_cuda)
    for step in range(steps):
        optimiser.zero_grad()
        scaler.scale(batch_loss()).backward()
        scaler.step(optimiser)
        scaler.update()
        schedule.step()
        progress(step / steps)
    return modules.weights_of(module)
