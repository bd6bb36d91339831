"""The fast preset beside anomalib's PatchCore on the transistor: one backbone, one thread, a process each.

anomalib needs an environment of its own:

    python -m venv /tmp/anomalib && /tmp/anomalib/bin/pip install anomalib==2.9.0
    python -m benchmarks.patchcore_peer /tmp/anomalib/bin/python
"""

import argparse
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.defects import read
from benchmarks.report import table, timed

BACKBONE = "resnet18.a1_in1k"
# About as many patches as ours keeps. anomalib's default, 10%, is ten times slower to fit.
CORESET_SHARE = 0.01


class Ours:
    def __init__(self):
        from offnominal_detectors.patches import DETECTOR

        self.detector = DETECTOR

    def fit(self, frames):
        state = self.detector.fit(frames, {"preset": "fast", "backbone": f"timm/{BACKBONE}", "device": "cpu"})
        self.scorer = self.detector.load(state, "cpu")

    def score(self, frames):
        return self.scorer.score(frames)


class Anomalib:
    """Its model and pre-processor, called directly, so that Lightning's overhead is not counted."""

    def __init__(self):
        import torch
        from anomalib.models import Patchcore

        torch.manual_seed(0)
        torch.set_grad_enabled(False)
        self.torch = torch
        self.patchcore = Patchcore(backbone=BACKBONE, coreset_sampling_ratio=CORESET_SHARE)

    def forward(self, frame):
        image = self.torch.from_numpy(frame).permute(2, 0, 1)[None] / 255
        return self.patchcore.model(self.patchcore.pre_processor.transform(image))

    def fit(self, frames):
        self.patchcore.model.train()
        for frame in frames:
            self.forward(frame)
        self.patchcore.fit()
        self.patchcore.eval()

    def score(self, frames):
        return np.array([self.forward(frame).pred_score.item() for frame in frames])


SIDES = {"offnominal": Ours, "anomalib": Anomalib}


def measure(side, quick):
    parts = read("mvtec_transistor", quick)
    model = SIDES[side]()
    _, _, fitting = timed(lambda: model.fit(parts.train))
    model.score(parts.test[:2])
    scores, _, scoring = timed(lambda: model.score(parts.test))
    return {
        "scores": scores.tolist(),
        "defective": parts.defective.tolist(),
        "rate": len(scores) / scoring,
        "fitting": fitting,
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def in_a_process(python, side, quick):
    command = [python, "-m", "benchmarks.patchcore_peer", python, "--side", side, *["--quick"] * quick]
    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    done = subprocess.run(
        command, env=os.environ | one_thread, cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{side} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("python", help="an interpreter that has anomalib")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    parser.add_argument("--quick", action="store_true", help="a smoke run on a few images")
    arguments = parser.parse_args()
    if arguments.side:
        print(json.dumps(measure(arguments.side, arguments.quick)))
        return
    from huggingface_hub import hf_hub_download

    hf_hub_download(f"timm/{BACKBONE}", "model.safetensors")  # So that no download is timed.
    ours = in_a_process(sys.executable, "offnominal", arguments.quick)
    peer = in_a_process(arguments.python, "anomalib", arguments.quick)
    # Only now: a child's peak memory starts from its parent's.
    from sklearn.metrics import roc_auc_score

    rows = [
        ["Frames a second", ours["rate"], peer["rate"], ours["rate"] / peer["rate"], 3],
        ["Seconds to fit", ours["fitting"], peer["fitting"], peer["fitting"] / ours["fitting"], 10],
        ["Peak memory, MB", ours["megabytes"], peer["megabytes"], peer["megabytes"] / ours["megabytes"], 3],
        ["Image AUROC", *(roc_auc_score(side["defective"], side["scores"]) for side in (ours, peer)), "", ""],
    ]
    table("Patch memory beside anomalib's PatchCore", ["", *SIDES, "Times better", "Bar"], rows)


if __name__ == "__main__":
    main()
