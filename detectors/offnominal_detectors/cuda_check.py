"""Tests and times the CUDA path on simulated frames: `python -m offnominal_detectors.cuda_check`.

Needs torch, NumPy, SciPy, scikit-learn and Pillow, and downloads nothing. The CPU's side of each
comparison is ONNX Runtime where that is installed, and otherwise torch.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Literal

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from offnominal_detectors.contract import Array, Scorer, State
from offnominal_detectors.geotrans import fitting as geotrans_fitting
from offnominal_detectors.geotrans.options import GeoTransOptions
from offnominal_detectors.geotrans.scorer import GeoTransScorer
from offnominal_detectors.patches import backbone
from offnominal_detectors.patches import fitting as patch_fitting
from offnominal_detectors.patches.options import PatchOptions
from offnominal_detectors.patches.scorer import PatchScorer
from offnominal_detectors.vision import simulated
from offnominal_detectors.vision.engine import Engine, cuda_devices, engine_for
from offnominal_detectors.vision.torch_engine import TorchEngine, TorchLayers

_LEAST_AUROC = 0.95
_MOST_DIFFERENCE = 0.02


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    fit: Callable[..., State]
    scorer: Callable[[State, Engine], Scorer]
    spoil: Callable[[Array], Array]
    fits_on_cpu: bool = True


def random_backbone() -> dict[str, Array]:
    """ResNet-18's shapes with untrained weights: the same arithmetic, and enough to see a stain."""
    layers = TorchLayers({}, seed=0)
    second_blocks = [f"layer{stage}.1.conv1.weight" for stage in (1, 2, 3)]
    images = torch.from_numpy(simulated.brackets(4, 64, 64)).permute(0, 3, 1, 2) / 64 - 2
    with torch.no_grad():
        for _ in range(30):  # Until the norms' running statistics have settled.
            backbone.resnet(second_blocks, layers, images)
    return {name: weight.detach().contiguous().numpy() for name, weight in layers.weights.items()}


def cases() -> list[Case]:
    def geotrans(network: Literal["small", "wide"]) -> Callable[..., State]:
        return partial(geotrans_fitting.fit, options=GeoTransOptions(network=network))

    patches = partial(patch_fitting.fit, weights=random_backbone(), options=PatchOptions())
    upside_down = partial(np.flip, axis=1)
    return [
        Case("GeoTrans, small", geotrans("small"), GeoTransScorer, upside_down),
        Case("GeoTrans, wide", geotrans("wide"), GeoTransScorer, upside_down, fits_on_cpu=False),
        Case("Patch memory", patches, PatchScorer, simulated.stained),
    ]


def findings(case: Case, state: State, gpu: Engine, cpu: Engine, good: Array) -> Iterator[tuple[str, bool]]:
    """What was measured of one fitted model, and whether it passes."""
    frames = np.concatenate([good, case.spoil(good)])
    on_gpu, on_cpu = case.scorer(state, gpu), case.scorer(state, cpu)
    scores = on_gpu.score(frames)
    auroc = roc_auc_score(np.arange(len(frames)) >= len(good), scores)
    yield f"AUROC {auroc:.3f}", auroc >= _LEAST_AUROC
    difference = np.abs(scores / on_cpu.score(frames) - 1).max()
    yield f"scores differ from the CPU's by at most {difference:.2%}", difference <= _MOST_DIFFERENCE
    alone = np.concatenate([on_gpu.score(frame[None]) for frame in frames])
    drift = np.abs(alone / scores - 1).max()
    yield f"scores alone differ from those in a batch by at most {drift:.1g}", drift <= 1e-5
    maps = [why.blame.ravel() for scorer in (on_gpu, on_cpu) if (why := scorer.explain(frames[-2:]))]
    likeness = np.corrcoef(maps)[0, 1]
    yield f"heat maps correlate with the CPU's at {likeness:.4f}", likeness >= 0.99


def seconds(work: Callable[[], object]) -> float:
    """The median of five calls. Results come back as NumPy arrays, so the device has finished."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def check(case: Case, gpu: Engine, cpu: Engine, train: Array, good: Array) -> bool:
    """Prints one case's findings and timings. True where all pass."""
    passed = True
    for engine in (gpu, cpu) if case.fits_on_cpu else (gpu,):
        start = time.perf_counter()
        state = case.fit(train, engine=engine)
        print(f"\n{case.name}, fitted on {engine.device} in {time.perf_counter() - start:.1f} s")
        for finding, holds in findings(case, state, gpu, cpu, good):
            print(f"  {'ok    ' if holds else 'FAILED'} {finding}")
            passed &= bool(holds)
        if engine is gpu:
            scorer = case.scorer(state, gpu)
            rate = len(train) / seconds(partial(scorer.score, train))
            latency = 1000 * seconds(partial(scorer.score, train[:1]))
            print(f"  {rate:,.0f} frames a second, resizing included; {latency:.1f} ms for one frame")
    return passed


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if not cuda_devices():
        sys.exit(
            f"Nothing was checked: torch {torch.__version__} finds no CUDA device. "
            "This check needs an NVIDIA GPU, its driver, and a CUDA build of torch."
        )
    has_onnx = find_spec("onnxruntime") and find_spec("onnx")
    cpu = engine_for("cpu") if has_onnx else TorchEngine("cpu")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print(f"Simulated 320 × 240 frames. The CPU runs {'ONNX Runtime' if has_onnx else 'torch'}.")
    train, good = np.split(simulated.brackets(216, 240, 320), [200])
    results = [check(case, engine_for("cuda"), cpu, train, good) for case in cases()]
    if not all(results):
        sys.exit('\nThe CUDA path failed a check. Use device = "cpu" on this machine.')
    print("\nThe CUDA path passed every check.")


if __name__ == "__main__":
    main()
