"""Patch memory, for small defects: after PatchCore (Roth et al., CVPR 2022)."""

from offnominal_detectors.contract import Array, Detector, Options, Progress, Scorer, State, silent
from offnominal_detectors.options import read_options
from offnominal_detectors.patches import backbone, fitting
from offnominal_detectors.patches.options import PatchOptions
from offnominal_detectors.patches.scorer import PatchScorer
from offnominal_detectors.vision.engine import engine_for
from offnominal_detectors.vision.frames import checked


class PatchDetector(Detector):
    inputs = ("frames",)
    folder_options = ("backbone",)

    def fit(self, X: Array, options: Options, progress: Progress = silent) -> State:
        chosen = read_options("patches", PatchOptions, options)
        frames = checked(X)
        engine = engine_for(chosen.device)
        return fitting.fit(frames, backbone.fetch(chosen.backbone), chosen, engine, progress)

    def load(self, state: State, device: str = "auto") -> Scorer:
        return PatchScorer(state, engine_for(device))


DETECTOR = PatchDetector()
