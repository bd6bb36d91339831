"""Tests and times the CUDA path on simulated frames: `python -m offnominal_detectors.cuda_check`.

Needs torch, NumPy, SciPy, scikit-learn and Pillow, and downloads nothing. The CPU's side of each
comparison is ONNX Runtime where that is installed, and otherwise torch. An installed agent is timed too.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from offnominal_detectors.contract import Array, Scorer, State
from offnominal_detectors.geotrans import fitting as geotrans_fitting
from offnominal_detectors.geotrans.options import GeoTransOptions
from offnominal_detectors.geotrans.scorer import GeoTransScorer
from offnominal_detectors.patches import backbones
from offnominal_detectors.patches import fitting as patch_fitting
from offnominal_detectors.patches.options import PatchOptions
from offnominal_detectors.patches.scorer import PatchScorer
from offnominal_detectors.patches.views import planned_views
from offnominal_detectors.vision import modules, simulated
from offnominal_detectors.vision.engine import Engine, cuda_devices, engine_for
from offnominal_detectors.vision.frames import assign_folds
from offnominal_detectors.vision.torch_engine import TorchEngine

_LEAST_AUROC = 0.95
_MOST_DIFFERENCE = 0.02
_MOST_DRIFT = 0.005
"""Each size of batch has kernels of its own, and each of those rounds float16 differently."""
_SIDE = 320
_TIMED_FRAMES = 512


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    fit: Callable[..., State]
    scorer: Callable[[State, Engine], Scorer]
    spoil: Callable[[Array], Array]
    fits_on_cpu: bool = True


def random_backbone(name: str = "resnet") -> dict[str, Array]:
    """Untrained weights: the same arithmetic, and enough to see a stain."""
    module = modules.untrained(backbones.network_of(name, {}))
    images = torch.from_numpy(simulated.brackets(4, 112, 112)).permute(0, 3, 1, 2) / 64 - 2
    with torch.no_grad():
        for _ in range(30 if name == "resnet" else 0):  # Until the norms' running statistics have settled.
            module(images)
    return modules.weights_of(module)


def geotrans_case(options: GeoTransOptions) -> Case:
    fit, upside_down = partial(geotrans_fitting.fit, options=options), partial(np.flip, axis=1)
    return Case(f"GeoTrans, {options.network}", fit, GeoTransScorer, upside_down, options.network == "small")


def patches_case(options: PatchOptions) -> Case:
    def fit(frames: Array, engine: Engine) -> State:
        weights = {view.backbone: random_backbone(view.backbone) for view in planned_views(options)}
        return patch_fitting.fit(frames, assign_folds(len(frames)), None, weights, options, engine).state

    return Case(
        f"Patch memory, {options.preset}", fit, PatchScorer, simulated.stained, options.preset == "fast"
    )


def cases() -> list[Case]:
    return [
        geotrans_case(GeoTransOptions(network="small")),
        geotrans_case(GeoTransOptions(network="wide")),
        patches_case(PatchOptions(preset="accurate")),
        patches_case(PatchOptions(preset="balanced")),
        patches_case(PatchOptions(preset="fast")),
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
    yield f"scores alone differ from those in a batch by at most {drift:.2%}", drift <= _MOST_DRIFT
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
            many = np.resize(train, (_TIMED_FRAMES if gpu.device != "cpu" else 2, *train.shape[1:]))
            rate = len(many) / seconds(partial(scorer.score, many))
            latency = 1000 * seconds(partial(scorer.score, train[:1]))
            print(f"  {rate:,.0f} frames a second, resizing included; {latency:.2f} ms for one frame")
    return passed


def check_agent(device: str) -> bool:
    """Prints the pace of the whole agent, from JPEG over its embedded broker, with the fast preset."""
    needed = ("offnominal_agent", "onnxscript", "onnxruntime", "paho", "amqtt", "safetensors")
    if lacking := [name for name in needed if not find_spec(name)]:
        print(f"\nThe agent was not timed, for lack of {', '.join(lacking)}.")
        return True
    from safetensors.numpy import save_file

    with tempfile.TemporaryDirectory() as folder:
        save_file(random_backbone(), Path(folder) / "model.safetensors")
        options = json.dumps({"preset": "fast", "backbone": folder})
        command = ["-m", "offnominal_agent.demo.camera_rate", "--device", device, "--options", options]
        print("\nThe agent, with the fast preset", flush=True)
        return subprocess.run([sys.executable, *command]).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", default="cuda", help='"cpu" runs the same torch code slowly, with no graphs'
    )
    device = parser.parse_args().device
    if device != "cpu" and not cuda_devices():
        sys.exit(
            f"Nothing was checked: torch {torch.__version__} finds no CUDA device. "
            "This check needs an NVIDIA GPU, its driver, and a CUDA build of torch."
        )
    gpu = TorchEngine("cpu") if device == "cpu" else engine_for(device)
    has_onnx = all(map(find_spec, ("onnxruntime", "onnx", "onnxscript")))
    cpu = engine_for("cpu") if has_onnx else TorchEngine("cpu")
    card = "No GPU" if device == "cpu" else torch.cuda.get_device_name(gpu.device)
    print(f"{card}, torch {torch.__version__}")
    print(f"Simulated {_SIDE} × {_SIDE} frames. The CPU runs {'ONNX Runtime' if has_onnx else 'torch'}.")
    train, good = np.split(simulated.brackets(216, _SIDE, _SIDE), [200])
    results = [check(case, gpu, cpu, train, good) for case in cases()]
    if not all([*results, check_agent(device)]):
        sys.exit('\nThe CUDA path failed a check. Use device = "cpu" on this machine.')
    print(
        "\nEvery check passed, but none ran on CUDA."
        if device == "cpu"
        else "\nThe CUDA path passed every check."
    )


if __name__ == "__main__":
    main()
